"""What a sweep optimises, and which trials are best by it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from kernelsweep.core.records import Trial


@dataclass(frozen=True)
class Objective:
    column: str
    maximize: bool = False

    def value(self, trial: Trial) -> float | None:
        """None if the trial failed, or has no finite number in this column."""
        value = trial.extra.get(self.column, getattr(trial, self.column, None))
        if trial.ok and isinstance(value, Real) and math.isfinite(value):
            return float(value)
        return None

    def cost(self, trial: Trial) -> float:
        """Lower is better, and a trial without a value is worst."""
        value = self.value(trial)
        return math.inf if value is None else -value if self.maximize else value


TIME, ENERGY = Objective("time_us"), Objective("energy_mj")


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
