"""How quickly each search strategy nears the optimum of a recorded sweep."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MOST_STEPS = 60
BAND = (0.1, 0.9)

_SWEEP_COLUMNS = ["operation", "implementation", "size", "device", "origin"]


@dataclass(frozen=True)
class Curve:
    """The best found so far as a fraction of the optimum, over the seeds."""

    strategy: str
    seeds: int
    steps: list[int]
    mean: list[float]
    low: list[float]
    high: list[float]
    worst: float  # at the last step

    @property
    def final(self) -> float:
        return self.mean[-1]


@dataclass(frozen=True)
class Race:
    """All strategies on one sweep."""

    names: list[str]  # of the sweep's operation, implementation, size, device and origin
    curves: list[Curve]

    @property
    def budget(self) -> int:
        return self.curves[0].steps[-1]


def find_races(table: pd.DataFrame) -> list[Race]:
    """The longest first. The table can have millions of rows, so it stays in pandas."""
    races = []
    for names, rows in table.groupby(_SWEEP_COLUMNS, dropna=False):
        last = int(rows["evaluations"].max())
        steps = np.unique(np.linspace(1, last, MOST_STEPS).round().astype(int))
        curves = [_curve(str(name), own, steps) for name, own in rows.groupby("strategy")]
        races.append(Race(list(map(str, names)), curves))
    return sorted(races, key=lambda race: -race.budget)


def _curve(strategy: str, rows: pd.DataFrame, steps: np.ndarray) -> Curve:
    # A search that stopped early keeps its best; one that has found nothing yet stands at zero.
    by_seed = rows.groupby(["evaluations", "seed"])["fraction_of_optimum"].max().unstack()
    best = by_seed.ffill().reindex(steps, method="ffill").fillna(0.0).to_numpy(float)
    low, high = np.quantile(best, BAND, axis=1).tolist()
    mean, worst = best.mean(axis=1).tolist(), float(best[-1].min())
    return Curve(strategy, best.shape[1], steps.tolist(), mean, low, high, worst)
