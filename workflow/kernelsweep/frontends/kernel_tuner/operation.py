"""A call as an operation with one implementation, and an executor on the device that it needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from kernelsweep.bench.executor import Executor, open_executor
from kernelsweep.bench.task import GivenArrays, Problem, Rules
from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.core.errors import InputError, Unavailable
from kernelsweep.core.machine import Hardware, allowed_cores, this_cpu, visible_gpus
from kernelsweep.core.records import Config, Row
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.frontends.kernel_tuner import devices
from kernelsweep.frontends.kernel_tuner.arguments import is_on_gpu
from kernelsweep.frontends.kernel_tuner.kernel import ScriptKernel
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob


class ScriptOperation(Operation):
    def __init__(self, kernel: ScriptKernel) -> None:
        self._arguments, self.usual = kernel.arguments, kernel.arguments.of(kernel.sample)
        on_host = self.usual.from_host if kernel.is_host_code else ()
        super().__init__(sizes={"call": {}}, on_host=on_host)
        self.name, self.implementations = kernel.name, {kernel.name: kernel}

    def reference_config(self, config: Config) -> Config:
        operands = self._arguments.of(config) if config else self.usual
        return {} if operands is self.usual else operands.files


@contextmanager
def open_call(kernel: ScriptKernel, iterations: int | None) -> Iterator[tuple[Executor, Problem]]:
    """Without `iterations`, nothing is to be timed. Raises `Unavailable` where the kernel needs a
    GPU or a compiler, and there is none."""
    job, hardware, arguments = ScriptJob.current(), _choose_hardware(kernel), kernel.arguments
    os.environ.setdefault(OWNER_VARIABLE, str(os.getpid()))  # the next call finds the worker
    with arguments.files:
        operation = ScriptOperation(kernel)  # mistakes show before the device is waited for
        verify = arguments.verify if kernel.call.verify else None
        source = GivenArrays(operation, operation.usual.files, verify)
        rules = Rules(
            atol=arguments.tolerance,
            outputs_declared=False,
            samples=iterations,
            few_copies=kernel.language != "cuda",  # OpenCL sends each through the host, each sample
        )
        # CUDA host code works on pinned memory, which is slow to come by and is not cached.
        rotates = bool(iterations) and (not kernel.is_host_code or hardware.kind == "cpu")
        problem = Problem(source, Case("call", {}), job.seed, timed=rotates, rules=rules)
        timeout = kernel.call.timeout or job.timeout
        with open_executor(hardware, allowed_cores(job.cores), timeout) as executor:
            kernel.environment = _environment(kernel, executor)
            kernel.most_threads = kernel.environment.pop("max_threads", kernel.most_threads)
            yield executor, problem


def _choose_hardware(kernel: ScriptKernel) -> Hardware:
    """In a job, the GPU of the config is the only one that is visible."""
    arguments, device = kernel.call.arguments, kernel.call.device
    wanted = needed = kernel.language == "cuda"
    if kernel.is_host_code:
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
    described: Row = {"device_name": executor.device.name}
    if kernel.is_host_code:
        described["CC Version"] = kernel.host_compiler.version()
    if executor.hardware.kind == "gpu":
        described |= executor.worker.call(devices.describe_gpu)
        described["uuid"] = executor.hardware.uuid.removeprefix("GPU-")
    return described
