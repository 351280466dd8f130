"""Sweep one implementation at each size. Every trial is verified, and journalled as it ends."""

import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

from kernelsweep.errors import TrialError
from kernelsweep.evaluation.executor import Entry, Executor
from kernelsweep.evaluation.task import Problem
from kernelsweep.jobs import OperationJobs
from kernelsweep.journal import Journal
from kernelsweep.objectives import TIME
from kernelsweep.operation import Case, Implementation
from kernelsweep.progress import Progress
from kernelsweep.records import Config, Row, Status, Trial, config_text
from kernelsweep.search.auto import Experience
from kernelsweep.search.choice import search_for
from kernelsweep.search.head_start import published_winners, size_distance
from kernelsweep.search.ledger import Space
from kernelsweep.search.strategies import Search, search
from kernelsweep.space import configurations
from kernelsweep.stages.assessment import Assessment
from kernelsweep.stages.job import executor_for, journal_for, row_of, timed_problems, write_rows

COMPILE_STRIDE = 128  # configurations; two strides bound the plans and binaries in flight

Finished = list[tuple[Case, list[Trial]]]


def tune(jobs: OperationJobs, name: str) -> None:
    output, implementation = jobs.tune(name), jobs.operation.implementations[name]
    how, problems = _search(jobs), timed_problems(jobs)
    finished: Finished = []
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target) as executor:
            assessment = Assessment(jobs.goal, executor)
            spaces = [
                Space(implementation.tune, list(configurations(implementation, values)))
                for values in (executor.values(problem, {}) for problem in problems)
            ]
            total = sum(min(len(s), how.most_configs(len(s)) or len(s)) for s in spaces)
            progress = Progress(f"{jobs.operation.name} {name}", total)
            for problem, space in zip(problems, spaces, strict=True):
                sweep = Sweep(executor, assessment, problem, implementation, journal, progress)
                experience = _experience(jobs, implementation, problem.case, finished)
                finished.append((problem.case, sweep.run(space, how, experience)))
            progress.finish()
        trials = [
            row_of(jobs, case.label, name, trial) | {"order": order}
            for case, own in finished
            for order, trial in enumerate(own)
        ]
        sizes: list[Row] = [
            {"size": problem.case.label, "space_size": len(space)}
            for problem, space in zip(problems, spaces, strict=True)
        ]
        write_rows(output, {"trials": trials, "spaces": sizes})


class _FirstBatch(Exception):
    pass


def first_batch(jobs: OperationJobs, implementation: Implementation, space: Space) -> list[Config]:
    """What the sweep of the first size, whose space this is, begins with. Needs no device."""

    def stop(configs: Sequence[Config]) -> NoReturn:
        raise _FirstBatch(configs[: 2 * COMPILE_STRIDE])

    case = jobs.run.cases(jobs.target, jobs.operation)[0]
    experience = _experience(jobs, implementation, case, [])
    try:
        if space.configs:
            search(space, stop, _search(jobs), space.configs[:1], experience=experience)
    except _FirstBatch as batch:
        return list(batch.args[0])
    return []


def _search(jobs: OperationJobs) -> Search:
    return search_for(jobs.run.settings.for_operation(jobs.operation.name), jobs.goal.objectives)


def _experience(
    jobs: OperationJobs, implementation: Implementation, case: Case, finished: Finished
) -> Experience:
    place = jobs.operation.name, implementation.name, jobs.target.label
    nearest = sorted(finished, key=lambda done: size_distance(done[0].dimensions, case.dimensions))
    return Experience(published_winners(*place, case.dimensions), [own for _, own in nearest])


class Sweep:
    """The trials of one implementation at one size.

    Its clock moves only when a trial ends, and is journalled with the trial. So a resumed sweep
    sees the very results and times that it saw before, and makes the same choices.
    """

    def __init__(
        self,
        executor: Executor,
        assessment: Assessment,
        problem: Problem,
        implementation: Implementation,
        journal: Journal,
        progress: Progress,
    ) -> None:
        self._executor, self._problem, self._implementation = executor, problem, implementation
        self._assessment, self._journal, self._progress = assessment, journal, progress
        self._best_us: float | None = None
        self._submitted: set[str] = set()
        self._stride = COMPILE_STRIDE
        self._seconds, self._last_ended = 0.0, 0.0

    def run(self, space: Space, how: Search, experience: Experience) -> list[Trial]:
        if obstacle := self._obstacle(space):
            return [obstacle]
        if how.most_seconds():  # what is compiled ahead may never be tried
            self._stride = self._executor.pool.cores
        self._last_ended, default = time.monotonic(), space.configs[:1]
        return search(
            space, self._evaluate, how, default, self._speculate, experience, lambda: self._seconds
        )

    def _obstacle(self, space: Space) -> Trial | None:
        """What would stop every configuration alike becomes one trial."""
        if not space.configs:
            reason = "the space is empty: `tune` and `where` allow no configuration at this size"
            return Trial({}, Status.SKIPPED, reason)
        try:
            self._implementation.require_device(self._executor.device)
            reference_config = self._problem.operation.reference_config(space.configs[0])
            self._executor.layout(self._problem, reference_config)
        except TrialError as fault:
            return fault.as_trial({})
        return None

    def _evaluate(self, configs: Sequence[Config]) -> Iterator[Trial]:
        for position, config in enumerate(configs):
            if position % self._stride == 0:
                for coming in configs[position : position + 2 * self._stride]:
                    self._compile_ahead(coming)
            yield self._trial(config)

    def _speculate(self, guesses: Sequence[Config]) -> None:
        """Only idle threads take guesses: one that had to queue would delay what is certain."""
        pool = self._executor.pool
        for config in guesses:
            if len(pool.unfinished()) >= pool.cores:
                break
            self._compile_ahead(config)

    def _compile_ahead(self, config: Config) -> None:
        key = self._key(config)
        if key not in self._submitted and self._journal.get(key) is None:
            self._submitted.add(key)
            self._executor.compile_ahead(self._problem, [Entry(self._implementation, config)])

    def _trial(self, config: Config) -> Trial:
        key = self._key(config)
        resumed = self._journal.get(key) is not None
        row, seconds = self._journal.remember(key, lambda: self._measure(config))
        trial = Trial.from_row(row)
        self._seconds, self._last_ended = self._seconds + seconds, time.monotonic()
        if trial.time_us and self._assessment.goal.objectives == (TIME,):
            self._best_us = min(trial.time_us, self._best_us or trial.time_us)
        self._progress.advance(resumed=resumed)
        return trial

    def _measure(self, config: Config) -> tuple[Row, float]:
        entry = Entry(self._implementation, config)
        trial = self._executor.trial(self._problem, entry, self._best_us)
        row = self._assessment.complete(self._problem, entry, trial).to_row()
        return row, time.monotonic() - self._last_ended

    def _key(self, config: Config) -> str:
        return f"{self._problem.case.label} {config_text(config)}"
