"""The answers to a problem: from the declaration's reference, or from one of its own kernels."""

from collections.abc import Mapping
from contextlib import closing
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.planning import plan_and_build
from kernelsweep.backends.region import READ_GUARD, WRITE_GUARD
from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import BrokenReference, Trespass, TrialError, Unavailable, WrongResult
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Arrays, Implementation, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import Expected, as_expected, require_outputs
from kernelsweep.declaration.space import default_config

POISONS = (0x00, 0xFF)  # zero; then NaN, or -1


def expected_for(
    runtime: Runtime, problem: Problem, inputs: Arrays, xp: ModuleType, config: Config
) -> dict[str, Expected]:
    """`config` holds the tuning parameters that the reference names, if any."""
    operation = problem.operation
    if not operation.reference_kernels:
        return problem.expected(inputs, xp, config)
    if problem.store and not config and (stored := problem.store.expected()) is not None:
        return stored
    values = {**problem.case.dimensions, **config}
    assert operation.make_reference
    shapes = call(operation.make_reference, {**values, **inputs})
    require_outputs(operation, shapes)
    answers = {name: np.zeros(shapes[name], operation.output_type(name, values)) for name in shapes}
    # With nothing to run here, CUDA is only planned and compiled, and the shapes will do.
    if operation.implementations_on(runtime.device.kind):
        answers = _from_first_that_runs(runtime, operation, values, inputs, answers)
    return as_expected(operation, values, inputs, answers, np)


def _from_first_that_runs(
    runtime: Runtime, operation: Operation, values: Mapping[str, Any], inputs: Arrays, like: Arrays
) -> Arrays:
    reason = f"no reference kernel runs on a {runtime.device.kind.upper()}"
    for kernel in operation.reference_kernels:
        try:
            if runtime.device.kind in kernel.kinds:
                return _run(runtime, operation, kernel, values, inputs, like)
        except Unavailable as lack:
            reason = f"no reference: {kernel.name}: {lack}"
        except TrialError as fault:
            broken = BrokenReference(f"no reference: {kernel.name}: {fault}")
            broken.status, broken.spoils_worker = fault.status, fault.spoils_worker
            raise broken from fault
    raise Unavailable(reason)


def _run(
    runtime: Runtime,
    operation: Operation,
    kernel: Implementation,
    values: Mapping[str, Any],
    inputs: Arrays,
    outputs: Arrays,
) -> Arrays:
    """Nothing can say whether its results are right, but that it writes them all, in bounds."""
    values = {**values, "device": runtime.device}
    kernel.require_device(runtime.device)
    if (default := default_config(kernel, values)) is None:
        raise Unavailable("no configuration is allowed at this size")
    config = {name: values.get(name, default[name]) for name in default}
    buffers = [Buffer(name, tuple(a.shape), a.dtype) for name, a in (outputs | inputs).items()]
    plan, build = plan_and_build(operation, kernel, config, values, buffers)
    program = compile_cached(build)
    operands = {
        each.name: runtime.region(
            each,
            1,
            WRITE_GUARD if each.name in outputs else READ_GUARD,
            each.name in operation.on_host,
        )
        for each in buffers
    }
    results = []
    with closing(runtime.bind(program, plan, operands)) as runnable:
        for poison in POISONS:
            for region in [*(operands[name] for name in outputs), *runnable.scratch]:
                runtime.fill(region, poison)
            for name, array in inputs.items():
                runtime.load(operands[name], array)
            runnable.push()
            runnable.run()
            runnable.collect()
            for region in [*operands.values(), *runnable.scratch, *runnable.state]:
                if runtime.guard_damage(region) is not None:
                    raise Trespass(f"writes outside {region.buffer.name}")
            results.append({n: np.array(runtime.to_host(operands[n].array(0))) for n in outputs})
    _require_written(*results)
    return results[0]


def _require_written(first: Arrays, second: Arrays) -> None:
    for name in first:
        pair = [
            np.isnan(r[name]) if r[name].dtype.kind in "fc" else r[name] for r in (first, second)
        ]
        if (differs := pair[0] != pair[1]).any():
            raise WrongResult(
                f"element {differs.argmax()} of {name} is left unwritten, or depends on what "
                "memory held before"
            )
