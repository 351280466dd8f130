"""Run a call's configurations on the executor."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from kernelsweep import timing
from kernelsweep.backends.build import Build, Program
from kernelsweep.errors import InputError, LaunchError, TrialError, Unavailable, describe
from kernelsweep.evaluation.executor import Entry, Executor, open_executor
from kernelsweep.evaluation.session import Session
from kernelsweep.evaluation.task import Candidate, Problem
from kernelsweep.evaluation.worker import OWNER_VARIABLE
from kernelsweep.files import digest
from kernelsweep.files import digest as fingerprint
from kernelsweep.machine import Hardware, allowed_cores, this_cpu, visible_gpus
from kernelsweep.operation import Arrays, Case, Implementation
from kernelsweep.plan import Plan
from kernelsweep.records import Config, Row, Trial
from kernelsweep.scripts import workspace
from kernelsweep.scripts.arguments import Arguments, Operands, name_of
from kernelsweep.scripts.kernel import Kernel
from kernelsweep.scripts.occasion import Occasion
from kernelsweep.scripts.space import MOST_THREADS
from kernelsweep.scripts.verification import Check, as_given, is_on_gpu, like
from kernelsweep.tuning.turns import time_in_turns


def _choose_hardware(kernel: Kernel, arguments: Sequence[Any], device: int) -> Hardware:
    """In a job, the GPU of the config is the only one that is visible."""
    wanted = needed = kernel.language == "cuda"
    if kernel.language == "host":
        needed = kernel.host_compiler.needs_gpu or any(map(is_on_gpu, arguments))
        wanted = needed or "-lOpenCL" in kernel.host_compiler.options
    gpus = visible_gpus() if wanted or kernel.language == "opencl" else []
    if needed and not gpus:
        raise Unavailable(f"no GPU: {kernel.name} needs an NVIDIA GPU, and this run has none")
    position = 0 if Occasion.current().folder else device
    if gpus and position not in range(len(gpus)):
        raise InputError(f"there is no device {device}: {len(gpus)} GPUs are visible, from 0")
    return gpus[position] if gpus else this_cpu()


@contextmanager
def open_bench(
    kernel: Kernel, given: Any, constants: Any, check: Check, device: int, timeout: float | None
) -> Iterator["Bench"]:
    """Raises `Unavailable` where the kernel needs a GPU and there is none."""
    occasion, hardware = Occasion.current(), _choose_hardware(kernel, given, device)
    cores, seconds = allowed_cores(occasion.cores), timeout or occasion.timeout
    os.environ.setdefault(OWNER_VARIABLE, str(os.getpid()))  # the next call finds the worker
    with ExitStack() as files:
        arguments = Arguments(given, constants, check, kernel.language == "host", files)
        arguments.of(kernel.sample)  # mistakes show before the device is waited for
        with open_executor(hardware, cores, seconds) as executor:
            yield Bench(executor, kernel, arguments, check)


class Bench(Executor):
    """The executor, with plans from a call instead of a declaration."""

    def __init__(
        self, executor: Executor, kernel: Kernel, arguments: Arguments, check: Check
    ) -> None:
        super().__init__(executor.hardware, executor.worker, executor.pool, executor.timeout)
        self.kernel, self._arguments, self._check = kernel, arguments, check
        self._prepared: dict[str, tuple[Plan, Build]] = {}
        # CUDA host code works on pinned memory, which is slow to come by and is not cached.
        rotates = kernel.language != "host" or self.hardware.kind == "cpu"
        self.problem = workspace.ScriptProblem(
            Path(uuid4().hex),
            Case(kernel.name, {}),
            Occasion.current().seed,
            timed=rotates,
            language=kernel.language,
            atol=check.tolerance,
        )

    @cached_property
    def environment(self) -> Row:
        """What Kernel Tuner says of the device, and `max_threads`."""
        if self.kernel.language == "opencl":
            return self.worker.call(workspace.describe_opencl)
        described: Row = {"device_name": self.device.name, "max_threads": MOST_THREADS}
        if self.kernel.language == "host":
            described["CC Version"] = self.kernel.host_compiler.version()
        if self.hardware.kind == "gpu":
            described |= self.worker.call(workspace.describe_gpu)
            described["uuid"] = self.hardware.uuid.removeprefix("GPU-")
        return described

    def entry(self, config: Config) -> Entry:
        contender = Implementation(
            name=self.kernel.name, function=Plan, kinds=(), language="cuda", source=""
        )
        return Entry(contender, config)

    def stamp(self, config: Config) -> list[str]:
        """Digests of what a result depends on: all but the data, the inputs, and the answers."""
        try:
            plan, build = self._prepare(config)
        except TrialError:
            return ["", "", ""]
        check, operands = self._check, self._arguments.of(config)
        verify = fingerprint(getattr(check.verify, "__code__", bool(check.verify)))
        checked = repr(check.atol), verify, operands.answers and operands.watched()
        observers = [type(each).__name__ for each in check.observers]
        code = build.source.digest, build.flags, build.arch
        return [digest(code, plan.steps, checked, observers), *operands.digests]

    def measure(self, config: Config, iterations: int) -> Trial:
        """With Kernel Tuner's `times`, and its account of the milliseconds spent, in `extra`."""
        spent = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0.0)
        try:
            with _clocked(spent, "compile_time"):
                candidate = self.candidate(self.problem, self.entry(config))
            self.load(self.problem, candidate)
            with self._slot():
                trial = self._check_and_time(config, candidate, iterations, spent)
        except TrialError as fault:
            trial = fault.as_trial(config)
        trial.extra |= spent
        return trial

    def final(self, trials: Sequence[Trial]) -> list[Trial]:
        """Time these again, in turns."""
        raced = time_in_turns(self, self.problem, [self.entry(trial.config) for trial in trials])
        for new, old in zip(raced, trials, strict=True):
            if new.ok:
                new.error = new.error if self._on_device(old.config) else old.error
                new.error_limit, new.message = None, self._remark
        return raced

    def run_once(self, config: Config) -> list[Any]:
        """Every argument as the kernel leaves it."""
        problem, operands = replace(self.problem, timed=False), self._arguments.of(config)
        candidate = self.candidate(problem, self.entry(config))
        self.load(problem, candidate)
        written = self._ask(workspace.run_once, problem, candidate, operands.watched())
        pairs = zip(operands.given, operands.on_host(written), strict=True)
        return [given if array is None else like(given, array) for given, array in pairs]

    def candidate(self, problem: Problem, entry: Entry) -> Candidate:
        candidate = super().candidate(problem, entry)
        assert candidate.plan and candidate.program
        (launch,) = candidate.plan.launches
        compiled = candidate.program.entries.get(launch.kernel)
        if self.kernel.language != "cuda" or not compiled:
            return candidate
        # The driver ignores surplus arguments, and scripts share one list between kernels.
        launch = replace(launch, arguments=launch.arguments[: len(compiled.parameters)])
        return replace(candidate, plan=Plan([*candidate.plan.steps[:-1], launch]))

    def _begin(self, problem: Problem, entry: Entry) -> tuple[Candidate, Future[Program] | None]:
        (plan, build), operands = self._prepare(entry.config), self._arguments.of(entry.config)
        return Candidate(operands.limits, operands.files, plan), self.pool.submit(build)

    def _prepare(self, config: Config) -> tuple[Plan, Build]:
        if (key := repr(config)) not in self._prepared:
            most, operands = self.environment["max_threads"], self._arguments.of(config)
            try:
                threads = int(np.prod(self.kernel.threads(config)))
                if threads > most:
                    raise Unavailable(f"{threads:,} threads; a block can have {most:,}")
                self._prepared[key] = self.kernel.prepare(config, operands, self.device)
            except (TrialError, InputError, OSError):
                raise
            except Exception as error:
                raise LaunchError(f"no source or grid: {describe(error)}") from error
        return self._prepared[key]

    def _check_and_time(
        self, config: Config, candidate: Candidate, iterations: int, spent: dict[str, float]
    ) -> Trial:
        operands = self._arguments.of(config)
        observed: Row = {}
        with _clocked(spent, "verification_time"):
            seconds = self._ask(workspace.first_call, self.problem, candidate)
            first = self._outputs(operands)
            self._verify(operands, first)
            for observer in self._check.observers:
                observer.register_configuration(dict(config))
                observer.process_output(*as_given(*self._on_host(operands, first)))
                observed |= observer.get_results()
        with _clocked(spent, "benchmark_time"):
            self._ask(workspace.start_timing, seconds)
            times = [self._ask(Session.sample, workspace.SLOT) for _ in range(iterations)]
        with _clocked(spent, "verification_time"):
            trial, _ = self._ask(Session.finish, workspace.SLOT)
            last = self._outputs(operands) if self._check.verify else first
            if any(not np.array_equal(last[name], first.get(name, ())) for name in last):
                self._verify(operands, last, "on repeated calls: ")
        samples = timing.Samples(timing.SWEEP[self.hardware.kind], 1, times)
        verified = self._on_device(config) or self._check.verify
        return Trial(
            config,
            trial.status,
            self._remark,
            samples.median * 1e6,
            samples.spread,
            trial.error if verified else None,
            extra=trial.extra | {"times": [each * 1e3 for each in times]} | observed,
        )

    @property
    def _remark(self) -> str:
        return self.kernel.host_compiler.remark if self.kernel.language == "host" else ""

    def _on_device(self, config: Config) -> bool:
        return bool(self._arguments.of(config).files["answer_files"])

    def _outputs(self, operands: Operands) -> Arrays:
        return {} if self._check.on_device else self._ask(workspace.outputs, operands.watched())

    def _on_host(self, operands: Operands, written: Arrays) -> tuple[list[Any], Any, list[Any]]:
        return operands.given, operands.answers, operands.on_host(written)

    def _verify(self, operands: Operands, written: Arrays, when: str = "") -> None:
        if self._check.verify:
            starts = [operands.starts.get(name_of(at)) for at in range(len(operands.given))]
            try:
                self._check.judge(*self._on_host(operands, written), starts)
            except TrialError as wrong:
                wrong.args = (f"{when}{wrong}",)
                raise

    def _ask(self, function: Any, *arguments: Any) -> Any:
        return self.worker.call(function, *arguments, timeout=self.timeout)

    @contextmanager
    def _slot(self) -> Iterator[None]:
        try:
            yield
        except TrialError as fault:
            if not fault.spoils_worker:
                with suppress(TrialError):
                    self._ask(Session.dismiss)
            raise
        self._ask(Session.dismiss)


@contextmanager
def _clocked(spent: dict[str, float], account: str) -> Iterator[None]:
    begun = time.perf_counter()
    try:
        yield
    finally:
        spent[account] += (time.perf_counter() - begun) * 1e3
