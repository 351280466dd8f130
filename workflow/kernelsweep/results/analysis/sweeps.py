"""What a sweep shows: which parameters matter, how two interact, whether winners travel, and how
quickly each search strategy nears its optimum."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from kernelsweep.core.records import Row, finite_number
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.results import group_by, json_object
from kernelsweep.results.analysis.standings import Contest

Setting = frozenset[tuple[str, str]]

FEWEST_FOR_IMPORTANCE = 5  # timed configurations; with fewer, any parameter explains them
MOST_STEPS = 60
BAND = (0.1, 0.9)

_SWEEP_COLUMNS = ["operation", "implementation", "size", "device", "origin"]


@dataclass(frozen=True)
class Grid:
    """The best time for each pair of values, over the best of all; NaN where nothing ran."""

    parameters: tuple[str, str]
    rows: list[str]
    columns: list[str]
    slowdowns: list[list[float]]


@dataclass(frozen=True)
class SweepResults:
    """The trials of one implementation at one size, beside its published row."""

    contest: Contest
    result: Row
    trials: list[Row]

    @property
    def implementation(self) -> str:
        return self.result["implementation"]

    @cached_property
    def times(self) -> dict[Setting, float]:
        """Each configuration's shortest time."""
        return {setting(row["config"]): row["time_us"] for row in reversed(self.quickest)}

    @cached_property
    def _configs(self) -> pd.DataFrame:
        return pd.DataFrame(map(dict, self.times)).fillna("")

    @property
    def tried(self) -> int:
        return len({row["config"] for row in self.trials})

    @property
    def statuses(self) -> Counter[str]:
        return Counter(row["status"] for row in self.trials)

    @property
    def span(self) -> float | None:
        """The slowest time over the fastest."""
        return max(self.times.values()) / min(self.times.values()) if self.times else None

    @property
    def objectives(self) -> dict[str, str]:
        return objectives_of(self.result)

    @cached_property
    def front(self) -> list[Row]:
        """The trials that no other beats in every objective, best first in the leading one."""
        column, sense = next(iter(self.objectives.items()))
        best = [row for row in self.trials if row["pareto"] and row.get(column) is not None]
        return sorted(best, key=lambda row: row[column], reverse=sense == "max")

    @property
    def quickest(self) -> list[Row]:
        return sorted((row for row in self.trials if row["time_us"]), key=lambda r: r["time_us"])

    def leaders(self, count: int) -> list[Row]:
        """The quickest, and the winner wherever it stood."""
        winner = setting(self.result["config"])
        return [
            r for at, r in enumerate(self.quickest) if at < count or setting(r["config"]) == winner
        ]

    @cached_property
    def importance(self) -> dict[str, float]:
        """The share of the variance in log time that each parameter explains, largest first.

        The strongest parameter's effect is taken out before the next is judged: in a sample, or a
        restricted space, a weak parameter would otherwise borrow from it or drown in it.
        """
        configs = self._configs
        levels = {name: configs[name].factorize(sort=True)[0] for name in sorted(configs.columns)}
        levels = {name: codes for name, codes in levels.items() if codes.any()}
        if not levels or len(configs) < FEWEST_FOR_IMPORTANCE:
            return {}
        rest = np.log(list(self.times.values()))
        rest -= rest.mean()
        total, shares = rest @ rest + 1e-18, {}
        while levels:
            fits = {name: _fit(codes, rest) for name, codes in levels.items()}
            strongest = max(fits, key=lambda name: fits[name][0])
            explained, rest = fits[strongest]
            shares[strongest] = max(0.0, float(explained / total))
            del levels[strongest]
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def strongest_pair(self) -> Grid:
        """For a sweep that has the importance of two parameters or more."""
        first, second, *_ = self.importance
        times = list(self.times.values())
        best = pd.crosstab(self._configs[first], self._configs[second], times, aggfunc="min")
        rows, columns = (sorted(axis, key=_natural) for axis in best.axes)
        slowdowns = best.loc[rows, columns].to_numpy() / min(times)
        return Grid((first, second), rows, columns, slowdowns.tolist())

    def cost_of(self, other: "SweepResults") -> float | None:
        """The time here of another size's winner over that of this size's; None if not timed."""
        if not (self.result["time_us"] and other.result["time_us"]):
            return None
        own, foreign = (self.times.get(setting(each.result["config"])) for each in (self, other))
        return foreign / own if own and foreign else None

    def is_tie(self, cost: float) -> bool:
        foreign = self.result | {"time_us": self.result["time_us"] * cost}
        return noise.verdict(foreign, self.result) == "same"

    def status_of(self, other: "SweepResults") -> str | None:
        """How another size's winner fared here; None if it was not tried."""
        wanted = setting(other.result["config"])
        return next((r["status"] for r in self.trials if setting(r["config"]) == wanted), None)


