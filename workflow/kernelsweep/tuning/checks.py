"""Checks without timing: on the edge sizes and hard values, and compiling for absent devices."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from kernelsweep.backends.build import Build, Program, plan_and_build
from kernelsweep.backends.nvrtc import encode_numbers
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.shortcuts import fresh_seed
from kernelsweep.bench.task import Problem, source_for
from kernelsweep.core.device import Device
from kernelsweep.core.errors import (
    NOT_VERIFIED,
    OUT_OF_MEMORY,
    LaunchError,
    TimedOut,
    TrialError,
    Unavailable,
)
from kernelsweep.core.records import FAULTY, Row, Status, Trial, config_text
from kernelsweep.declaration.contenders import Baseline, Implementation
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.plan import Plan
from kernelsweep.declaration.space import default_config
from kernelsweep.tuning.hard_values import bases, blindness, check_hard_values
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.outcomes import CheckOutcome, trial_in

MOST_INTERPRETED_ROWS = 10_000  # a program for each takes milliseconds


class Checks:
    """Runs a configuration on the edge sizes that allow it, and on hard values: once, however
    often it is asked. `small` are further sizes from which hard values may be derived."""

    def __init__(
        self, executor: Executor, edges: Sequence[Problem], small: Sequence[Problem] = ()
    ) -> None:
        self._executor, self.edges, self._small = executor, list(edges), small
        self._known: dict[str, CheckOutcome] = {}
        self._blindness: dict[str, Trial | None] = {}
        self.fresh_seeds: dict[str, int] = defaultdict(fresh_seed)  # of each size's next final

    @classmethod
    def of(cls, executor: Executor, operation: Operation, seed: int) -> "Checks":
        edges, small = (
            [Problem(source_for(operation), case, seed, timed=False) for case in cases]
            for cases in (operation.edge_cases(), operation.small_cases())
        )
        return cls(executor, edges, small)

    def take_over(self, rows: Iterable[Row]) -> None:
        """What `check_defaults` has passed in this state of the code is not run again."""
        problems = {each.case.label: each for each in (*self.edges, *self._small)}
        for row in rows:
            if row["status"] == Status.OK and row["check"] in ("edge", "hard"):
                problem, trial = problems[row["size"]], trial_in(row)
                entry = Entry(
                    problem.operation.implementations[row["implementation"]], trial.config
                )
                self._known[_key(row["check"], problem, entry)] = _outcome(
                    row["check"], problem, entry, trial
                )

    def compile_ahead(self, entry: Entry) -> None:
        for problem in self._allowed(self.edges, entry):
            if _key("edge", problem, entry) not in self._known:
                self._executor.compile_ahead(problem, [entry])

    def run(self, entry: Entry, timed: Problem) -> Iterator[CheckOutcome]:
        """Each is run when it is asked for, so a caller may stop at the first fault."""
        yield from self.at_edges(entry)
        yield from self.on_hard_values(entry, [timed])

    def at_edges(self, entry: Entry) -> Iterator[CheckOutcome]:
        self.compile_ahead(entry)
        for problem in self._allowed(self.edges, entry):
            yield self._once("edge", problem, entry, self._executor.verify)

    def on_hard_values(self, entry: Entry, timed: Sequence[Problem]) -> Iterator[CheckOutcome]:
        """Nothing for a baseline, or where only given inputs have answers."""
        problems = self._allowed([*self.edges, *self._small, *timed], entry)
        if isinstance(entry.contender, Baseline) or not all(
            p.source.has_reference for p in problems
        ):
            return
        chosen = bases(self._executor, problems, entry)
        for problem in chosen:
            yield self._once("hard", problem, entry, partial(check_hard_values, self._executor))
        others = [problem for problem in problems if problem not in chosen]
        if timed and chosen:
            if (key := _key(timed[0].key, chosen[0], entry)) not in self._blindness:
                self._blindness[key] = blindness(self._executor, chosen + others, entry)
            if verdict := self._blindness[key]:
                yield _outcome("hard", chosen[0], entry, verdict)

    def calls_at(self, entry: Entry, timed: Problem) -> bool:
        """Whether `run` would call it with the dimensions of the timed size."""
        problems = self._allowed([*self.edges, *self._small, timed], entry)
        called = [*self.edges, *bases(self._executor, problems, entry)]
        return any(each.case.dimensions == timed.case.dimensions for each in called)

    def examine(self, entry: Entry, timed: Problem) -> Trial:
        """A trial, and then all that a winner goes through but for the edge sizes."""
        trial = self._executor.trial(timed, entry)
        if not trial.ok or isinstance(entry.contender, Baseline):
            return trial
        if fault := first_fault(self.on_hard_values(entry, [timed])):
            return fault
        stressed = self._executor.stress(timed, entry, fresh_seed())
        return trial if stressed.ok else stressed

    def lack_of_memory(self) -> Trial | None:
        """A check that was skipped for it, and so has shown nothing."""
        trials = (each.trial for each in self._known.values())
        skipped = (trial for trial in trials if trial.status == Status.SKIPPED)
        return next((trial for trial in skipped if OUT_OF_MEMORY in trial.message), None)

    def _once(
        self, check: str, problem: Problem, entry: Entry, run: Callable[[Problem, Entry], Trial]
    ) -> CheckOutcome:
        if (key := _key(check, problem, entry)) not in self._known:
            self._known[key] = _outcome(check, problem, entry, run(problem, entry))
        return self._known[key]

    def _allowed(self, problems: Sequence[Problem], entry: Entry) -> list[Problem]:
        values = self._executor.values
        return [each for each in problems if entry.contender.admits(values(each, entry.config))]


def first_fault(checks: Iterable[CheckOutcome]) -> Trial | None:
    """Or the verdict `not verified`, which keeps a configuration from winning just as well."""
    for check in checks:
        if check.trial.message.startswith(NOT_VERIFIED):
            return check.trial
        if check.trial.status in FAULTY:
            place = "the edge size " * (check.check == "edge") + check.size
            return replace(check.trial, message=f"at {place}: {check.trial.message}")
    return None


def _key(check: str, problem: Problem, entry: Entry) -> str:
    return f"{check} {problem.key} {entry.contender.name} {config_text(entry.config)}"


def _outcome(check: str, problem: Problem, entry: Entry, trial: Trial) -> CheckOutcome:
    trial.extra = {name: value for name, value in trial.extra.items() if name == "small_error"}
    place = problem.operation.name, problem.case.label, entry.contender.name
    return CheckOutcome(*place, trial, check)


def check_defaults(
    executor: Executor,
    edges: Sequence[Problem],
    small: Sequence[Problem],
    implementations: Sequence[Implementation],
    journal: Journal,
) -> list[CheckOutcome]:
    """Run each implementation on each edge size, in the configuration that is the default there.
    Where that passes, hard values follow, at the handiest of these sizes and the `small` ones."""

    def outcome(check: str, problem: Problem, entry: Entry) -> CheckOutcome:
        run = executor.verify if check == "edge" else partial(check_hard_values, executor)
        name = f"{check} {problem.case.label} {entry.contender.name}"
        row = journal.remember(name, lambda: run(problem, entry).to_row())
        return _outcome(check, problem, entry, Trial.from_row(row))

    runs = _defaults(edges, implementations, executor.device)
    for problem, entry in runs:
        executor.compile_ahead(problem, [entry])
    outcomes = [outcome("edge", *run) for run in runs]
    failed = {each.implementation for each in outcomes if each.trial.status in FAULTY}
    for implementation in (each for each in implementations if each.name not in failed):
        own = _defaults([*edges, *small], [implementation], executor.device)
        chosen = bases(executor, [problem for problem, _ in own], own[0][1]) if own else []
        outcomes += [outcome("hard", *run) for run in own if run[0] in chosen]
    return outcomes


def compile_ahead_for(executor: Executor, problem: Problem, entry: Entry, device: Device) -> None:
    if entry.contender.is_callable:
        return executor.compile_ahead(problem, [entry], device)
    with suppress(TrialError):  # `compile_only` reports it
        _submit(executor, problem, entry, device)


def compile_only(executor: Executor, problem: Problem, entry: Entry, device: Device) -> Trial:
    """Plan and compile for a device that need not be here, and match the launches' arguments."""
    try:
        if entry.contender.is_callable:
            executor.listings(problem, entry, device)
            return Trial(entry.config, Status.OK)
        plan, compiling = _submit(executor, problem, entry, device)
        for launch in plan.launches:
            encode_numbers(compiling.result(), launch)
    except TrialError as fault:
        return fault.as_trial(entry.config)
    return Trial(entry.config, Status.OK)


