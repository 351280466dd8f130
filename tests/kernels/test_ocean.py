"""The references of the ocean flux limiter, against worked examples."""

import numpy as np
import pytest
from kernels.declared import answers, baseline_outputs, load

from kernelsweep.core.named_arguments import call

REALS = pytest.mark.parametrize("real", ["float32", "float64"])


def fields(real, **values):
    return {name: np.array(rows, real) for name, rows in values.items()}


@REALS
@pytest.mark.parametrize("kept", [0, 42])
def test_node_bounds_stop_one_short_of_the_level_count(real, kept):
    start = [[kept] * 4]
    arrays = fields(real, low_order=[[1, 5, 2, 7]], tracer=[[3, 4, 9, 0]], upper=start, lower=start)
    out = answers("fct_node_bounds", dict(arrays, counts=[3]), real=real)
    assert out["upper"].tolist() == [[3, 5, kept, kept]]
    assert out["lower"].tolist() == [[1, 4, kept, kept]]


@REALS
@pytest.mark.parametrize("kept", [0, 42])
def test_element_bounds_fill_below_the_sea_floor_and_skip_two_levels(real, kept):
    upper = np.array([[1, 5, 9, 9, 9], [4, 2, 9, 9, 9], [3, 3, 9, 9, 9], [99] * 5])
    arrays = fields(real, upper=upper, lower=upper - 1, bounds=np.full((1, 5, 2), kept))
    out = answers("fct_element_bounds", dict(arrays, corners=[[1, 2, 3]], counts=[3]), real=real)
    largest, skipped = float(np.finfo(real).max), [kept, kept]
    assert out["bounds"].tolist() == [[[4, 0], [5, 1], skipped, [-largest, largest], skipped]]


@pytest.mark.parametrize(("corners", "count"), [([0, 1, 2], 3), ([1, 2, 4], 3), ([1, 2, 3], 7)])
def test_a_triangle_that_the_mesh_cannot_hold_becomes_nan(corners, count):
    field = np.ones((3, 5))
    arrays = fields("float32", upper=field, lower=field, bounds=np.ones((2, 5, 2)))
    mesh = dict(corners=[corners, [1, 2, 3]], counts=[count, 3])
    bounds = answers("fct_element_bounds", arrays | mesh, real="float32")["bounds"]
    assert np.isnan(bounds[0]).all()
    assert not np.isnan(bounds[1]).any()


@REALS
@pytest.mark.parametrize(
    ("sides", "flux"),
    [
        ([1, 2], [1, -3, 6, 8]),
        ([2, 0], [1, -3, 6, 8]),  # 0 is the boundary, and not the last triangle
        ([2, 3], [1, -3, -12, 8]),  # nothing clamps a factor from below
    ],
)
def test_flux_is_limited_down_to_the_deeper_side(real, sides, flux):
    arrays = fields(
        real,
        flux=[[2, -4, 6, 8]],
        plus=[[0.5, 0.9, -2, 0], [0.1, 0.75, 0, 0]],
        minus=[[0.2, 2, 0, 0], [0.8, 0.3, 0, 0]],
    )
    mesh = dict(ends=[[1, 2]], sides=[sides], counts=[2, 3, 4])
    assert answers("fct_flux_limit", arrays | mesh, real=real)["flux"].tolist() == [flux]


@pytest.mark.parametrize(
    ("name", "connectivity", "values"),
    [
        ("fct_node_bounds", 2, 4 * (2 + 4)),
        # Nodes 2 and 3 are read once, to the deeper triangle's four layers.
        ("fct_element_bounds", 2 + 6, 2 * (2 + 4 + 4 + 4) + 2 * 2 * 4),
        ("fct_flux_limit", 2 + 4 + 4, 2 * (2 + 4 + 4) + 2 * (2 + 4)),
    ],
)
def test_needed_bytes_count_each_layer_once(name, connectivity, values):
    mesh = dict(
        counts=np.int32([3, 5]),
        corners=np.int32([[1, 2, 3], [2, 3, 4]]),
        ends=np.int32([[1, 2], [2, 3]]),
        sides=np.int32([[1, 0], [1, 2]]),
    )
    needed = call(load(name).bytes, dict(mesh, levels=6, real="float64"))
    assert needed == 4 * connectivity + 8 * values


@pytest.mark.parametrize("name", ["fct_node_bounds", "fct_element_bounds", "fct_flux_limit"])
def test_baselines_agree_with_the_reference(name):
    for got, expected in baseline_outputs(name):
        np.testing.assert_allclose(got, expected, rtol=1e-7)
