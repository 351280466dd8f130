"""Every shape that a shipped operation draws has a configuration, and its features have values."""

import pytest

from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.space import default_config
from kernelsweep.results.chooser import declared_features
from kernelsweep.tuning.dispatch import problems_for


@pytest.mark.parametrize("name", ["gemm_fp16", "conv2d_fp16", "sgemm"])
def test_drawn_shapes_are_served(name):
    operation, device = catalogue.load(SHIPPED / "kernels" / name), COMPILE_TARGETS[-1]
    last = [each for each in operation.implementations.values() if each.language == "cuda"][-1]
    problems = problems_for(operation, [], 100, 0, device)
    assert len(problems) == 100
    for shape in (each.case.dimensions for each in problems):
        config = default_config(last, {**shape, "device": device})
        assert (
            config and min(declared_features(last, config, shape, device).values(), default=0) >= 0
        )
        assert all(type(value) in (int, float, str) for value in shape.values())
