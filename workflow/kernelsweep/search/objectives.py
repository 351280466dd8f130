"""What a sweep optimises, what each trial must record for that, and which trials are best."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from kernelsweep.config.settings import choose
from kernelsweep.core.columns import ENERGY_COLUMNS, OWN_COLUMNS, RESOURCE_COLUMNS
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.records import Trial
from kernelsweep.declaration.metrics import Metric, needed_for
from kernelsweep.declaration.operation import Operation

HIGHER_IS_BETTER = ("gflop_per_j", "occupancy")
MEASURED = {"time_us", "spread", "error", *RESOURCE_COLUMNS, *ENERGY_COLUMNS} - {"energy_note"}


@dataclass(frozen=True)
class Objective:
    column: str
    maximize: bool = False

    def value(self, trial: Trial) -> float | None:
        """None if the trial failed, or has no finite number in this column."""
        value = trial.extra.get(self.column, getattr(trial, self.column, None))
        value = trial.config.get(self.column) if value is None else value
        if trial.ok and isinstance(value, Real) and math.isfinite(value):
            return float(value)
        return None

    def cost(self, trial: Trial) -> float:
        """Lower is better, and a trial without a value is worst."""
        value = self.value(trial)
        return math.inf if value is None else -value if self.maximize else value


TIME, ENERGY = Objective("time_us"), Objective("energy_mj")


@dataclass(frozen=True)
class Goal:
    objectives: tuple[Objective, ...]
    metrics: list[Metric]  # those that the objectives need; the others can wait for the tables
    observers: list[Any]

    @property
    def needs_energy(self) -> bool:
        named = {each.column for each in self.objectives}
        return any(
            column in named or any(metric.may_use(column) for metric in self.metrics)
            for column in ENERGY_COLUMNS
        )


def goal_for(operation: Operation, typed: Sequence[str]) -> Goal:
    objectives = tuple(dict.fromkeys(_objective(operation, name) for name in typed))
    needed = needed_for([each.column for each in objectives], list(operation.metrics.values()))
    return Goal(objectives, needed, operation.observers)


def check_metrics(operation: Operation, goal: Goal) -> None:
    """Only a run tells the names of an observer's values, so any name may be one."""
    sizes = operation.cases("full", "gpu") + operation.cases("full", "cpu")
    known = {name for case in sizes for name in case.dimensions}
    known |= {name for each in operation.implementations.values() for name in each.tune}
    for metric in operation.metrics.values():
        place = f"{operation.folder / 'operation.py'}: metric {metric.name}"
        if metric.name in known:
            raise InputError(f"{place} has the name of a dimension or a tuning parameter")
        for name in (name for name in metric.required if name not in known):
            if name not in OWN_COLUMNS and not operation.observers:
                raise InputError(f"{place}: {unknown_name('field', name, known | OWN_COLUMNS)}")
            if metric in goal.metrics and name in OWN_COLUMNS - MEASURED - {"flops", "bytes"}:
                raise InputError(f"{place} cannot be an objective: {name} is not known in a sweep")
        known.add(metric.name)


def _objective(operation: Operation, typed: str) -> Objective:
    named = {name: Objective(name, name in HIGHER_IS_BETTER) for name in sorted(MEASURED)}
    named |= {"time": TIME, "energy": ENERGY}
    named |= {
        name: Objective(name, each.higher_is_better) for name, each in operation.metrics.items()
    }
    try:
        return named[choose("objective", typed, named)]
    except InputError as error:
        if operation.observers:
            return Objective(typed)
        raise InputError(f"{operation.name}: {error}") from None


def objectives_text(objectives: Sequence[Objective]) -> str:
    """For the column `objective`."""
    return json.dumps({each.column: "max" if each.maximize else "min" for each in objectives})


def ranked(trials: Sequence[Trial], objectives: Sequence[Objective]) -> list[Trial]:
    """Best first, by the first objective. The others, and then time, break ties."""
    return sorted(trials, key=lambda trial: [each.cost(trial) for each in (*objectives, TIME)])


def pareto_front(trials: Sequence[Trial], objectives: Sequence[Objective]) -> list[Trial]:
    """The trials that no other matches in every objective and beats in one."""
    front: list[Trial] = []
    front_costs = np.empty((0, len(objectives)))
    for trial in ranked(trials, objectives):  # so whatever beats a trial comes before it
        costs = np.array([each.cost(trial) for each in objectives])
        beaten = ((front_costs <= costs).all(axis=1) & (front_costs < costs).any(axis=1)).any()
        if np.isfinite(costs).all() and not beaten:
            front.append(trial)
            front_costs = np.vstack([front_costs, costs])
    return front
