"""The two sides of a comparison: read each, and pair their rows by what they are."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import pandas as pd

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.paths import PUBLISHED, RESULTS
from kernelsweep.core.records import FAULTY, Row, model_and_tag
from kernelsweep.results.analysis.results import (
    Tables,
    as_published,
    group_by,
    is_ours,
    joined,
    json_object,
    read_tables,
    to_rows,
)
from kernelsweep.results.locations import SUMMARY, summary_files
from kernelsweep.results.tables import read_summary_file

Pair = tuple[Row | None, Row | None]

CALL_NUMBER = re.compile(r" \(\d+\)$")
# What tells a script's calls apart, the most telling first. An edit leaves the arguments alike.
CALL_CONTENT = ("arguments", "source", "options", "numbers", "space")
BY_DEVICE = "by device"  # marks conditions that may be incomplete
BESIDE = ("summary", "trials", "environment")


@dataclass(frozen=True)
class Side:
    rows: list[Row]  # of the summary
    faults: list[Row] = field(default_factory=list)  # of any trial

    @classmethod
    def of(cls, tables: Tables) -> "Side":
        summary, trials, devices = (to_rows(n, tables.get(n, pd.DataFrame())) for n in BESIDE)
        recorded = {row["device"]: row for row in devices}
        for row in summary:  # the first release has them only by device
            if not row["conditions"] and row["device"] in recorded:
                row["conditions"] = _conditions_in(recorded[row["device"]], row)
        # Rows that were only carried along would always compare as the same.
        own = [row for row in summary if is_ours(row)] or summary
        return cls(own, [row for row in trials if row["status"] in FAULTY and is_ours(row)])

    def with_tag(self, tag: str) -> "Side":
        tags = {model_and_tag(row["device"])[1] for row in self.rows}
        if tag not in tags:
            absent = "every row of these tables has a tag; name one, as in results@gcc"
            raise InputError(unknown_name("tag", tag, tags - {""}) if tag else absent)
        rows, faults = (
            [row for row in each if model_and_tag(row["device"])[1] == tag]
            for each in (self.rows, self.faults)
        )
        return Side(rows, faults)


def path_and_tag(typed: Path) -> tuple[Path, str | None]:
    """`results@clang` is one tag of those tables, and `@clang` the same."""
    name, at, tag = str(typed).rpartition("@")
    return (typed, None) if typed.exists() or not at else (Path(name or RESULTS), tag)


def read_sides(old: Path, new: Path) -> tuple[Side, Side]:
    (old, old_tag), (new, new_tag) = path_and_tag(old), path_and_tag(new)
    # Against a tag of the same tables, no tag means the untagged rows, or it would meet itself.
    if (old_tag or new_tag) and old.resolve() == new.resolve():
        old_tag, new_tag = old_tag or "", new_tag or ""
    return _read_side(old, old_tag), _read_side(new, new_tag)


def _read_side(path: Path, tag: str | None) -> Side:
    side = Side.of(tables_at(path))
    return side if tag is None else side.with_tag(tag)


def tables_at(path: Path) -> Tables:
    """A summary, with the tables beside it unless it is a copy under another name."""
    runs = {}
    for file in summary_files(path):
        tables = (
            read_tables(file.parent, BESIDE)
            if file.name == SUMMARY
            else {"summary": read_summary_file(file).to_pandas()}
        )
        is_published = file.resolve().parent.parent.name == PUBLISHED.name
        runs[file.parent.name] = {
            n: as_published(t) if is_published else t for n, t in tables.items()
        }
    return joined(runs)


def paired(old: Side, new: Side) -> list[Pair]:
    partners = _partners(*({row["device"] for row in side.rows} for side in (old, new)))
    before = group_by(old.rows, lambda row: _place(row, partners.get(row["device"])))
    after = group_by(new.rows, _place)
    return [
        pair
        for place in before | after
        for pair in _matched(before.get(place, []), after.get(place, []))
    ]


def _partners(old: set[str], new: set[str]) -> dict[str, str]:
    """Where each side has one tag of a device model, they are partners even if they differ."""
    before, after = (group_by(side, lambda label: model_and_tag(label)[0]) for side in (old, new))
    return {
        labels[0]: after[model][0]
        for model, labels in before.items()
        if len(labels) == len(after.get(model, ())) == 1
    }


def _place(row: Row, device: str | None = None) -> tuple[str, ...]:
    name = CALL_NUMBER.sub("", row["implementation"])
    return device or row["device"], row["operation"], row["size"], name


def _matched(old: list[Row], new: list[Row]) -> list[Pair]:
    """Only a script's calls share a place. The most alike pair first; among equals, in order."""
    pairs: dict[int, int] = {}
    likeness = {
        (i, j): _likeness(old[i], new[j]) for i, j in product(range(len(old)), range(len(new)))
    }
    for i, j in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if i not in pairs and j not in pairs.values() and likeness[i, j][0]:
            pairs[i] = j
    added = [row for j, row in enumerate(new) if j not in pairs.values()]
    return [
        *((row, new[pairs[i]] if i in pairs else None) for i, row in enumerate(old)),
        *((None, row) for row in added),
    ]


def _likeness(old: Row, new: Row) -> list[bool]:
    before, after = (json_object(row["fingerprint"]).get("call", {}) for row in (old, new))
    return [not (before and after) or before[part] == after[part] for part in CALL_CONTENT]


def differing_conditions(old: Row, new: Row) -> list[str]:
    """Nothing is said where a side has recorded none."""
    before, after = json_object(old["conditions"]), json_object(new["conditions"])
    names: Iterable[str] = before | after if before and after else ()
    if BY_DEVICE in names:
        names = [name for name in before if name in after and name != BY_DEVICE]
    return [
        f"{name} {before.get(name, 'none')} → {after.get(name, 'none')}"
        for name in names
        if before.get(name) != after.get(name)
    ]


def _conditions_in(environment: Row, row: Row) -> str:
    details, is_cpu = json_object(environment["details"]), environment["kind"] == "cpu"
    found = {"driver": details.get("driver"), "cores": is_cpu and environment["multiprocessors"]}
    found |= details if row["kind"] == "baseline" else {"compiler": details.get(row["language"])}
    known = {name: each for name, each in found.items() if each and not name.startswith("probe")}
    return json.dumps(known | {BY_DEVICE: True})
