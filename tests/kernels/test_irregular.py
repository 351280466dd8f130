"""The references of the irregular operations, against worked examples and naive loops."""

import math
import sys

import numpy as np
import pytest
from kernels.declared import load
from scipy.sparse import csr_array

from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.declaration import problem
from kernelsweep.declaration.operation import Case
from kernelsweep.declaration.plan import Buffer, Copy, Launch

H100 = COMPILE_TARGETS[-1]


def answers(name, dimensions=(), **arrays):
    operation = load(name)
    arrays = {key: np.asarray(value) for key, value in arrays.items()}
    (expected,) = problem.make_reference(operation, dict(dimensions), arrays, np).values()
    return expected.answers


def inputs(name, **dimensions):
    return problem.make_inputs(load(name), Case("", dimensions), 0, np)


def plan_of(name, implementation, config, **dimensions):
    operation, arrays = load(name), inputs(name, **dimensions)
    expected = problem.make_reference(operation, dimensions, arrays, np)
    buffers = problem.operand_buffers(Case("", dimensions), arrays, expected)
    values = {**dimensions, **config, "device": H100}
    return operation.implementations[implementation].record(values, buffers)


def test_spmv_adds_duplicates_and_gives_zero_for_an_empty_row():
    (y,) = answers("spmv", ptr=[0, 3, 3, 4], col=[1, 0, 1, 2], val=[1.0, 2, 3, 4], x=[10.0, 1, 5])
    assert y.tolist() == [24, 0, 20]


@pytest.mark.parametrize("lengths", ["uniform", "power law", "equal"])
def test_spmv_agrees_with_scipy(lengths):
    made = inputs("spmv", rows=500, columns=70, nonzeros=9001, lengths=lengths)
    matrix = csr_array((made["val"].astype(float), made["col"], made["ptr"]), shape=(500, 70))
    matrix.check_format()
    np.testing.assert_allclose(answers("spmv", **made)[0], matrix @ made["x"], atol=1e-11)


def test_a_power_law_has_rows_far_longer_than_the_usual():
    made = inputs("spmv", rows=20_000, columns=9, nonzeros=10**6, lengths="power law")
    lengths = np.diff(made["ptr"])
    assert lengths.max() > 500 * np.median(lengths)


def test_rotation_follows_its_formula():
    shape = dict(height=9, width=14, source_height=11, source_width=13, angle=20.0, scale=0.9)
    source = inputs("rotate", **shape)["source"]
    images = np.array(answers("rotate", shape, source=source))
    assert (images != images[0]).any(axis=0).sum() <= 2  # pixels on the edge of a texel
    for y, x in np.ndindex(9, 14):
        u, v = (x - 7) / 0.9, (y - 4.5) / 0.9
        p = math.floor(u * math.cos(20) + v * math.sin(20) + 6.5)
        q = math.floor(-u * math.sin(20) + v * math.cos(20) + 5.5)
        assert (int(source[q, p]) if 0 <= p < 13 and 0 <= q < 11 else 0) in images[:, y, x]


def test_rotation_accepts_a_neighbour_only_on_the_edge_of_a_texel():
    source = [[10.9, 20.9], [30.9, 40.9]]
    shape = dict(source_width=2, angle=0.0, scale=1.0)
    on_corner = answers("rotate", dict(shape, height=2, width=2), source=source)
    assert {image[1, 1] for image in on_corner} == {10, 20, 30, 40}
    in_middle = answers("rotate", dict(shape, height=3, width=3), source=source)
    assert {image[2, 1] for image in in_middle} == {30}


@pytest.mark.parametrize("name", ["point_in_polygon", "point_in_polygon_host"])
def test_points_in_a_square(name):
    defined, other = answers(
        name,
        vertices=[(0.0, 0), (0, 2), (2, 2), (2, 0)],
        points=[(1.0, 1), (3, 1), (0, 1), (2, 1), (1, 0), (1, 2)],
    )
    assert defined.tolist() == [1, 0, 1, 0, 1, 0]
    assert np.flatnonzero(defined != other).tolist() == [2, 3]  # these lie on a crossed edge


