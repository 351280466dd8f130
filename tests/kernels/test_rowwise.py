"""The references and plans of the row-wise operations."""

import numpy as np
import pytest
from kernels.declared import answers, load

from kernelsweep import Buffer, Unavailable
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.named_arguments import call
from kernelsweep.declaration.space import configurations

LOGITS = [[0, np.log(3), -np.inf], [1e30, -1e30, 1e30], [5.0, 6, 7]]


def test_softmax_takes_huge_logits_and_masks():
    y = answers("softmax", dict(x=[*LOGITS[:2], [-np.inf] * 3]))["y"]
    np.testing.assert_allclose(y, [[0.25, 0.75, 0], [0.5, 0, 0.5], [np.nan] * 3], rtol=1e-6)


def test_rms_norm_adds_epsilon_under_the_root():
    y = answers("rms_norm", dict(x=[[1.0, -3], [0, 0]], w=[6.0, 2]), epsilon=4.0)["y"]
    assert y.tolist() == [[2, -2], [0, 0]]


@pytest.mark.parametrize(
    ("labels", "loss"),
    [([0, 2, -100], np.log(8) / 2), ([-100] * 3, np.nan), ([0, 2, 3], np.nan), ([2, 0, 0], np.inf)],
)
def test_cross_entropy_averages_the_rows_that_count(labels, loss):
    found = answers("cross_entropy", dict(x=LOGITS, t=labels))
    np.testing.assert_allclose(found["loss"], loss, rtol=1e-6)
    assert found["lse"][0] == pytest.approx(np.log(4))


@pytest.mark.parametrize("D", [1, 5])
@pytest.mark.parametrize(
    ("name", "output", "varied"),
    [("softmax", "y", "x"), ("rms_norm", "y", "xw"), ("cross_entropy", "loss", "x")],
)
def test_a_gradient_is_its_operations_slope(name, output, varied, D):
    rng, options = np.random.default_rng(0), dict(epsilon=0.5)
    arrays = dict(x=rng.normal(size=(3, D)), w=rng.normal(size=D), t=np.array([D - 1, -100, 0]))
    forward = answers(name, arrays, **options)
    g = rng.normal(size=forward[output].shape)
    gradients = answers(name + "_grad", arrays | forward | dict(g=g), **options)
    for key in varied:
        step = 1e-6 * rng.normal(size=arrays[key].shape)
        up, down = (
            answers(name, arrays | {key: arrays[key] + each}, **options)[output]
            for each in (step, -step)
        )
        slope = np.vdot(gradients["d" + key], step)
        assert np.vdot(g, up - down) / 2 == pytest.approx(slope, rel=1e-6, abs=1e-15)


def plans(name, R, D, skew=0, device=COMPILE_TARGETS[-1]):
    """Of every configuration of the fastest CUDA, for bfloat16 that is `skew` bytes off."""
    operation = load(name)
    chosen = [each for each in operation.implementations.values() if each.language == "cuda"][-1]
    values = dict(operation.defaults, R=R, D=D, device=device)
    shapes = call(operation.shapes, values).items()
    buffers = [Buffer(key, shape, np.dtype("bfloat16"), skew=skew) for key, shape in shapes]
    return [chosen.record(values | config, buffers) for config in configurations(chosen, values)]


@pytest.mark.parametrize("device", COMPILE_TARGETS, ids=lambda each: each.arch)
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "cross_entropy_grad"])
def test_the_threads_cover_every_row(name, device):
    for D in (1, 7, 24, 129, 255, 1024, 4104, 50_257, 131_072, 10**6):
        for skew in (0, 2, 4):
            for plan in plans(name, 37, D, skew, device):
                launch, macros = plan.launches[-1], plan.defines
                threads = macros["TEAM"] * macros["BLOCKS"]
                assert launch.grid[0] * launch.block[0] >= 37 * threads
                assert launch.block[0] % 32 == launch.block[0] % macros["TEAM"] == 0
                assert launch.cluster is None or device.capability >= 90
                assert macros["LOOPS"] or threads * macros["KEPT"] >= D // macros["ACCESS"]
                assert macros["TEAM"] >= 16 if macros["RAGGED"] else D % macros["ACCESS"] == 0
                assert skew % (2 * macros["ACCESS"]) == 0


@pytest.mark.parametrize("name", ["softmax", "softmax_grad", "rms_norm", "rms_norm_grad"])
def test_long_and_odd_rows_are_read_once_in_16_bytes(name):
    for D in (1024, 50_257, 131_072):
        assert {(p.defines["ACCESS"], p.defines["LOOPS"]) for p in plans(name, 4, D)} == {(8, 0)}


@pytest.mark.parametrize("D", [1001, 4098, 50_257])
def test_a_persistent_team_meets_the_same_columns_in_each_row(D):
    for plan in plans("rms_norm_grad", 10**5, D):
        macros = plan.defines
        teams = (
            plan.launches[0].grid[0] * macros["BLOCK_SIZE"] // macros["TEAM"] // macros["BLOCKS"]
        )
        assert macros["RAGGED"] and teams * D % macros["ACCESS"] == 0


def test_a_row_beyond_the_registers_is_left_to_another_implementation():
    with pytest.raises(Unavailable, match="at most 131,072"):
        plans("rms_norm_grad", 4, 10**6)
