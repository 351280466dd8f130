"""Verify an implementation's configurations at every size, without timing them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.shortcuts import fresh_seed
from kernelsweep.bench.task import Problem, source_for
from kernelsweep.config.selection import selected_cases, selected_implementations
from kernelsweep.config.settings import Settings
from kernelsweep.core.device import Device, compile_targets
from kernelsweep.core.errors import NOT_VERIFIED
from kernelsweep.core.records import FAULTY, Config, Status, Trial
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.space import configurations
from kernelsweep.search.covering import covering_sample
from kernelsweep.tuning.checks import (
    Checks,
    compile_ahead_for,
    compile_only,
    first_fault,
    interpret,
)
from kernelsweep.tuning.outcomes import CheckOutcome
from kernelsweep.tuning.sweep import EMPTY_SPACE


@dataclass(frozen=True)
class Verified:
    """One implementation at one size."""

    device: str
    outcomes: list[CheckOutcome]  # one for each configuration
    seconds: float

    @property
    def failures(self) -> list[CheckOutcome]:
        """A check that could not have failed is no pass either."""
        return [
            each
            for each in self.outcomes
            if each.trial.status in FAULTY or each.trial.message.startswith(NOT_VERIFIED)
        ]

    @property
    def passes(self) -> list[CheckOutcome]:
        return [each for each in self.outcomes if each.trial.ok]


class Verification:
    def __init__(
        self, executor: Executor, label: str, settings: Settings, operation: Operation
    ) -> None:
        self._executor, self._label = executor, label
        self._settings, self._operation = settings.for_operation(operation.name), operation
        self._checks = Checks.of(executor, operation, settings.seed)

    def on_device(self) -> Iterator[Verified]:
        kind, settings, operation = self._executor.hardware.kind, self._settings, self._operation
        selected = [e for e in selected_implementations(settings, operation) if kind in e.kinds]
        cases = selected_cases(settings, operation, kind)
        timed = [Problem(source_for(operation), case, settings.seed) for case in cases]
        for problem in self._checks.edges + timed if timed else ():
            for implementation in selected:
                yield self._verified(problem, implementation, self._run(problem, implementation))

    def compiled(self) -> Iterator[Verified]:
        """The implementations for a GPU, on a machine without one."""
        settings, operation = self._settings, self._operation
        (smallest, *_), source = operation.cases("smoke", "cpu"), source_for(operation)
        problems = [*self._checks.edges, Problem(source, smallest, settings.seed, timed=False)]
        for each in selected_implementations(settings, operation):
            for problem in problems if each.needs_gpu else ():
                yield self._verified(problem, each, self._compile(problem, each))

    def _verified(
        self, problem: Problem, implementation: Implementation, trials: Iterator[Trial]
    ) -> Verified:
        begun, place = time.monotonic(), (self._operation.name, problem.case.label)
        is_run = self._executor.hardware.kind in implementation.kinds
        check = "compile" if not is_run else "size" if problem.timed else "edge"
        found = list(trials) or [Trial({}, Status.SKIPPED, EMPTY_SPACE)]
        outcomes = [CheckOutcome(*place, implementation.name, each, check) for each in found]
        return Verified(self._label, outcomes, time.monotonic() - begun)

    def _sample(self, problem: Problem, each: Implementation, device: Device) -> list[Config]:
        space = list(configurations(each, {**problem.case.dimensions, "device": device}))
        return covering_sample(space, self._settings.sweep_budget)

    def _run(self, problem: Problem, implementation: Implementation) -> Iterator[Trial]:
        executor = self._executor
        configs = self._sample(problem, implementation, executor.device)
        entries = [Entry(implementation, config) for config in configs]
        executor.compile_ahead(problem, entries)
        for entry in entries:
            trial = executor.verify(problem, entry)
            if trial.ok and problem.timed:
                trial = first_fault(self._checks.on_hard_values(entry, [problem])) or trial
            if trial.ok and problem.timed and entry is entries[0]:
                trial = executor.stress(problem, entry, fresh_seed())
            yield trial
            if trial.status == Status.TIMEOUT:  # the others might each take as long
                break

    def _compile(self, problem: Problem, implementation: Implementation) -> Iterator[Trial]:
        """The sample for the newest architecture, and the default for the others."""
        devices = compile_targets(implementation.arch)[::-1]
        work = [
            (Entry(implementation, config), device)
            for device in devices
            for config in self._sample(problem, implementation, device)[
                : None if device is devices[0] else 1
            ]
        ]
        for entry, device in work:
            compile_ahead_for(self._executor, problem, entry, device)
        for entry, device in work:
            trial = compile_only(self._executor, problem, entry, device)
            if trial.ok and implementation.is_callable and device is devices[0]:
                interpreted = interpret(self._executor, problem, entry)
                trial = interpreted if interpreted.status in FAULTY else trial
            yield replace(trial, extra={"arch": device.arch})
