"""What a sweep shows: which parameters matter, how two interact, and whether winners travel."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from kernelsweep.core.records import Row
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.results import group_by, json_object
from kernelsweep.results.analysis.standings import Contest

Setting = frozenset[tuple[str, str]]

FEWEST_FOR_IMPORTANCE = 5  # timed configurations; with fewer, any parameter explains them


@dataclass(frozen=True)
class Grid:
    """The best time for each pair of values, over the best of all; None where nothing ran."""

    parameters: tuple[str, str]
    rows: list[str]
    columns: list[str]
    slowdowns: list[list[float | None]]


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

    @cached_property
    def importance(self) -> dict[str, float]:
        """The share of the variance in log time that each parameter explains, largest first.

        The strongest parameter's effect is taken out before the next is judged: in a sample, or a
        restricted space, a weak parameter would otherwise borrow from it or drown in it.
        """
        configs = [dict(values) for values in self.times]
        levels = {
            name: np.unique([config.get(name, "") for config in configs], return_inverse=True)[1]
            for name in sorted({name for config in configs for name in config})
        }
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

    def strongest_pair(self) -> Grid | None:
        if len(self.importance) < 2:
            return None
        first, second, *_ = self.importance
        best: dict[tuple[str, str], float] = {}
        for values, time in self.times.items():
            named = dict(values)
            cell = named.get(first, ""), named.get(second, "")
            best[cell] = min(time, best.get(cell, math.inf))
        rows, columns = (sorted(set(axis), key=_natural) for axis in zip(*best, strict=True))
        shortest = min(best.values())
        slowdowns = {cell: time / shortest for cell, time in best.items()}
        cells = [[slowdowns.get((row, column)) for column in columns] for row in rows]
        return Grid((first, second), rows, columns, cells)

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
    try:
        return 0, float(value), value
    except ValueError:
        return 1, 0.0, value