@pytest.mark.parametrize("outline", ["circle", "tangled", "lattice"])
def test_polygon_reference_agrees_with_trying_every_edge(outline):
    made = inputs("point_in_polygon", n=3000, sides=23, outline=outline)
    (x, y), corners = made["points"].astype(float).T, made["vertices"].astype(float)
    crossings = sum(
        ((yj > y) != (yk > y)) & (x < xj + (xk - xj) / (yk - yj) * (y - yj))
        for (xj, yj), (xk, yk) in zip(corners, np.roll(corners, 1, axis=0), strict=True)
        if yj != yk
    )
    defined, other = answers("point_in_polygon", **made)
    assert defined.tolist() == (crossings % 2).tolist()
    assert defined.sum() > 100
    assert (defined != other).sum() <= 1


def test_streamed_chunks_move_every_point_once_and_keep_to_one_stream_each():
    config = dict(CHUNKS=4, STREAMS=2, MAPPED_OUTPUT=0)
    steps = plan_of("point_in_polygon_host", "streamed", config, n=1001, sides=5).steps
    assert [type(step) for step in steps] == [Copy, Launch, Copy] * 4
    assert [step.stream for step in steps] == [0, 0, 0, 1, 1, 1] * 2
    assert [step.source.shape[0] for step in steps[::3]] == [256, 256, 256, 233]
    assert [step.target.offset for step in steps[2::3]] == [0, 1024, 2048, 3072]


def test_overlap_of_two_pairs_of_points():
    scales = [0.5, 1]
    (overlap,) = answers("expdist", A=[[0.0, 1], [0, 0]], B=[[0.0, 1], [1, 2]], a=scales, b=scales)
    assert overlap == pytest.approx(0.80248585587, abs=1e-11)


def test_the_second_stage_adds_as_many_partial_sums_as_the_first_writes():
    config = dict(BLOCK_X=32, BLOCK_Y=2, TILE_X=2, TILE_Y=4, FINISH_BLOCK=96)
    first, second = plan_of("expdist", "plain", config, m=130, n=17).launches
    assert first.grid[0] == second.arguments[-1] == 3 * 3
    assert second.block == (96, 1, 1)


def test_generated_tables_give_the_exponential_to_fourteen_digits():
    fused = load("expdist").implementations["fused"]
    declaration = sys.modules[fused.function.__module__]
    fractions = np.linspace(-0.5, 0.5, 101)
    for bits in fused.tune["TABLE_BITS"]:
        powers, coefficients = declaration.exponential_tables(bits)
        got = np.outer(powers, np.polynomial.polynomial.polyval(fractions, coefficients))
        wanted = np.exp2(np.add.outer(np.arange(2**bits), fractions) / 2**bits)
        np.testing.assert_allclose(got, wanted, rtol=2e-14)


def test_prefix_sum_is_inclusive():
    assert answers("prefix_sum", values=[3, 1, 4, 1, 5])[0].tolist() == [3, 4, 8, 9, 14]


def test_block_sums_and_their_carries_give_the_full_scan():
    """The plain implementation's plan, with NumPy in the place of its two kernels."""
    plan = plan_of("prefix_sum", "plain", dict(BLOCK=2), n=5)
    memory = {each.name: np.zeros(each.size, int) for each in plan.scratch_buffers}
    memory |= {"values": np.array([3, 1, 4, 1, 5]), "sums": np.zeros(5, int)}
    after = []
    for launch in plan.launches:
        sums, carries, *values = (memory[a.name] for a in launch.arguments if isinstance(a, Buffer))
        for block in range(launch.grid[0]):
            own = np.s_[2 * block : 2 * block + 2]
            if launch.kernel == "scan_blocks":
                sums[own] = values[0][own].cumsum()
                carries[block] = sums[own][-1]
            elif block:
                sums[own] += carries[block - 1]
        after.append((sums.tolist(), carries.tolist()))
    assert after[0] == ([3, 4, 4, 5, 5], [4, 5, 5])
    assert after[-1][0] == [3, 4, 8, 9, 14]


def test_the_plain_scan_recurses_on_the_carries_and_the_fast_one_launches_once():
    launches = plan_of("prefix_sum", "plain", dict(BLOCK=32), n=1025).launches
    scans, additions = launches[:3], launches[3:]
    assert [(each.kernel, each.grid[0]) for each in scans] == [
        ("scan_blocks", n) for n in (33, 2, 1)
    ]
    assert [(each.kernel, each.grid[0]) for each in additions] == [
        ("add_carries", n) for n in (2, 33)
    ]
    assert (
        len(
            plan_of(
                "prefix_sum", "single_pass", dict(BLOCK=256, LOADS=8, AHEAD_KIB=0), n=10**5
            ).steps
        )
        == 1
    )
