"""A call as an operation with one implementation, and an executor on the device that it needs."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from kernelsweep.backends.build import Build, ForeignImplementation, Program
from kernelsweep.bench.executor import Executor, open_executor
from kernelsweep.bench.task import GivenArrays, Problem, Rules
from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, LaunchError, TrialError, Unavailable, describe
from kernelsweep.core.machine import Hardware, allowed_cores, this_cpu, visible_gpus
from kernelsweep.core.records import Config, Row
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.declaration.plan import Plan
from kernelsweep.frontends.kernel_tuner import devices
from kernelsweep.frontends.kernel_tuner.arguments import Arguments
from kernelsweep.frontends.kernel_tuner.kernel import ScriptKernel
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.frontends.kernel_tuner.space import MOST_THREADS
from kernelsweep.frontends.kernel_tuner.verification import is_on_gpu


class ScriptImplementation(ForeignImplementation):
    def __init__(self, kernel: ScriptKernel, arguments: Arguments, most_threads: int) -> None:
        language = kernel.language
        super().__init__(name=kernel.name, function=Plan, kinds=(), language=language, source="")
        self.kernel, self._arguments, self.most_threads = kernel, arguments, most_threads
        self._prepared: dict[str, tuple[Plan, Build]] = {}

    def prepare(self, config: Config, device: Device) -> tuple[Plan, Build]:
        if (key := repr(config)) not in self._prepared:
            operands = self._arguments.of(config)
            try:
                threads = math.prod(self.kernel.threads(config))
                if threads > self.most_threads:
                    raise Unavailable(
                        f"{threads:,} threads; a block can have {self.most_threads:,}"
                    )
                self._prepared[key] = self.kernel.prepare(config, operands, device)
            except (TrialError, InputError, OSError):
                raise
            except Exception as error:
                raise LaunchError(f"no source or grid: {describe(error)}") from error
        return self._prepared[key]

    def fitted(self, plan: Plan, program: Program) -> Plan:
        """The driver ignores surplus arguments, and scripts share one list between kernels."""
        (launch,) = plan.launches
        compiled = program.entries.get(launch.kernel)
        if self.language != "cuda" or not compiled:
            return plan
        launch = replace(launch, arguments=launch.arguments[: len(compiled.parameters)])
        return Plan([*plan.steps[:-1], launch])


class ScriptOperation(Operation):
    def __init__(self, implementation: ScriptImplementation, arguments: Arguments) -> None:
        self._arguments, self.usual = arguments, arguments.of(implementation.kernel.sample)
        is_host_code = implementation.kernel.language == "host"
        super().__init__(sizes={"call": {}}, on_host=self.usual.from_host if is_host_code else ())
        self.name = implementation.name
        self.implementations[self.name] = implementation

    def reference_config(self, config: Config) -> Config:
        operands = self._arguments.of(config) if config else self.usual
        return {} if operands is self.usual else operands.files


@dataclass(frozen=True)
class OpenCall:
    executor: Executor
    problem: Problem
    implementation: ScriptImplementation
    arguments: Arguments
    environment: Row  # what Kernel Tuner says of the device


@contextmanager
def open_call(
    kernel: ScriptKernel,
    arguments: Arguments,
    device: int,
    timeout: float | None,
    iterations: int | None = None,
) -> Iterator[OpenCall]:
    """Without `iterations`, nothing is to be timed. Raises `Unavailable` where the kernel needs a
    GPU or a compiler, and there is none."""
    job, hardware = ScriptJob.current(), _choose_hardware(kernel, arguments.given, device)
    cores, check = allowed_cores(job.cores), arguments.check
    os.environ.setdefault(OWNER_VARIABLE, str(os.getpid()))  # the next call finds the worker
    with ExitStack() as stack:
        stack.enter_context(arguments.files)
        usual = arguments.of(kernel.sample)  # mistakes show before the device is waited for
        rules = Rules(
            atol=check.tolerance,
            outputs_declared=False,
            samples=iterations,
            few_copies=kernel.language != "cuda",  # OpenCL sends each through the host, each sample
        )
        executor = stack.enter_context(open_executor(hardware, cores, timeout or job.timeout))
        environment = _environment(kernel, executor)
        implementation = ScriptImplementation(kernel, arguments, environment.pop("max_threads"))
        verify = arguments.verify if check.verify else None
        source = GivenArrays(ScriptOperation(implementation, arguments), usual.files, verify)
        # CUDA host code works on pinned memory, which is slow to come by and is not cached.
        rotates = bool(iterations) and (kernel.language != "host" or hardware.kind == "cpu")
        problem = Problem(source, Case("call", {}), job.seed, timed=rotates, rules=rules)
        yield OpenCall(executor, problem, implementation, arguments, environment)


def _choose_hardware(kernel: ScriptKernel, arguments: Sequence[Any], device: int) -> Hardware:
    """In a job, the GPU of the config is the only one that is visible."""
    wanted = needed = kernel.language == "cuda"
    if kernel.language == "host":
        needed = kernel.host_compiler.needs_gpu or any(map(is_on_gpu, arguments))
        wanted = needed or "-lOpenCL" in kernel.host_compiler.options
    gpus = visible_gpus() if wanted or kernel.language == "opencl" else []
    if needed and not gpus:
        raise Unavailable(f"no GPU: {kernel.name} needs an NVIDIA GPU, and this run has none")
    position = 0 if ScriptJob.current().folder else device
    if gpus and position not in range(len(gpus)):
        raise InputError(f"there is no device {device}: {len(gpus)} GPUs are visible, from 0")
    return gpus[position] if gpus else this_cpu()


def _environment(kernel: ScriptKernel, executor: Executor) -> Row:
    if kernel.language == "opencl":
        return executor.worker.call(devices.describe_opencl)
    described: Row = {"device_name": executor.device.name, "max_threads": MOST_THREADS}
    if kernel.language == "host":
        described["CC Version"] = kernel.host_compiler.version()
    if executor.hardware.kind == "gpu":
        described |= executor.worker.call(devices.describe_gpu)
        described["uuid"] = executor.hardware.uuid.removeprefix("GPU-")
    return described
