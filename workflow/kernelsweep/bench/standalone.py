"""Run CUDA plans in a bare process, for tools that watch one from outside. Buffers have their exact
size, without guards or poison, so that the tool sees each stray or uninitialised access."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from kernelsweep.backends.addressed_calls import AddressedCall
from kernelsweep.backends.build import Program, module_key, plan_and_build
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.server import end_with
from kernelsweep.bench.task import Callee, Problem
from kernelsweep.core.device import Device
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.machine import Hardware
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.plan import Buffer, Plan


@dataclass(frozen=True)
class Call:
    problem: Problem
    buffers: list[Buffer]
    plan: Plan
    runs: Program | Callee
    device: Device
    module: Hashable = None  # calls with the same one share it


def call_for(executor: Executor, problem: Problem, entry: Entry) -> Call:
    candidate = executor.candidate(problem, entry)
    buffers = executor.layout(problem, candidate.reference_config).buffers
    if candidate.callee:
        return Call(problem, buffers, Plan(), candidate.callee, executor.device)
    assert candidate.plan and candidate.program and isinstance(entry.contender, Implementation)
    values = executor.values(problem, entry.config)
    _, build = plan_and_build(problem.operation, entry.contender, entry.config, values, buffers)
    module = module_key(candidate.program, candidate.plan, build)
    return Call(problem, buffers, candidate.plan, candidate.program, executor.device, module)


def run_under(
    tool: Sequence[str], calls: Sequence[Call], hardware: Hardware, timeout: float
) -> subprocess.CompletedProcess[str]:
    """Each call lies between the driver's profiler start and stop."""
    with tempfile.NamedTemporaryFile(suffix=".pickle") as file:
        Path(file.name).write_bytes(pickle.dumps(list(calls)))
        command = [*tool, sys.executable, "-Pm", __name__, file.name, str(os.getpid())]
        with subprocess.Popen(
            command,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": hardware.uuid},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        ) as process:
            try:
                output, _ = process.communicate(timeout=timeout)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # the tool's child too
    return subprocess.CompletedProcess(command, process.returncode, output)


def _call_python(call: Call, callee: Callee, addresses: dict[str, int], stream: Any) -> None:
    operation = call.problem.operation
    values = {**call.problem.case.dimensions, **callee.config, "device": call.device}
    given = operation, operation.implementations[callee.name], values, call.buffers
    with suppress(Unavailable):
        AddressedCall(*given, place=0).run(list(addresses.values()), int(stream))


def _run(calls: list[Call]) -> None:
    from cuda.bindings import driver as cu

    from kernelsweep.backends.cuda_plan import LoadedPlan, Module
    from kernelsweep.backends.driver import Stream, check

    # A tool instruments each module that is loaded, which takes far longer than a small call.
    stream, modules = Stream(), dict[Hashable, Module]()
    for call in calls:
        problem, plan = call.problem, call.plan
        inputs = problem.inputs(np if problem.case.small else __import__("cupy"))
        inputs |= {
            buffer.name: np.zeros(buffer.shape, buffer.dtype) for buffer in plan.state_buffers
        }
        addresses = {}
        with ExitStack() as owned:
            for buffer in call.buffers + plan.scratch_buffers + plan.state_buffers:
                on_host = buffer.name in problem.operation.on_host
                allocate = cu.cuMemAllocHost if on_host else cu.cuMemAlloc
                start = check(allocate(max(buffer.skew + buffer.nbytes, 1)))
                owned.callback(cu.cuMemFreeHost if on_host else cu.cuMemFree, start)
                addresses[buffer.name] = int(start) + buffer.skew
                if (array := inputs.get(buffer.name)) is not None and array.size:
                    source = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
                    check(cu.cuMemcpy(addresses[buffer.name], source, buffer.nbytes))
            if isinstance(call.runs, Callee):
                enqueue: Callable[[Any], object] = partial(_call_python, call, call.runs, addresses)
            else:
                if call.module not in modules:
                    modules[call.module] = Module(call.runs)
                loaded = LoadedPlan(modules[call.module], plan, call.device)
                enqueue = owned.enter_context(closing(loaded)).bind(addresses)
            stream.synchronize()
            cu.cuProfilerStart()
            enqueue(stream.handle)
            stream.synchronize()
            cu.cuProfilerStop()


if __name__ == "__main__":
    threading.Thread(target=end_with, args=(psutil.Process(int(sys.argv[2])),), daemon=True).start()
    _run(pickle.loads(Path(sys.argv[1]).read_bytes()))
