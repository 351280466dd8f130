"""Checks without timing: on the edge sizes and special values, and compiling for absent devices."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from kernelsweep.backends.build import Program
from kernelsweep.backends.nvrtc import encode_numbers
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.task import Problem
from kernelsweep.core.device import Device
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import FAULTY, Row, Status, Trial, config_text
from kernelsweep.declaration.operation import Baseline, Implementation
from kernelsweep.declaration.plan import Plan
from kernelsweep.declaration.space import default_config
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.outcomes import CheckOutcome


class EdgeChecks:
    """Runs a configuration on the edge sizes that allow it: once, however often it is asked."""

    def __init__(self, executor: Executor, problems: Sequence[Problem]) -> None:
        self._executor, self._problems = executor, problems
        self._known: dict[str, CheckOutcome] = {}

    def compile_ahead(self, entry: Entry) -> None:
        for key, problem in self._allowed(entry):
            if key not in self._known:
                self._executor.compile_ahead(problem, [entry])

    def run(self, entry: Entry) -> Iterator[CheckOutcome]:
        """Each size is run when it is asked for, so a caller may stop at the first fault."""
        self.compile_ahead(entry)
        for key, problem in self._allowed(entry):
            if key not in self._known:
                self._known[key] = _at_edge(problem, entry, self._executor.verify(problem, entry))
            yield self._known[key]

    def _allowed(self, entry: Entry) -> list[tuple[str, Problem]]:
        """Each with the key of its outcome."""
        return [
            (f"{problem.key} {entry.contender.name} {config_text(entry.config)}", problem)
            for problem in self._problems
            if isinstance(entry.contender, Baseline)
            or entry.contender.admits(self._executor.values(problem, entry.config))
        ]


def _at_edge(problem: Problem, entry: Entry, trial: Trial) -> CheckOutcome:
    trial.extra = {}
    place = problem.operation.name, problem.case.label, entry.contender.name
    return CheckOutcome(*place, trial, "edge")


def check_defaults(
    executor: Executor,
    problems: Sequence[Problem],
    implementations: Sequence[Implementation],
    journal: Journal,
) -> list[CheckOutcome]:
    """Run each implementation on each problem, in the configuration that is the default there."""

    def verify(problem: Problem, entry: Entry) -> Row:
        return executor.verify(problem, entry).to_row()

    runs = _defaults(problems, implementations, executor.device)
    for problem, entry in runs:
        executor.compile_ahead(problem, [entry])
    return [
        _at_edge(*run, Trial.from_row(journal.remember(str(number), partial(verify, *run))))
        for number, run in enumerate(runs)
    ]


def compile_only(executor: Executor, problem: Problem, entry: Entry, device: Device) -> Trial:
    """Plan and compile for a device that need not be here, and match the launches' arguments."""
    try:
        plan, compiling = _submit(executor, problem, entry, device)
        for launch in plan.launches:
            encode_numbers(compiling.result(), launch)
    except TrialError as fault:
        return fault.as_trial(entry.config)
    return Trial(entry.config, Status.OK)


def check_compilation(
    executor: Executor,
    problems: Sequence[Problem],
    targets: Sequence[tuple[Implementation, Device]],
) -> list[CheckOutcome]:
    """For each target: the first fault; else success if any case compiles; else why none did."""
    work = [_defaults(problems, [implementation], device) for implementation, device in targets]
    for (_, device), runs in zip(targets, work, strict=True):
        for problem, entry in runs:
            with suppress(TrialError):
                _submit(executor, problem, entry, device)
    outcomes = []
    nothing = Trial({}, Status.SKIPPED, "no configuration is allowed at the edge sizes")
    for (implementation, device), runs in zip(targets, work, strict=True):
        trials = [compile_only(executor, problem, entry, device) for problem, entry in runs]
        telling = max(trials, key=lambda each: (each.status in FAULTY, each.ok), default=nothing)
        place = problems[0].operation.name, device.arch, implementation.name
        outcomes.append(CheckOutcome(*place, telling, "compile"))
    return outcomes


def _defaults(
    problems: Sequence[Problem], implementations: Sequence[Implementation], device: Device
) -> list[tuple[Problem, Entry]]:
    return [
        (problem, Entry(each, config))
        for problem in problems
        for values in [{**problem.case.dimensions, "device": device}]
        for each in implementations
        if (config := default_config(each, values)) is not None
    ]


def _submit(
    executor: Executor, problem: Problem, entry: Entry, device: Device
) -> tuple[Plan, Future[Program]]:
    operation, values = problem.operation, {**problem.case.dimensions, "device": device}
    buffers = executor.layout(problem, operation.reference_config(entry.config)).buffers
    return executor.submit(operation, entry, values, buffers)
