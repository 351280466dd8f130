"""Sweep one implementation at one size. Every trial is verified, and journalled as it ends."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

from kernelsweep.bench.executor import Entry
from kernelsweep.bench.task import Candidate, Problem
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import Config, Row, Status, Trial, config_text
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.space import configurations
from kernelsweep.search.auto import Experience
from kernelsweep.search.ledger import Search, Space
from kernelsweep.search.objectives import TIME
from kernelsweep.search.strategies import search
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.outcomes import SweepOutcome, trial_in

COMPILE_STRIDE = 128  # configurations; two strides bound the plans and binaries in flight
EMPTY_SPACE = "the space is empty: `tune` and `where` allow no configuration at this size"

OnTrial = Callable[[bool, float | None], object]  # whether it was resumed, and the best time so far


@dataclass(frozen=True)
class Swept:
    """The trials of one implementation at one size, in the order of trying: the default first."""

    trials: list[Trial]
    space_size: int

    @classmethod
    def from_rows(cls, rows: Iterable[Row], space_size: int) -> "Swept":
        """`rows` are those of `outcomes`, in their order."""
        return cls([trial_in(row) for row in rows], space_size)

    def outcomes(self, operation: str, size: str, implementation: str) -> list[SweepOutcome]:
        return [
            SweepOutcome(operation, size, implementation, trial, order)
            for order, trial in enumerate(self.trials)
        ]


class _FirstBatch(Exception):
    pass


def first_batch(space: Space, how: Search, experience: Experience) -> list[Config]:
    """What a sweep begins with. Needs no device."""

    def stop(configs: Sequence[Config]) -> NoReturn:
        raise _FirstBatch(configs[: 2 * COMPILE_STRIDE])

    try:
        search(space, stop, how, space.configs[:1], experience=experience)
    except _FirstBatch as batch:
        return list(batch.args[0])
    return []


class Sweeper:
    """The trials of one implementation at one size.

    Its clock moves only when a trial ends, and is journalled with the trial. So a resumed sweep
    sees the very results and times that it saw before, and makes the same choices.
    """

    def __init__(
        self,
        assessment: Assessment,
        problem: Problem,
        implementation: Implementation,
        journal: Journal,
    ) -> None:
        self.assessment, self.executor = assessment, assessment.executor
        self.problem, self.implementation = problem, implementation
        self.journal = journal
        self._on_trial: OnTrial | None = None
        self.best_us: float | None = None
        self._submitted: set[str] = set()
        self._timed: dict[str, list[tuple[Candidate, Trial]]] = defaultdict(list)  # by binary
        self._stride = COMPILE_STRIDE
        self._seconds, self._last_ended = 0.0, 0.0

    @cached_property
    def space(self) -> Space:
        values = self.executor.values(self.problem, {})
        return Space(self.implementation.tune, list(configurations(self.implementation, values)))

    def most_trials(self, how: Search) -> int:
        size = len(self.space)
        return min(size, how.most_configs(size) or size)

    def run(
        self, how: Search, experience: Experience | None = None, on_trial: OnTrial | None = None
    ) -> Swept:
        space, self._on_trial = self.space, on_trial
        if obstacle := self._obstacle(space):
            return Swept([obstacle], len(space))
        self._last_ended, first = time.monotonic(), space.configs[:1]
        trials = self.search(how, first=first, experience=experience, clock=lambda: self._seconds)
        return Swept(trials, len(space))

    def search(self, how: Search, **options: Any) -> list[Trial]:
        if how.most_seconds():  # what is compiled ahead may never be tried
            self._stride = self.executor.pool.cores
        return search(self.space, self._evaluate, how, compile_ahead=self._speculate, **options)

    def needs_compiling(self, config: Config) -> bool:
        return self.journal.get(self._key(config)) is None

    def _obstacle(self, space: Space) -> Trial | None:
        """What would stop every configuration alike becomes one trial."""
        if not space.configs:
            return Trial({}, Status.SKIPPED, EMPTY_SPACE)
        try:
            self.implementation.require_device(self.executor.device)
            reference_config = self.problem.operation.reference_config(space.configs[0])
            self.executor.layout(self.problem, reference_config)
        except TrialError as fault:
            return fault.as_trial({})
        return None

    def _evaluate(self, configs: Sequence[Config]) -> Iterator[Trial]:
        for position, config in enumerate(configs):
            if position % self._stride == 0:
                self._compile_ahead(configs[position : position + 2 * self._stride])
            yield self.trial(config)

    def _speculate(self, guesses: Sequence[Config]) -> None:
        """Only idle threads take guesses: one that had to queue would delay what is certain."""
        pool = self.executor.pool
        for config in guesses:
            if len(pool.unfinished()) >= pool.cores:
                break
            self._compile_ahead([config])

    def _compile_ahead(self, configs: Sequence[Config]) -> None:
        due = [c for c in configs if repr(c) not in self._submitted and self.needs_compiling(c)]
        self._submitted.update(map(repr, due))
        self.executor.compile_ahead(self.problem, [Entry(self.implementation, c) for c in due])

    def trial(self, config: Config) -> Trial:
        key = self._key(config)
        resumed = self.journal.get(key) is not None
        row, seconds = self.journal.remember(key, lambda: self._measure(config))
        trial = Trial.from_row(row)
        self._seconds, self._last_ended = self._seconds + seconds, time.monotonic()
        if trial.time_us and self.assessment.goal.objectives == (TIME,):
            self.best_us = min(trial.time_us, self.best_us or trial.time_us)
        if self._on_trial:
            self._on_trial(resumed, self.best_us)
        return trial

    def _measure(self, config: Config) -> tuple[Row, float]:
        entry = Entry(self.implementation, config)
        row = self.assessment.complete(self.problem, entry, self._timed_once(entry)).to_row()
        return row, time.monotonic() - self._last_ended

    def _timed_once(self, entry: Entry) -> Trial:
        """A configuration with the binary and plan of an earlier one shares its time."""
        try:
            built = self.executor.candidate(self.problem, entry)
        except TrialError as fault:
            return self.executor.failed(self.problem, entry, fault)
        if not built.program:
            return self.executor.trial(self.problem, entry, self.best_us)
        alike, work = self._timed[built.program.code], replace(built, program=None)
        if twin := next((trial for earlier, trial in alike if earlier == work), None):
            same_as = {"same_as": config_text(twin.config)}
            return replace(twin, config=entry.config, extra=twin.extra | same_as)
        trial = self.executor.trial(self.problem, replace(entry, built=built), self.best_us)
        alike += [(work, trial)] * trial.ok
        return trial

    def _key(self, config: Config) -> str:
        return f"{self.problem.case.label} {self.implementation.name} {config_text(config)}"
