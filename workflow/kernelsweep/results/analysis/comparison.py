"""Two runs, row by row: the regression gate."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelsweep.core.records import FAULTY, Row
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.correctness import is_unverified
from kernelsweep.results.analysis.drift import Drifts, is_unchanged
from kernelsweep.results.analysis.results import is_outdated, json_object
from kernelsweep.results.analysis.sides import Pair, Side, differing_conditions, paired

_MEASUREMENT = ("status", "config", "time_us")

# Worst first: the order in which changes are listed.
VERDICTS = (
    "broken",
    "slower",
    "outdated",
    "undecided",
    "faster",
    "fixed",
    "other problem",
    "not run",
    "only old",
    "only new",
    "same",
    "no time",
)


@dataclass(frozen=True)
class Change:
    old: Row | None
    new: Row | None
    verdict: str
    ratio: float | None = None  # the new time over the old, less what drift explains
    margin: float | None = None
    drift: float | None = None  # the same ratio, as unchanged rows have it
    interval: tuple[float, float] | None = None  # of the ratio, where both were timed in turns
    remark: str = ""
    carried: bool = False  # outdated, but no part of what the new run set out to measure

    @property
    def row(self) -> Row:
        return self.new or self.old or {}

    @property
    def rank(self) -> int:
        return VERDICTS.index(self.verdict)

    @property
    def conditions(self) -> list[str]:
        """Those that differ."""
        return differing_conditions(self.old, self.new) if self.old and self.new else []

    @property
    def fails(self) -> bool:
        """A library that slows down is worth knowing about, but is no regression of a kernel."""
        slower_kernel = self.verdict == "slower" and self.row["kind"] != "baseline"
        return slower_kernel or self.verdict == "broken"


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    threshold: float
    in_turns: bool = False  # both sides were run just now, and not read from tables
    left_out: int = 0  # implementations that need another kind of device

    def __post_init__(self) -> None:
        self.changes.sort(key=lambda change: (not change.fails, change.rank))

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.fails]

    @property
    def counts(self) -> Counter[str]:
        return Counter(change.verdict for change in self.changes)

    @property
    def is_void(self) -> bool:
        """Nothing was compared, which must not pass for "no regression"."""
        is_checked = self.in_turns and any(c.new and c.new["status"] == "ok" for c in self.changes)
        return not is_checked and not any(change.ratio or change.fails for change in self.changes)

    @property
    def outdated(self) -> list[Change]:
        """The rows that keep the gate from passing until they are measured again."""
        return [change for change in self.having("outdated") if not change.carried]

    @property
    def undecided(self) -> list[Change]:
        return [change for change in self.having("undecided") if change.row["kind"] != "baseline"]

    @property
    def exit_status(self) -> int:
        unknown = self.is_void or self.outdated or self.undecided
        return 1 if self.regressions else 2 if unknown else 0

    def devices(self, side: str) -> list[str]:
        rows = (getattr(change, side) for change in self.changes)
        return sorted({row["device"] for row in rows if row})

    def having(self, *verdicts: str) -> list[Change]:
        return [change for change in self.changes if change.verdict in verdicts]


def compare(
    old: Side,
    new: Side,
    threshold: float = noise.DEFAULT_THRESHOLD,
    flag_edits: Callable[[list[Row]], None] | None = None,
) -> Comparison:
    """`flag_edits` flags the new rows whose source has changed since the table was written."""
    pairs = paired(old, new)
    carried, drifts = _carried_along(pairs), Drifts(pairs)
    if flag_edits:
        flag_edits(new.rows)
    changes = [
        replace(untimed_change(*pair) or _timed(*pair, drifts, threshold), carried=is_carried)
        for pair, is_carried in zip(pairs, carried, strict=True)
    ]
    return Comparison(changes + _other_faults(new.faults, changes), threshold)


def _carried_along(pairs: list[Pair]) -> list[bool]:
    """The outdated rows of devices' operations that have the same measurements on both sides.

    If nothing at all was measured, a row that has become outdated is what the gate is about.
    """
    measured = {_place(new)[:2] for old, new in pairs if new and not (old and _is_reused(old, new))}

    def is_carried(old: Row | None, new: Row | None) -> bool:
        if not (old and new and is_outdated(new)):
            return False
        return _place(new)[:2] not in measured and bool(measured or is_outdated(old))

    return [is_carried(*pair) for pair in pairs]


def _place(row: Row) -> tuple[str, str, str]:
    return row["device"], row["operation"], row["implementation"]


def _is_reused(old: Row, new: Row) -> bool:
    return all(old[name] == new[name] for name in _MEASUREMENT)


def _other_faults(faults: list[Row], changes: list[Change]) -> list[Change]:
    """Of configurations that did not win, and at edge sizes: one for each implementation."""
    told = {_place(each.row) for each in changes if each.verdict in ("broken", "outdated")}
    first = {_place(row): row for row in reversed(faults) if _place(row) not in told}
    lacking = {"kind": "kernel", "flags": None, "conditions": None}
    return [Change(None, lacking | row, "broken") for row in first.values()]


def untimed_change(old: Row | None, new: Row | None) -> Change | None:
    """None if it is for their times to decide."""
    if new and is_outdated(new):
        return Change(old, new, "outdated")
    if new and new["status"] in FAULTY and new["origin"] != "imported":
        return Change(old, new, "broken")
    if old is None or new is None:
        return Change(old, new, "only old" if old else "only new")
    if old["status"] != "ok":
        fixed = new["status"] == "ok"
        return Change(old, new, "fixed" if fixed and old["status"] in FAULTY else "no time")
    if new["status"] == "skipped" and new["kind"] == "baseline":
        return Change(old, new, "not run")
    if new["status"] != "ok" or (is_unverified(new) and not is_unverified(old)):
        return Change(old, new, "broken")
    if not (old["time_us"] and new["time_us"]):
        return Change(old, new, "no time")
    if json_object(old["dimensions"]) != json_object(new["dimensions"]):
        return Change(old, new, "other problem")
    return None


def _timed(old: Row | None, new: Row | None, drifts: Drifts, threshold: float) -> Change:
    assert old and new
    measured, margin = new["time_us"] / old["time_us"], noise.margin(new, old, threshold)
    if _is_reused(old, new):
        return Change(old, new, "same", 1.0, margin)
    drift = drifts.beside(new)
    net = measured / (drift or 1)
    ratio = sorted((measured, net, 1.0))[1]  # drift can explain a change, but never make one
    change = Change(old, new, "same", ratio, margin, drift)
    if abs(noise.as_printed(ratio - 1)) > noise.as_printed(margin):
        return replace(change, verdict="slower" if ratio > 1 else "faster")
    if not is_unchanged(old, new) and noise.as_printed(net - 1) > noise.as_printed(margin):
        return replace(change, verdict="undecided", remark="drift could hide a change")
    hidden = ratio * math.exp(noise.uncertainty(old, new)) - 1
    is_beyond = noise.as_printed(ratio - 1) > noise.as_printed(threshold)
    if is_beyond or hidden > 2 * max(threshold, noise.REPEATABILITY):
        return replace(change, verdict="undecided", remark="noise could hide a change")
    return change
