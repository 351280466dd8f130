"""Two runs, row by row: the regression gate."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from kernelsweep.core.paths import PUBLISHED
from kernelsweep.core.records import FAULTY, Row
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.correctness import is_unverified
from kernelsweep.results.analysis.results import (
    as_published,
    is_ours,
    is_outdated,
    json_object,
    to_rows,
)
from kernelsweep.results.locations import summary_files
from kernelsweep.results.tables import read_summary_file

Key = tuple[str, str, str, str]

_MEASUREMENT = ("status", "config", "time_us")

# Worst first: the order in which changes are listed.
VERDICTS = (
    "broken",
    "slower",
    "outdated",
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
    ratio: float | None = None  # the new time over the old
    margin: float | None = None
    carried: bool = False  # outdated, but no part of what the new run set out to measure

    @property
    def row(self) -> Row:
        return self.new or self.old or {}

    @property
    def rank(self) -> int:
        return VERDICTS.index(self.verdict)

    @property
    def fails(self) -> bool:
        """A library that slows down is worth knowing about, but is no regression of a kernel."""
        slower_kernel = self.verdict == "slower" and self.row["kind"] != "baseline"
        return slower_kernel or self.verdict == "broken"


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    threshold: float

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.fails]

    @property
    def counts(self) -> Counter[str]:
        return Counter(change.verdict for change in self.changes)

    @property
    def is_void(self) -> bool:
        """Nothing was compared, which must not pass for "no regression"."""
        return not any(change.ratio or change.fails for change in self.changes)

    @property
    def outdated(self) -> list[Change]:
        """The rows that keep the gate from passing until they are measured again."""
        return [change for change in self.having("outdated") if not change.carried]

    @property
    def exit_status(self) -> int:
        return 1 if self.regressions else 2 if self.is_void or self.outdated else 0

    @property
    def too_noisy(self) -> list[Change]:
        """The same only within a margin that could hide a change of twice the threshold."""
        wide = 2 * max(self.threshold, noise.REPEATABILITY)
        return [change for change in self.having("same") if (change.margin or 0) > wide]

    def devices(self, side: str) -> list[str]:
        rows = (getattr(change, side) for change in self.changes)
        return sorted({row["device"] for row in rows if row})

    def having(self, *verdicts: str) -> list[Change]:
        return [change for change in self.changes if change.verdict in verdicts]


def read_summary(path: Path) -> pd.DataFrame:
    tables = []
    for file in summary_files(path):
        table = read_summary_file(file).to_pandas()
        is_published = file.resolve().parent.parent.name == PUBLISHED.name
        tables.append(as_published(table) if is_published else table)
    return pd.concat(tables, ignore_index=True)


def compare(
    old: pd.DataFrame,
    new: pd.DataFrame,
    threshold: float = noise.DEFAULT_THRESHOLD,
    flag_edits: Callable[[list[Row]], None] | None = None,
) -> Comparison:
    """`flag_edits` flags the new rows whose source has changed since the table was written."""
    before, after = _keyed(old), _keyed(new)
    carried = _carried_along(before, after)
    if flag_edits:
        flag_edits(list(after.values()))
    changes = [
        replace(_change(before.get(key), after.get(key), threshold), carried=key in carried)
        for key in before | after
    ]
    changes.sort(key=lambda change: (not change.fails, change.rank))
    return Comparison(changes, threshold)


def _keyed(table: pd.DataFrame) -> dict[Key, Row]:
    rows = to_rows("summary", table)
    # Rows that were only carried along would always compare as the same.
    own = [row for row in rows if is_ours(row)] or rows
    return {(r["device"], r["operation"], r["size"], r["implementation"]): r for r in own}


def _carried_along(before: dict[Key, Row], after: dict[Key, Row]) -> set[Key]:
    """The outdated rows of devices' operations that have the same measurements on both sides.

    If nothing at all was measured, a row that has become outdated is what the gate is about.
    """
    measured = {
        key[:2]
        for key, row in after.items()
        if key not in before or any(row[name] != before[key][name] for name in _MEASUREMENT)
    }
    return {
        key
        for key, row in after.items()
        if is_outdated(row) and key[:2] not in measured and (measured or is_outdated(before[key]))
    }


def _change(old: Row | None, new: Row | None, threshold: float) -> Change:
    if new and is_outdated(new):
        return Change(old, new, "outdated")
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
    if _dimensions_differ(old, new):
        return Change(old, new, "other problem")
    verdict, ratio = noise.verdict(new, old, threshold), new["time_us"] / old["time_us"]
    return Change(old, new, verdict, ratio, noise.margin(new, old, threshold))


def _dimensions_differ(old: Row, new: Row) -> bool:
    before, after = json_object(old["dimensions"]), json_object(new["dimensions"])
    return any(before[name] != after[name] for name in before.keys() & after.keys())
