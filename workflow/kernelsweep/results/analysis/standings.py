"""Who is fastest at each size, against what, and how near the hardware's limit."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter
from statistics import geometric_mean
from typing import Literal

from kernelsweep.core.records import Row, finite_number, speedup_over
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.correctness import is_unverified
from kernelsweep.results.analysis.results import Results, group, group_by, is_positive, json_object

Work = Literal["flops", "bytes", "calls"]

_SPEEDUP = attrgetter("speedup")


@dataclass(frozen=True)
class Contest:
    """The implementations and baselines of one operation, at one size on one device."""

    source: str
    operation: str
    size: str
    rows: list[Row]

    @cached_property
    def timed(self) -> list[Row]:
        return [row for row in self.rows if row["time_us"]]

    @cached_property
    def winner(self) -> Row | None:
        kernels = [row for row in self.timed if row["kind"] != "baseline"]
        return fastest(filterfalse(is_unverified, kernels)) or fastest(kernels)

    @cached_property
    def baseline(self) -> Row | None:
        rivals = [r for r in self.timed if r["kind"] == "baseline" and r["rival"] is not False]
        if not (winner := self.winner):
            return fastest(rivals)
        return min(rivals, key=lambda rival: speedup_over(rival, winner), default=None)

    @cached_property
    def skipped_rivals(self) -> list[Row]:
        """Any of them might have been the one to beat."""
        rivals = (r for r in self.rows if r["kind"] == "baseline" and r["rival"] is not False)
        return [row for row in rivals if row["status"] == "skipped"]

    @cached_property
    def unranked_leader(self) -> Row | None:
        """A baseline that is no rival, if it beats every rival."""
        leader = fastest(row for row in self.timed if row["kind"] == "baseline")
        return leader if leader and leader["rival"] is False else None

    @property
    def speedup(self) -> float | None:
        return self.speedup_of(self.winner)

    @property
    def verdict(self) -> noise.Verdict | None:
        return self.verdict_of(self.winner)

    @property
    def bulk(self) -> tuple[float, ...]:
        """Bytes, then operations, then the product of the dimensions: what sizes are ordered by."""
        work = (max(row[work] or 0.0 for row in self.rows) for work in ("bytes", "flops"))
        lengths = json_object(self.rows[0]["dimensions"]).values() or re.findall(r"\d+", self.size)
        return *work, math.prod(filter(None, map(finite_number, lengths)))

    @property
    def work(self) -> Work:
        return work_of([self])

    def speedup_of(self, row: Row | None) -> float | None:
        return speedup_over(self.baseline, row) if row and self.baseline else None

    def verdict_of(self, row: Row | None) -> noise.Verdict | None:
        return noise.verdict(row, self.baseline) if row and self.baseline else None

    def limit(self, work: Work) -> float | None:
        """The rate at which the winner would meet its roofline."""
        if not self.winner or not (share := self.winner["limit_fraction"]):
            return None
        return (rate(self.winner, work) or 0.0) / share


@dataclass(frozen=True)
class Lead:
    """One operation on one device: its largest size, and the size at which it does worst."""

    shown: Contest
    worst: Contest | None


def leads(contests: Iterable[Contest]) -> list[Lead]:
    """Those that have no time come last."""
    found = []
    for own in group_by(contests, lambda each: (each.source, each.operation)).values():
        worst = min(filter(_SPEEDUP, own), key=_SPEEDUP, default=None)
        found.append(Lead(largest(own) or own[-1], worst))
    return sorted(found, key=lambda lead: lead.shown.winner is None)


def find_contests(results: Results) -> list[Contest]:
    """By device, then operation, then from the least work to the most."""
    sources = results.sources()
    groups = group(results.summary, "source", "operation", "size")
    return sorted(
        (Contest(source, name, size, rows) for (source, name, size), rows in groups.items()),
        key=lambda each: (sources.index(each.source), each.operation, each.bulk),
    )


def mean_speedup(contests: Iterable[Contest]) -> float | None:
    speedups = [contest.speedup for contest in contests if contest.speedup]
    return geometric_mean(speedups) if speedups else None


def by_source(contests: Iterable[Contest]) -> dict[str, list[Contest]]:
    return group_by(contests, lambda contest: contest.source)


def largest(contests: Iterable[Contest]) -> Contest | None:
    """The size that stands for an operation where there is room for only one."""
    timed = [contest for contest in contests if contest.timed]
    return max(timed, key=lambda each: (bool(each.winner), each.bulk), default=None)


def fastest(rows: Iterable[Row]) -> Row | None:
    return min(rows, key=lambda row: row["time_us"], default=None)


def work_of(contests: Sequence[Contest]) -> Work:
    """What to count a rate in: arithmetic where that is ever the limit, else traffic."""
    rows = [row for contest in contests for row in contest.timed]
    leaders = [contest.winner or contest.timed[0] for contest in contests if contest.timed]
    choices: tuple[Work, ...] = ("bytes", "flops")
    if any(row["bound"] == "compute" for row in leaders):
        choices = choices[::-1]
    known = (work for work in choices if rows and all(is_positive(row[work]) for row in rows))
    return next(known, "calls")


def rate(row: Row, work: Work) -> float | None:
    """Operations, bytes or calls a second."""
    amount = 1.0 if work == "calls" else row[work]
    return amount / row["time_us"] * 1e6 if amount and row["time_us"] else None


def tuning_gain(row: Row) -> float | None:
    """The untuned default's time over the tuned time."""
    if not row["time_us"] or not is_positive(row["default_time_us"]):
        return None
    return row["default_time_us"] / row["time_us"]


def tuning_verdict(row: Row) -> noise.Verdict | None:
    if tuning_gain(row) is None:
        return None
    return noise.verdict(row, {**row, "time_us": row["default_time_us"]})
