"""The references of the dense operations, against examples worked by hand."""

import sys

import numpy as np
import pytest
from kernels import declared
from scipy import ndimage

SQUARE = [[1, 2, 4], [3, 5, 9], [7, 8, 6]]


def answer(name, **inputs):
    arrays = {key: np.array(value, np.float32) for key, value in inputs.items()}
    (output,) = declared.answers(name, arrays).values()
    return output


def test_sgemm_multiplies_rows_by_columns():
    product = answer("sgemm", a=[[1, 2, 3], [4, 5, 6]], b=[[1, 0], [2, 1], [0, -1]])
    assert product.tolist() == [[5, -1], [14, -1]]


def test_sgemm_splits_the_last_wave_only_where_that_shortens_it():
    pipelined = declared.load("sgemm").implementations["pipelined"]
    last_wave = sys.modules[pipelined.function.__module__].last_wave
    assert last_wave(tiles=528, slots=264, steps=256, overhead=2) == (0, 256)
    assert last_wave(tiles=527, slots=264, steps=256, overhead=2) == (0, 256)
    assert last_wave(tiles=9, slots=264, steps=3, overhead=2) == (0, 3)
    # 32 free slots take 8 remainders each, and are done no later than the others.
    parts, cut = last_wave(tiles=1024, slots=264, steps=256, overhead=2)
    assert parts == 232
    assert 8 * (256 - cut + 2) <= cut < 232


def test_filter2d_neither_flips_the_filter_nor_pads_the_image():
    out = answer("filter2d", image=SQUARE, weights=[[1, 10], [100, 1000]])
    assert out.tolist() == [[5321, 9542], [8753, 6895]]


@pytest.mark.parametrize(("fh", "fw"), [(1, 3), (5, 1), (17, 17), (4, 7)])
def test_separable_passes_equal_the_filter_of_their_outer_product(fh, fw):
    rng = np.random.default_rng(0)
    image, row, column = (rng.integers(-9, 10, shape) for shape in [(23, 29), fw, fh])
    chained = answer("separable_filter", image=image, row=row, column=column)
    whole = answer("filter2d", image=image, weights=np.outer(column, row))
    assert chained.shape == (24 - fh, 30 - fw)
    assert np.array_equal(chained, whole)


def test_filter2d_agrees_with_scipy():
    rng = np.random.default_rng(0)
    image, weights = rng.integers(-9, 10, (20, 30)), rng.integers(-9, 10, (5, 7))
    inner = ndimage.correlate(image, weights)[2:-2, 3:-3]
    assert np.array_equal(answer("filter2d", image=image, weights=weights), inner)


def test_stencil_averages_five_cells_and_leaves_the_border():
    y = answer("stencil", x=SQUARE, y=np.full((3, 3), -1))
    assert y.tolist() == [[-1, -1, -1], [-1, 27 / 5, -1], [-1, -1, -1]]


def test_transpose_swaps_the_axes():
    assert answer("transpose", x=SQUARE[:2]).tolist() == [[1, 3], [2, 5], [4, 9]]
