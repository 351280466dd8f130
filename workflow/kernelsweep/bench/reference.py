"""A problem's inputs, and their answers: from the declared reference, or one of its kernels."""

import resource
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
import psutil

from kernelsweep.backends.build import plan_and_build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.isolation import Isolation
from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench.shortage import is_shortage, shortage
from kernelsweep.bench.task import Problem
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import (
    NO_REFERENCE,
    BrokenReference,
    InputError,
    TrialError,
    Unavailable,
    WrongResult,
    describe,
    is_full_disk,
)
from kernelsweep.core.named_arguments import call
from kernelsweep.core.poison import Poison
from kernelsweep.core.records import Config
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Arrays, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import Expected, as_expected, make_reference, require_outputs
from kernelsweep.declaration.space import default_config

POISONS = (Poison.ZERO, Poison.NAN)


@dataclass(frozen=True)
class Reference:
    """Makes a problem's arrays. A fault of the declaration's functions is raised as a trial's."""

    runtime: Runtime
    problem: Problem
    config: Config  # the tuning parameters that the reference names, if any

    @property
    def xp(self) -> ModuleType:
        return np if self.problem.case.small else self.runtime.xp

    @property
    def values(self) -> dict[str, Any]:
        return {**self.problem.case.dimensions, **self.config}

    def with_seed(self, seed: int) -> "Reference":
        return replace(self, problem=replace(self.problem, seed=seed, store=None))

    def inputs(self) -> Arrays:
        with self.faults():
            return self.problem.inputs(self.xp, self.config)

    def answers(self, inputs: Arrays) -> dict[str, Expected]:
        """To the problem's own inputs."""
        problem, config = self.problem, self.config
        with self.faults():
            if not problem.operation.reference_kernels:
                return problem.expected(inputs, self.xp, config)
            stored = problem.store.expected() if problem.store and not config else None
            return stored or _from_kernels(self.runtime, problem.operation, self.values, inputs)

    def answers_to(self, inputs: Arrays, instead: Arrays | None = None) -> dict[str, Expected]:
        """To any. Those that it gets `instead` are of the precision that it is to compute in."""
        operation = self.problem.operation
        with self.faults():
            if not operation.reference_kernels:
                return make_reference(operation, self.values, inputs, self.xp, instead)
            rounded = {name: a.astype(inputs[name].dtype) for name, a in (instead or {}).items()}
            return _from_kernels(self.runtime, operation, self.values, inputs | rounded)

    @contextmanager
    def faults(self) -> Iterator[None]:
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        free = psutil.virtual_memory().available
        # Without a limit, Linux grants any memory and kills the process when it is touched.
        if limits[0] == resource.RLIM_INFINITY:
            in_use = psutil.Process().memory_info().data
            resource.setrlimit(resource.RLIMIT_DATA, (in_use + free, limits[1]))
        try:
            yield
        except (InputError, TrialError):
            raise
        except Exception as error:
            if is_shortage(error):
                on_host = type(error).__module__.startswith(("builtins", "numpy"))
                raise shortage(error, free if on_host else self.runtime.free_bytes()) from error
            if is_full_disk(error):
                raise
            self.runtime.synchronize()
            place = where_raised(error, self.problem.operation.folder.parent)
            raise BrokenReference(f"{NO_REFERENCE}{place}: {describe(error)}") from error
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, limits)


def _from_kernels(
    runtime: Runtime, operation: Operation, values: Mapping[str, Any], inputs: Arrays
) -> dict[str, Expected]:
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
            reason = f"{NO_REFERENCE}{kernel.name}: {lack}"
        except TrialError as fault:
            broken = BrokenReference(f"{NO_REFERENCE}{kernel.name}: {fault}")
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
    results, unset = [], [each for each in buffers if each.name not in inputs]
    with (
        Isolation().entered(),
        closing(runtime.bind(program, plan, operands)) as runnable,
    ):
        for poison in POISONS:
            for name, array in inputs.items():
                runtime.load(operands[name], array, range(1))
            runnable.push()
            runnable.poison(unset, poison, range(1))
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