def find_sweeps(contests: Sequence[Contest], trials: Sequence[Row]) -> list[SweepResults]:
    sweep = itemgetter("source", "operation", "size", "implementation")
    groups = group_by(trials, sweep)
    return [
        SweepResults(contest, row, groups[sweep(row)])
        for contest in contests
        for row in contest.rows
        if row["kind"] != "baseline" and sweep(row) in groups
    ]


def objectives_of(row: Row) -> dict[str, str]:
    """Each column that was optimised, with "min" or "max". The first picks the winner."""
    return json_object(row["objective"]) or {"time_us": "min"}


def setting(config: str | None) -> Setting:
    """A configuration in a form that compares equal whatever the order of its parameters."""
    return frozenset((name, str(value)) for name, value in json_object(config).items())


def _fit(codes: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of squares that the groups' means explain beyond chance, and what they leave."""
    counts = np.bincount(codes)
    rest = values - (np.bincount(codes, values) / counts)[codes]
    chance = (len(counts) - 1) * (rest @ rest) / max(1, len(values) - len(counts))
    return float(values @ values - rest @ rest - chance), rest


def _natural(value: str) -> tuple[Any, ...]:
    number = finite_number(value)
    return number is None, number, value


@dataclass(frozen=True)
class Curve:
    """The best found so far as a fraction of the optimum, over the seeds."""

    strategy: str
    seeds: int
    steps: list[int]
    mean: list[float]
    low: list[float]
    high: list[float]
    final: float  # the mean at the last step
    worst: float  # at the last step


@dataclass(frozen=True)
class Race:
    """All strategies on one sweep."""

    names: list[str]  # of the sweep's operation, implementation, size, device and origin
    budget: int
    curves: list[Curve]


def find_races(table: pd.DataFrame) -> list[Race]:
    """The longest first. The table can have millions of rows, so it stays in pandas."""
    races = []
    for names, rows in table.groupby(_SWEEP_COLUMNS, dropna=False):
        last = int(rows["evaluations"].max())
        steps = np.unique(np.linspace(1, last, MOST_STEPS).round().astype(int))
        curves = [_curve(str(name), own, steps) for name, own in rows.groupby("strategy")]
        races.append(Race(list(map(str, names)), last, curves))
    return sorted(races, key=lambda race: -race.budget)


def _curve(strategy: str, rows: pd.DataFrame, steps: np.ndarray) -> Curve:
    # A search that stopped early keeps its best; one that has found nothing yet stands at zero.
    by_seed = rows.groupby(["evaluations", "seed"])["fraction_of_optimum"].max().unstack()
    best = by_seed.ffill().reindex(steps, method="ffill").fillna(0.0).to_numpy(float)
    low, high = np.quantile(best, BAND, axis=1).tolist()
    mean, worst = best.mean(axis=1).tolist(), float(best[-1].min())
    return Curve(strategy, best.shape[1], steps.tolist(), mean, low, high, mean[-1], worst)
