"""What a sweep shows: which parameters matter, how two interact, and whether winners travel."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from kernelsweep.analysis import noise
from kernelsweep.analysis.results import group, json_object
from kernelsweep.analysis.standings import Contest
from kernelsweep.records import Row

Setting = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Grid:
    """The best time for each pair of values, over the best of all; None where nothing ran."""

    parameters: tuple[str, str]
    rows: list[str]
    columns: list[str]
    slowdowns: list[list[float | None]]


@dataclass(frozen=True)
class Sweep:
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
        timed = sorted(filter(lambda row: row["time_us"], self.trials), key=lambda r: -r["time_us"])
        return {setting(row["config"]): row["time_us"] for row in timed}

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

    @cached_property
    def importance(self) -> dict[str, float]:
        """The share of the variance in log time that each parameter explains alone, largest first.

        This is omega squared, which takes off what chance would explain: otherwise a parameter
        with many values would look important in any small sample.
        """
        logs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for values, time in self.times.items():
            for name, value in values:
                logs[name][value].append(math.log(time))
        shares = {
            name: _explained(list(by_value.values()))
            for name, by_value in sorted(logs.items())
            if len(by_value) > 1
        }
        return dict(sorted(shares.items(), key=lambda item: -round(item[1], 9)))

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

    def cost_of(self, other: "Sweep") -> float | None:
        """The time here of another size's winner over that of this size's; None if not timed."""
        if not (self.result["time_us"] and other.result["time_us"]):
            return None
        own, foreign = (self.times.get(setting(each.result["config"])) for each in (self, other))
        return foreign / own if own and foreign else None

    def is_tie(self, cost: float) -> bool:
        foreign = self.result | {"time_us": self.result["time_us"] * cost}
        return noise.verdict(foreign, self.result) == "same"

    def status_of(self, other: "Sweep") -> str | None:
        """How another size's winner fared here; None if it was not tried."""
        wanted = setting(other.result["config"])
        return next((r["status"] for r in self.trials if setting(r["config"]) == wanted), None)


def find_sweeps(contests: Sequence[Contest], trials: Sequence[Row]) -> list[Sweep]:
    groups = group(trials, "source", "operation", "size", "implementation")
    return [
        Sweep(contest, row, groups[key])
        for contest in contests
        for row in contest.rows
        if row["kind"] != "baseline"
        and (key := (contest.source, contest.operation, contest.size, row["implementation"]))
        in groups
    ]


def setting(config: str | None) -> Setting:
    """A configuration in a form that compares equal whatever the order of its parameters."""
    return frozenset((name, str(value)) for name, value in json_object(config).items())


def _explained(groups: list[list[float]]) -> float:
    everything = [value for values in groups for value in values]
    total, within = _squares(everything), sum(map(_squares, groups))
    if total < 1e-18:
        return 0.0
    freedom = len(everything) - len(groups)
    chance = within / freedom if freedom else 0.0
    return max(0.0, (total - within - (len(groups) - 1) * chance) / (total + chance))


def _squares(values: list[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values)


def _natural(value: str) -> tuple[Any, ...]:
    try:
        return 0, float(value), value
    except ValueError:
        return 1, 0.0, value
