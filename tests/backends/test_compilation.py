"""Every CUDA implementation plans and compiles for each architecture that it applies to."""

import numpy as np
import pytest
from projects import ROOT

from kernelsweep import Unavailable
from kernelsweep.backends.build import build_for
from kernelsweep.backends.compiler import CompilePool
from kernelsweep.backends.nvrtc import encode_numbers
from kernelsweep.core.device import COMPILE_TARGETS, Device
from kernelsweep.core.machine import allowed_cores
from kernelsweep.declaration import catalogue, problem
from kernelsweep.declaration.sources import source_of
from kernelsweep.declaration.space import default_config

KERNELS = ROOT / "kernels"
OTHERS = [
    Device("gpu", "L40S", 142, 96 * 2**20, 89, 99 * 1024, 1536),
    Device("gpu", "B200", 148, 126 * 2**20, 100, 227 * 1024, 2048),
    Device("gpu", "RTX 5090", 170, 96 * 2**20, 120, 99 * 1024, 1536),
]


@pytest.fixture(scope="module")
def pool():
    pool = CompilePool(allowed_cores())
    yield pool
    pool.close()


def submit(pool, operation, case, implementation, device):
    values = {**case.dimensions, "device": device}
    config = default_config(implementation, values)
    if config is None:
        raise Unavailable("the space is empty")
    values |= config
    inputs = problem.make_inputs(operation, case, 0, np)
    expected = problem.make_reference(operation, values, inputs, np)
    plan = implementation.record(values, problem.operand_buffers(case, inputs, expected))
    source = source_of(operation, implementation, values)
    return plan, pool.submit(build_for(implementation, source, config, plan, device))


@pytest.mark.parametrize("name", catalogue.operation_names(KERNELS))
def test_it_compiles_and_its_launches_fit(pool, name):
    operation, submitted = catalogue.load(KERNELS / name), []
    for device in (*COMPILE_TARGETS, *OTHERS):
        fitting = [
            e
            for e in operation.implementations.values()
            if e.language == "cuda" and device.supports(e.arch)
        ]
        assert fitting, device.arch
        for implementation in fitting[-1:] if device in OTHERS else fitting:
            for case in operation.edge_cases():
                try:
                    submitted.append(submit(pool, operation, case, implementation, device))
                    break
                except Unavailable:
                    continue
            else:
                pytest.fail(f"{implementation.name} runs at no edge size on {device.arch}")
    for plan, compiling in submitted:
        for launch in plan.launches:
            assert len(encode_numbers(compiling.result(), launch)) == len(launch.arguments)
