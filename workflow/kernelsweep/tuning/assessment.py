"""Add to a trial what its observers see, and whatever else the objectives need."""

from dataclasses import replace

from kernelsweep.bench.energy import EnergyMeter
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.observing import ITERATIONS, Observers
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import InputError, MachineError, TrialError, unknown_name
from kernelsweep.core.records import Row, Trial
from kernelsweep.declaration.contenders import Baseline
from kernelsweep.declaration.metrics import RESERVED_NAMES, apply_metrics, as_cell
from kernelsweep.search.objectives import MEASURED, Goal


class Assessment:
    def __init__(self, goal: Goal, executor: Executor, iterations: int = ITERATIONS) -> None:
        self.goal, self.executor = goal, executor
        self.observers = Observers(goal.observers, executor, iterations)
        self._meter = EnergyMeter(executor) if goal.needs_energy else None
        if self._meter and self._meter.obstacle:
            raise MachineError(f"the objective needs energy, but {self._meter.obstacle}")

    def complete(self, problem: Problem, entry: Entry, trial: Trial) -> Trial:
        watched = self.observers.observe(problem, entry, trial)
        if not watched.ok:
            return watched
        extra = trial.extra | _observed(watched.extra, trial.extra)
        try:
            extra |= self._meter.measure(problem, entry) if self._meter else {}
        except TrialError as fault:
            return fault.as_trial(entry.config)
        if self.goal.metrics:
            extra |= self._metrics(problem, replace(trial, extra=extra))
        if not isinstance(entry.contender, Baseline):
            self._require_objectives(extra)
        return replace(trial, extra=extra)

    def _metrics(self, problem: Problem, trial: Trial) -> Row:
        layout = self.executor.layout(problem, problem.operation.reference_config(trial.config))
        work = {"flops": layout.flops, "bytes": layout.bytes}
        fields = {**trial.to_row(), **work, **problem.case.dimensions, **trial.config}
        return apply_metrics(self.goal.metrics, fields)

    def _require_objectives(self, extra: Row) -> None:
        """The name of an observer's value could not be checked before."""
        known = {*MEASURED, *(metric.name for metric in self.goal.metrics), *extra}
        for objective in self.goal.objectives:
            if objective.column not in known and "metric_note" not in extra:
                raise InputError(unknown_name("objective", objective.column, known))


def _observed(after: Row, before: Row) -> Row:
    """An observer's value never takes the place of a column of ours."""
    taken = RESERVED_NAMES - {"metric_note"}
    return {
        f"observed_{name}" if name in taken else str(name): as_cell(value)
        for name, value in after.items()
        if name not in before or before[name] is not value
    }
