"""Sweep one implementation at each size. Every trial is verified, and journalled as it ends."""

from collections.abc import Iterator, Sequence

from kernelsweep.errors import TrialError
from kernelsweep.evaluation.executor import Entry, Executor
from kernelsweep.evaluation.task import Problem
from kernelsweep.jobs import OperationJobs
from kernelsweep.journal import Journal
from kernelsweep.operation import Implementation
from kernelsweep.progress import Progress
from kernelsweep.records import Config, Row, Status, Trial, config_text
from kernelsweep.search.strategies import Space, search
from kernelsweep.space import configurations
from kernelsweep.stages.job import executor_for, journal_for, row_of, timed_problems, write_rows

COMPILE_AHEAD = 256  # configurations; bounds the plans and binaries in flight


def tune(jobs: OperationJobs, name: str) -> None:
    output, implementation = jobs.tune(name), jobs.operation.implementations[name]
    settings, problems = jobs.run.settings.for_operation(jobs.operation.name), timed_problems(jobs)
    rows: dict[str, list[Row]] = {"trials": [], "spaces": []}
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target) as executor:
            spaces = [
                Space(
                    implementation.tune,
                    list(configurations(implementation, executor.values(p, {}))),
                )
                for p in problems
            ]
            total = sum(min(len(space.configs), settings.sweep_budget) for space in spaces)
            progress = Progress(f"{jobs.operation.name} {name}", total)
            for problem, space in zip(problems, spaces, strict=True):
                sweep = Sweep(executor, problem, implementation, journal, progress)
                if sweep.can_start(space):
                    search(
                        space,
                        sweep.evaluate,
                        settings.strategy,
                        settings.sweep_budget,
                        settings.seed,
                    )
                label = problem.case.label
                rows["spaces"].append({"size": label, "space_size": len(space.configs)})
                rows["trials"] += [
                    row_of(jobs, label, name, trial) | {"order": order}
                    for order, trial in enumerate(sweep.trials)
                ]
            progress.finish()
        write_rows(output, rows)


class Sweep:
    """The trials of one implementation at one size."""

    def __init__(
        self,
        executor: Executor,
        problem: Problem,
        implementation: Implementation,
        journal: Journal,
        progress: Progress,
    ) -> None:
        self._executor, self._problem, self._implementation = executor, problem, implementation
        self._journal, self._progress = journal, progress
        self._best_us: float | None = None
        self.trials: list[Trial] = []

    def can_start(self, space: Space) -> bool:
        """What would stop every configuration alike becomes one trial."""
        if not space.configs:
            reason = "the space is empty: `tune` and `where` allow no configuration at this size"
            self.trials.append(Trial({}, Status.SKIPPED, reason))
            return False
        try:
            self._implementation.require_device(self._executor.device)
            reference_config = self._problem.operation.reference_config(space.configs[0])
            self._executor.layout(self._problem, reference_config)
        except TrialError as fault:
            self.trials.append(fault.as_trial({}))
        return not self.trials

    def compile_ahead(self, configs: Sequence[Config]) -> None:
        fresh = [config for config in configs if self._journal.get(self._key(config)) is None]
        entries = [Entry(self._implementation, config) for config in fresh]
        self._executor.compile_ahead(self._problem, entries)

    def evaluate(self, configs: Sequence[Config]) -> Iterator[Trial]:
        self.compile_ahead(configs[:COMPILE_AHEAD])
        for position, config in enumerate(configs):
            yield self._trial(config)
            self.compile_ahead(configs[position + COMPILE_AHEAD : position + COMPILE_AHEAD + 1])

    def _trial(self, config: Config) -> Trial:
        journalled = self._journal.get(self._key(config))
        if journalled:
            trial = Trial.from_row(journalled)
        else:
            entry = Entry(self._implementation, config)
            trial = self._executor.trial(self._problem, entry, self._best_us)
            self._journal.put(self._key(config), trial.to_row())
        if trial.time_us:
            self._best_us = min(trial.time_us, self._best_us or trial.time_us)
        self.trials.append(trial)
        self._progress.advance(resumed=bool(journalled))
        return trial

    def _key(self, config: Config) -> str:
        return f"{self._problem.case.label} {config_text(config)}"