def interpret(executor: Executor, problem: Problem, entry: Entry) -> Trial:
    """Check a callable whose Triton kernels compile, with Triton's interpreter for a GPU."""
    try:
        layout = executor.layout(problem, problem.operation.reference_config(entry.config))
        rows = max(math.prod(each.shape[:-1]) for each in layout.buffers)
        if rows > MOST_INTERPRETED_ROWS:
            raise Unavailable(f"Triton's interpreter would take too long over {rows:,} rows")
        checked = executor.interpreter.call(Session.check_once, problem, entry)
    except (TimedOut, LaunchError) as lack:  # it has compiled, so these are the interpreter's
        return Trial(entry.config, Status.SKIPPED, f"Triton's interpreter cannot run it: {lack}")
    except TrialError as fault:
        fault.amend("in Triton's interpreter: " * (fault.status in FAULTY))
        return executor.failed(problem, entry, fault)
    return executor.accept(problem, entry, checked)


def check_compilation(
    executor: Executor,
    problems: Sequence[Problem],
    targets: Sequence[tuple[Implementation, Device]],
) -> list[CheckOutcome]:
    """For each target: the first fault; else success if any case compiles; else why none did.
    Triton kernels that compile are interpreted too."""
    work = [_defaults(problems, [implementation], device) for implementation, device in targets]
    callables = [n for n, (implementation, _) in enumerate(targets) if implementation.is_callable]

    def begin(numbers: Iterable[int]) -> None:
        for number in numbers:
            for problem, entry in work[number]:
                compile_ahead_for(executor, problem, entry, targets[number][1])

    @cache
    def trials(number: int) -> list[Trial]:
        return [compile_only(executor, *run, targets[number][1]) for run in work[number]]

    begin(callables)
    compiled = {
        targets[n][0].name: [run for run, trial in zip(work[n], trials(n), strict=True) if trial.ok]
        for n in callables
    }
    # The interpreter takes one core, so the CUDA compiles on the others meanwhile.
    begin(n for n in range(len(targets)) if n not in callables)
    runs = [run for own in compiled.values() for run in own]
    interpreted = [_outcome("interpret", *run, interpret(executor, *run)) for run in runs]
    outcomes, nothing = (
        [],
        Trial({}, Status.SKIPPED, "no configuration is allowed at the edge sizes"),
    )
    for number, (implementation, device) in enumerate(targets):
        telling = max(trials(number), key=lambda t: (t.status in FAULTY, t.ok), default=nothing)
        place = problems[0].operation.name, device.arch, implementation.name
        outcomes.append(CheckOutcome(*place, telling, "compile"))
    return outcomes + interpreted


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


def build_without_device(
    executor: Executor, problem: Problem, entry: Entry, device: Device
) -> tuple[Plan, Build]:
    assert isinstance(entry.contender, Implementation)
    operation, values = problem.operation, {**problem.case.dimensions, "device": device}
    buffers = executor.layout(problem, operation.reference_config(entry.config)).buffers
    return plan_and_build(operation, entry.contender, entry.config, values, buffers)


def _submit(
    executor: Executor, problem: Problem, entry: Entry, device: Device
) -> tuple[Plan, Future[Program]]:
    plan, build = build_without_device(executor, problem, entry, device)
    return plan, executor.pool.submit(build)
