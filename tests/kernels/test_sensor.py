"""The references of the sensor-noise operations, against worked examples."""

import numpy as np
import pytest
from kernels.declared import answers, baseline_outputs

SQUARE = [[1.0, 2, 4], [3, 5, 9], [7, 8, 6]]


def test_complex_flip_turns_the_second_image_only():
    out = answers("complex_flip", dict(x=SQUARE, y=SQUARE))
    assert out["x_complex"][..., 0].tolist() == SQUARE
    assert out["y_flipped"][..., 0].tolist() == [[6, 8, 7], [9, 5, 3], [4, 2, 1]]
    assert not out["x_complex"][..., 1].any()
    assert not out["y_flipped"][..., 1].any()


def test_columns_lose_the_mean_of_their_parity():
    out = answers("zero_mean_columns", dict(x=SQUARE))
    assert out["x"].tolist() == [[-3, -3, -1], [0, 0, 0], [3, 3, 1]]


def test_rows_lose_the_mean_of_their_parity():
    out = answers("zero_mean_rows", dict(x=SQUARE))
    assert out["x"].tolist() == [[-1.5, 0, 1.5], [-3, 0, 3], [0.5, 0, -0.5]]


@pytest.mark.parametrize("name", ["complex_flip", "zero_mean_columns", "zero_mean_rows"])
def test_baselines_agree_with_the_reference(name):
    for got, expected in baseline_outputs(name):
        np.testing.assert_allclose(got, expected, atol=1e-5)
