"""A problem's inputs, and their answers: from the declared reference, or one of its kernels."""

import re
import resource
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import psutil

from kernelsweep.backends.build import plan_and_build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench.task import Problem
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import (
    BrokenReference,
    InputError,
    TrialError,
    Unavailable,
    WrongResult,
    describe,
    is_full_disk,
)
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import Config
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Arrays, Implementation, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import Expected, as_expected, require_outputs
from kernelsweep.declaration.space import default_config

POISONS = (0x00, 0xFF)  # zero; then NaN, or -1


def array_library(runtime: Runtime, problem: Problem) -> ModuleType:
    return np if problem.case.small else runtime.xp


@contextmanager
def making_arrays(
    runtime: Runtime, problem: Problem, config: Config
) -> Iterator[tuple[Arrays, dict[str, Expected]]]:
    """Run the declaration's inputs and reference; their faults become the size's status."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    free = psutil.virtual_memory().available
    # Without a limit, Linux grants any memory and kills the process when it is touched.
    if limits[0] == resource.RLIM_INFINITY:
        in_use = psutil.Process().memory_info().data
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + free, limits[1]))
    try:
        xp = array_library(runtime, problem)
        inputs = problem.inputs(xp, config)
        yield inputs, _expected(runtime, problem, inputs, xp, config)
    except (InputError, TrialError):
        raise
    except MemoryError as error:
        on_host = not type(error).__module__.startswith("cupy")
        raise Unavailable(
            f"out of memory: {_bytes_asked(error)} needed for one array, "
            f"{free if on_host else runtime.free_bytes():,} bytes free"
        ) from error
    except Exception as error:
        if is_full_disk(error):
            raise
        runtime.synchronize()
        place = where_raised(error, problem.operation.folder.parent)
        raise BrokenReference(f"no reference: {place}: {describe(error)}") from error
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def _bytes_asked(error: MemoryError) -> str:
    asked = getattr(error, "_total_size", None)  # NumPy's; CuPy says it in words
    words = re.search(r"[\d,]+ bytes", f"{asked:,} bytes" if asked else str(error))
    return words[0] if words else "more"


def _expected(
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
        each.name: runtime.region(each, 1, each.name not in outputs, each.name in operation.on_host)
        for each in buffers
    }
    results = []
    with closing(runtime.bind(program, plan, operands)) as runnable:
        for poison in POISONS:
            runnable.poison(outputs, poison)
            for name, array in inputs.items():
                runtime.load(operands[name], array)
            runnable.push()
            runnable.run()
            runnable.collect()
            runnable.check_guards()
            results.append({n: np.array(runtime.to_host(operands[n].array(0))) for n in outputs})
    _require_written(*results)
    return results[0]


def _require_written(first: Arrays, second: Arrays) -> None:
    for name in first:
        pair = [first[name], second[name]]
        if traits(first[name].dtype).is_floating:
            pair = [np.isnan(each) for each in pair]
        if (differs := pair[0] != pair[1]).any():
            raise WrongResult(
                f"element {differs.argmax()} of {name} is left unwritten, or depends on what "
                "memory held before"
            )
