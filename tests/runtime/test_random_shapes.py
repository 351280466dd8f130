"""Every shipped operation at random, lopsided and empty shapes: right, or refused with a limit.

KERNELSWEEP_TEST_CALLS sets the calls for each operation.
"""

import itertools
import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from runtime.examples import Example, uploaded

import kernelsweep
from kernelsweep.backends.build import plan_and_build
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.named_arguments import call
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Case
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.space import configurations
from kernelsweep.runtime.standings import LAST_RESORTS

CALLS = int(os.environ.get("KERNELSWEEP_TEST_CALLS", 8))
OPERATIONS = {
    name: catalogue.load(SHIPPED / "kernels" / name)
    for name in catalogue.operation_names(SHIPPED / "kernels")
}
PLACES = [
    *(pytest.param(name, "gpu", marks=pytest.mark.gpu) for name in OPERATIONS),
    *((name, "cpu") for name, each in OPERATIONS.items() if each.implementations_on("cpu")),
]
# These are compiled in, or make the work grow with their square.
SMALL_ONLY = {"fh", "fw", "window_height", "window_width", "stride", "padding", "n_stations"}


def random_case(kernel, rng):
    inference = kernel.matcher.inference
    counts = [n for n in inference.counts if n in inference.shaping and n not in kernel._tuned]
    dimensions = {**inference.base, **{name: rng.randint(1, 9) for name in counts}}
    odd = rng.choice([name for name in counts if name not in SMALL_ONLY])
    dimensions[odd] = rng.choice([0, rng.randint(10, 300), int(2 ** rng.uniform(9, 17))])
    return Case("", dimensions)


def random_examples(kernel, rng):
    """The declaration cannot make inputs for every size."""
    while True:
        try:
            with np.errstate(all="ignore"):
                example = Example(kernel._operation, random_case(kernel, rng))
                example.expected({})
        except (ValueError, ArithmeticError, IndexError):
            continue
        yield example


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "kind"), PLACES)
def test_any_shape_is_right_or_refused_with_a_limit(name, kind):
    kernel, refusals = kernelsweep.load(name), []
    to_host = pytest.importorskip("cupy").asnumpy if kind == "gpu" else np.asarray
    for _, example in zip(range(CALLS), random_examples(kernel, random.Random(name)), strict=False):
        arrays = {key: each.copy() for key, each in example.inputs.items()}
        arguments = uploaded(example) if kind == "gpu" else arrays
        dimensions = example.case.dimensions
        keywords = (kernel.matcher.accepted & dimensions.keys()) - set(kernel._tuned)
        arguments |= {key: dimensions[key] for key in keywords}
        try:
            returned = kernel(**arguments)
        except ValueError as refusal:
            refusals.append(f"{dimensions}: {refusal}")
        else:
            example.check(kernel.choice(**arguments), returned, to_host, may_cancel=True)
    assert [each for each in refusals if not re.search("the limit is|at most", each)] == []
    assert len(refusals) < CALLS / 2


@pytest.mark.parametrize(
    ("name", "dimensions", "said"),
    [
        ("transpose", dict(h=2**24, w=8), "blocks along its grid's y; the limit is 65,535"),
        ("rotate", dict(source_height=70_000), "rows in a texture; the limit is 65,000"),
        ("gemm_fp16", dict(m=2**31 + 8, n=8, k=8), "a side of 2,147,483,656; the limit is"),
    ],
)
def test_a_plan_beyond_the_devices_limits_is_refused_by_name(name, dimensions, said):
    first = next(iter(OPERATIONS[name].implementations.values()))
    with pytest.raises(Unavailable, match=said):
        next(plans(name, first, dimensions))


def plans(name, implementation, dimensions, passed_over=()):
    """For an H100, in each configuration."""
    operation, layout = OPERATIONS[name], kernelsweep.load(name).matcher.inference.layout()
    dimensions = {**operation.cases("smoke", "gpu")[0].dimensions, **dimensions}
    shapes, values = (
        call(operation.shapes, dimensions),
        dimensions | {"device": COMPILE_TARGETS[-1]},
    )
    buffers = [Buffer(key, shapes[key], each.dtype) for key, each in layout.items()]
    for config in itertools.islice(configurations(implementation, values), LAST_RESORTS):
        with suppress(*passed_over):
            yield plan_and_build(operation, implementation, config, values, buffers)[0]


def in_cuda(name):
    return [each for each in OPERATIONS[name].implementations.values() if each.language == "cuda"]


@pytest.mark.parametrize(
    ("name", "side"),
    [
        *itertools.product(["stencil", "transpose", "filter2d", "separable_filter"], "hw"),
        *itertools.product(["complex_flip", "zero_mean_rows", "zero_mean_columns"], "hw"),
        *itertools.product(["sgemm", "gemm_fp16", "scaled_matmul"], "mnk"),
    ],
)
def test_a_tall_or_wide_array_has_a_plan(name, side):
    dimensions = dict.fromkeys("hw" if side in "hw" else "mnk", 8) | {side: 2**25 + 3}
    assert any(next(plans(name, each, dimensions, [Unavailable]), None) for each in in_cuda(name))


@pytest.mark.parametrize(
    ("name", "border"), [("stencil", 2), ("filter2d", 0), ("separable_filter", 0)]
)
def test_the_bands_of_a_tall_image_follow_each_other(name, border):
    height, width = 2**24 + 3, 12
    for implementation in in_cuda(name):
        plan = next(plans(name, implementation, dict(h=height, w=width)))
        output, top = plan.launches[-1].arguments[0].name, 0
        for target, source, *_ in (launch.arguments for launch in plan.launches):
            if target.name == output:
                assert target.offset == 4 * width * top and source.alignment == 512
                assert source.offset == 4 * source.shape[1] * top
                top += target.shape[0] - border
        assert top == height - border


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_new_shape_costs_no_reference(name):
    inference = kernelsweep.load(name).matcher.inference
    options = {key: inference.base[key] for key in inference.options if key in inference.base}
    stated = call(OPERATIONS[name].shapes, inference.base)
    assert inference.axes(options).keys() <= stated.keys()
