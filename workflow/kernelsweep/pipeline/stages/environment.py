"""Describe a device, and measure its ceilings."""

import json
import platform
from contextlib import closing, suppress
from dataclasses import asdict

from kernelsweep.backends.build import Program
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.bench.executor import Executor
from kernelsweep.bench.probes import Probe, probe_build, probes_for
from kernelsweep.bench.session import Session
from kernelsweep.config.targets import Target
from kernelsweep.core.errors import MachineError, TrialError, Unavailable
from kernelsweep.core.machine import Hardware, ask_gpu
from kernelsweep.core.records import Row
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.stages.job import Work, executor_for

SAMPLES = 7
SAMPLES_OF_HOST_MEMORY = 30  # enough to outlast the other processes that start with a run
CALLS_A_SAMPLE = {"gpu": 3, "cpu": 1}
PLAIN_BYTE = b"\x3c"  # an ordinary number in every floating type; zeros could flatter


def environment(jobs: Jobs, target: Target) -> None:
    with Work(jobs.run, jobs.environment(target)) as work:
        for number in work.pending:
            with executor_for(jobs.run, target) as executor:
                work.store(number, {"environment": [described(executor, target)]})


def described(executor: Executor, target: Target) -> Row:
    device, rates = executor.device, {}
    try:
        with suppress(Unavailable):  # without a compiler there are no ceilings
            rates = executor.worker.call(measure_rates, compile_cached(probe_build(device)))
    except TrialError as fault:
        raise MachineError(f"the probes of {device.name} failed: {fault}") from fault
    row = {"device": target.label, **asdict(device)}
    row = {key: row[key] for key in row.keys() - {"shared_bytes", "threads_per_multiprocessor"}}
    for (ceiling, _), rate in rates.items():
        row[ceiling] = max(rate, row.get(ceiling, 0))
    probes = {f"probe {name}": rate for (_, name), rate in rates.items()}
    row["details"] = json.dumps(_details(executor.hardware) | probes)
    return row


def measure_rates(session: Session, program: Program) -> dict[tuple[str, str], float]:
    probes = probes_for(session.runtime.device, session.runtime.free_bytes())
    return {(probe.ceiling, probe.name): _rate(session, program, probe) for probe in probes}


def _rate(session: Session, program: Program, probe: Probe) -> float:
    """A ceiling is the best sample, where a result is a typical one."""
    runtime = session.runtime
    pinned = {each.name: runtime.region(each, on_host=True) for each in probe.on_host}
    with closing(runtime.bind(program, probe.plan, pinned)) as runnable:
        for region in runnable.scratch:
            runtime.fill(region, PLAIN_BYTE, region.every_copy, region.buffer)
        calls = CALLS_A_SAMPLE[runtime.device.kind]
        is_host_memory = runtime.device.kind == "cpu" and probe.ceiling == "bandwidth"
        samples = range(SAMPLES_OF_HOST_MEMORY if is_host_memory else SAMPLES)
        seconds: list[float] = []
        for _ in samples:
            if not (is_host_memory and seconds):  # there, each long sample leads into the next
                runnable.lead_in(calls)
            seconds.append(runnable.replay(calls))
        return probe.work / min(seconds)


def _details(hardware: Hardware) -> Row:
    questions = {
        "driver": lambda n, gpu: n.nvmlSystemGetDriverVersion(),
        "memory (MiB)": lambda n, gpu: n.nvmlDeviceGetMemoryInfo(gpu).total // 2**20,
        "highest SM clock (MHz)": lambda n, gpu: n.nvmlDeviceGetMaxClockInfo(gpu, n.NVML_CLOCK_SM),
        "memory clock (MHz)": lambda n, gpu: n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_MEM),
        "power limit (W)": lambda n, gpu: n.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
    }
    answers = {name: ask_gpu(hardware, question) for name, question in questions.items()}
    known = {name: answer for name, answer in answers.items() if answer is not None}
    return {**known, "python": platform.python_version()}
