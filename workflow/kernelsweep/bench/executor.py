"""Compile, check and time from a job: every fault of a kernel comes back as a `Trial`."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kernelsweep.backends.build import ForeignImplementation, Program, plan_and_build
from kernelsweep.backends.compiler import CompilePool
from kernelsweep.bench import locks
from kernelsweep.bench.session import Session
from kernelsweep.bench.shortcuts import STRESS_SECONDS
from kernelsweep.bench.task import Candidate, Checked, Layout, Problem
from kernelsweep.bench.worker import PATIENCE_SECONDS, Result, Worker
from kernelsweep.core.device import Device
from kernelsweep.core.errors import REPEAT, TrialError, WrongResult
from kernelsweep.core.machine import Hardware, require_one_cupy
from kernelsweep.core.records import Config, Status, Trial, config_text
from kernelsweep.declaration.operation import Arrays, Baseline, Implementation
from kernelsweep.declaration.problem import tolerances

STEPS_BESIDE_SAMPLES = 3  # of a trial: the first check, getting ready, and the last check


@dataclass(frozen=True)
class Entry:
    """An implementation in one configuration, or a baseline."""

    contender: Implementation | Baseline
    config: Config
    built: Candidate | None = None  # already, or by another revision


class Executor:
    def __init__(
        self, hardware: Hardware, worker: Worker, pool: CompilePool, timeout: float
    ) -> None:
        self.hardware, self.worker, self.timeout = hardware, worker, timeout
        self.pool = pool
        self._layouts: dict[tuple[str, str], Layout | TrialError] = {}

    @cached_property
    def device(self) -> Device:
        return self.worker.call(Session.device)

    def values(self, problem: Problem, config: Config) -> dict[str, Any]:
        return {**problem.case.dimensions, **config, "device": self.device}

    def layout(self, problem: Problem, reference_config: Config) -> Layout:
        """Raises a `TrialError` if the problem does not fit or has no reference."""
        key = problem.key, config_text(reference_config)
        if key not in self._layouts:
            try:
                self._layouts[key] = self.worker.call(Session.layout, problem, reference_config)
            except TrialError as fault:
                self._layouts[key] = fault
        found = self._layouts[key]
        if isinstance(found, TrialError):
            raise found
        return found

    def compile_ahead(self, problem: Problem, entries: Iterable[Entry]) -> None:
        for entry in entries:
            with suppress(TrialError):  # it is reported when its turn comes
                self._begin(problem, entry)

    def candidate(self, problem: Problem, entry: Entry) -> Candidate:
        """Waits for the compiler. Raises a `TrialError` if there is nothing to run."""
        candidate, compiling = self._begin(problem, entry)
        if self.hardware.kind == "cpu":
            wait(self.pool.unfinished())  # compilers would share the cores being timed
        if not (compiling and candidate.plan):
            return candidate
        plan, program = candidate.plan, compiling.result()
        if isinstance(entry.contender, ForeignImplementation):
            plan = entry.contender.fitted(plan, program)
        return replace(candidate, plan=plan, program=program)

    def call(
        self,
        function: Callable[..., Result],
        problem: Problem,
        entry: Entry,
        *arguments: Any,
        timeout: float = 0,
        fresh_seed: int | None = None,
    ) -> Result:
        """`function(session, problem, candidate, *arguments)` in the worker. With a `fresh_seed`,
        the inputs of a final are there for it."""
        candidate = self.candidate(problem, entry)
        # Neither making the operands nor a baseline that compiles counts against the timeout.
        self.worker.call(Session.layout, problem, candidate.reference_config)
        if fresh_seed is not None:
            self.worker.call(
                Session.ready_for_final, problem, candidate.reference_config, fresh_seed
            )
        timeout = max(timeout, self.timeout, PATIENCE_SECONDS if candidate.baseline else 0)
        return self.worker.call(function, problem, candidate, *arguments, timeout=timeout)

    def outputs(self, problem: Problem, entry: Entry) -> Arrays:
        """The bytes that one call writes, by buffer. Raises a `TrialError` for a fault."""
        return self.call(Session.run_once, problem, entry)

    def verify(self, problem: Problem, entry: Entry) -> Trial:
        return self._run(Session.verify, problem, entry, timeout=self.timeout)

    def trial(self, problem: Problem, entry: Entry, best_us: float | None = None) -> Trial:
        """Verify and time. What is far slower than `best_us` gets a single sample."""
        steps = problem.rules.samples + STEPS_BESIDE_SAMPLES if problem.rules.samples else 1
        return self._run(Session.trial, problem, entry, best_us, timeout=steps * self.timeout)

    def stress(self, problem: Problem, entry: Entry, fresh_seed: int | None = None) -> Trial:
        """The checks that are too heavy for any but a winner. Give a `fresh_seed` if it has met
        none in a final."""
        timeout = STEPS_BESIDE_SAMPLES * self.timeout + STRESS_SECONDS[self.hardware.kind]
        meets = fresh_seed is not None
        trial = self._run(
            Session.stress, problem, entry, meets, timeout=timeout, fresh_seed=fresh_seed
        )
        with suppress(TrialError):  # nothing says that the altered inputs are valid
            if trial.ok and self.call(Session.repeats_itself, problem, entry):
                stale = WrongResult("on other inputs, it gives the answer of an earlier call")
                return self.failed(problem, entry, stale)
        return trial

    def failed(self, problem: Problem, entry: Entry, fault: TrialError) -> Trial:
        """The trial that ended in this fault, with the command that repeats it."""
        trial, name = fault.as_trial(entry.config), entry.contender.name
        seed = problem.seed if fault.seed is None else fault.seed
        command = problem.source.command(problem.case, seed, name, entry.config)
        if command and trial.status in (Status.WRONG, Status.CRASHED):
            trial.message += REPEAT + command
        return trial

    def accept(self, problem: Problem, entry: Entry, checked: Checked) -> Trial:
        """The worker's trial, once it has passed the check in this process, if there is one."""
        for when, written in checked.outputs:
            assert problem.source.verify
            try:
                problem.source.verify(entry.config, written)
            except WrongResult as wrong:
                raise WrongResult(f"{when}{wrong}") from wrong
        return replace(checked.trial, config=entry.config)

    def _run(
        self, method: Any, problem: Problem, entry: Entry, *arguments: Any, **options: Any
    ) -> Trial:
        try:
            checked = self.call(method, problem, entry, *arguments, **options)
            return self.accept(problem, entry, checked)
        except TrialError as fault:
            return self.failed(problem, entry, fault)

    def _begin(self, problem: Problem, entry: Entry) -> tuple[Candidate, Future[Program] | None]:
        operation, values = problem.operation, self.values(problem, entry.config)
        reference_config = operation.reference_config(entry.config)
        if entry.built:
            return replace(entry.built, reference_config=reference_config), None
        buffers = self.layout(problem, reference_config).buffers
        allowed = tolerances(operation, entry.contender, values, buffers)
        if isinstance(entry.contender, Baseline):
            return Candidate(allowed, baseline=entry.contender.name), None
        plan, build = plan_and_build(operation, entry.contender, entry.config, values, buffers)
        compiling = self.pool.submit(build)
        verifies = problem.source.verify is not None
        return Candidate(allowed, reference_config, plan, returns_outputs=verifies), compiling


@contextmanager
def open_executor(
    devices: Hardware | list[Hardware], cores: int, timeout: float, use: locks.Use = locks.Use.TIMED
) -> Iterator[Executor]:
    """An executor on the device, or on one of several."""
    candidates = devices if isinstance(devices, list) else [devices]
    with locks.hold(*candidates, use=use) as hardware, closing(CompilePool(cores)) as pool:
        if hardware.kind == "gpu":
            require_one_cupy()
        worker = Worker(hardware, cores, name=str(os.getpid()) if use is locks.Use.ASIDE else "")
        try:
            yield Executor(hardware, worker, pool, timeout)
        except BaseException:
            worker.stop()
            raise
        worker.close()
