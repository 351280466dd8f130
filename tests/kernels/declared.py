"""Run what an operation declares on the CPU, with NumPy."""

from pathlib import Path

import numpy as np

from kernelsweep.core.named_arguments import call, parameters
from kernelsweep.declaration import catalogue, problem

KERNELS = Path(__file__).parents[2] / "kernels"


def load(name):
    return catalogue.load(KERNELS / name)


def answers(name, arrays, **dimensions):
    """The reference's outputs. Lists become float32 or int32 arrays."""
    operation, inputs = load(name), {key: narrow(value) for key, value in arrays.items()}
    expected = problem.make_reference(operation, {**operation.defaults, **dimensions}, inputs, np)
    return {key: each.answers[0] for key, each in expected.items()}


def narrow(values):
    if isinstance(values, np.ndarray):
        return values
    array = np.array(values)
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32)


def baseline_outputs(name):
    """(got, expected) for each edge size and output, with NumPy in the place of CuPy. Baselines
    are only timed, so they need not refuse a faulty mesh."""
    operation = load(name)
    for case in (each for each in operation.edge_cases() if not each.dimensions.get("faulty")):
        inputs = problem.make_inputs(operation, case, 0, np)
        expected = problem.make_reference(operation, case.dimensions, inputs, np)
        for baseline in operation.baselines.values():
            if "torch" in parameters(baseline.function):
                continue
            arrays = {key: np.full(each.shape, 77, each.dtype) for key, each in expected.items()}
            arrays |= {key: array.copy() for key, array in inputs.items()}
            with np.errstate(invalid="ignore"):
                returned = call(baseline.function, {**case.dimensions, **arrays, "xp": np})
                arrays |= (returned() if callable(returned) else returned) or {}
            yield from ((arrays[key], each.answers[0]) for key, each in expected.items())
