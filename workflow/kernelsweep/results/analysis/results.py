"""The tables of a run as plain rows, in which whatever is missing is None."""

import json
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from kernelsweep.core.columns import TABLES
from kernelsweep.core.records import Row, has_flag, tagged
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.tables import KEY_COLUMNS, as_arrow, read_summary_file, read_table

Tables = Mapping[str, pd.DataFrame]
Item = TypeVar("Item")


def read_tables(folder: Path, names: Iterable[str] = TABLES) -> dict[str, pd.DataFrame]:
    """The summary, and whichever other tables lie beside it."""
    others = {name: folder / f"{name}.parquet" for name in names if name != "summary"}
    return {"summary": read_summary_file(folder / SUMMARY).to_pandas()} | {
        name: read_table(path) for name, path in others.items() if path.exists()
    }


def read_published(folders: Sequence[Path]) -> dict[str, pd.DataFrame]:
    """The tables of several devices as one run."""
    tables = joined({folder.name: read_tables(folder) for folder in folders})
    return {
        name: each if name == "catalogue" else as_published(each) for name, each in tables.items()
    }


def joined(runs: Mapping[str, Tables]) -> dict[str, pd.DataFrame]:
    """Where two runs have the same device, the name of each becomes its tag."""
    counts = Counter(label for run in runs.values() for label in set(run["summary"]["device"]))
    parts = defaultdict(list)
    for run_name, run in runs.items():
        renamed = {
            label: tagged(label, run_name) if "@" not in label else f"{label}-{run_name}"
            for label, count in counts.items()
            if count > 1
        }
        for name, table in run.items():
            parts[name].append(table.replace({"device": renamed}))
    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
    if "catalogue" in tables:
        tables["catalogue"] = tables["catalogue"].drop_duplicates(["operation", "implementation"])
    return tables


def as_published(table: pd.DataFrame) -> pd.DataFrame:
    """Published tables are copies of a run's, so their rows still say "measured"."""
    return table.assign(origin=table["origin"].where(table["origin"] == "imported", "published"))


def to_rows(name: str, table: pd.DataFrame) -> list[Row]:
    """Each row has every declared column, and `source`: its device, with any foreign origin."""
    rows = as_arrow(name, table).to_pylist()
    for row in rows:
        row.update({column: row[column] or "" for column in KEY_COLUMNS if column in row})
        is_timed = row.get("status", "ok") == "ok" and is_positive(row.get("time_us"))
        if "time_us" in row and not is_timed:
            row["time_us"] = None
        if "device" in row:
            row["source"] = row["device"] + ("" if is_measured(row) else f" ({row['origin']})")
    return rows


def is_measured(row: Row) -> bool:
    return row["origin"] not in ("imported", "published")


def is_ours(row: Row) -> bool:
    """Checked and timed by kernelsweep, here or for publication."""
    return row["origin"] != "imported"


def is_positive(value: float | None) -> bool:
    return value is not None and 0 < value < math.inf


def flags_of(row: Row) -> list[str]:
    return [flag.strip() for flag in (row["flags"] or "").split(",") if flag.strip()]


def is_outdated(row: Row) -> bool:
    return has_flag(row, "outdated")


def places(rows: Iterable[Row]) -> str:
    return ", ".join(sorted({f"{row['operation']} on {row['device']}" for row in rows}))


def measure_again(outdated: list[Row]) -> str:
    # Scripts run whichever operations are chosen, and their kernels are not among those.
    names = {r["operation"] for r in outdated if '"call":' not in (r.get("fingerprint") or "")}
    chosen = shlex.quote(f"operations=[{','.join(sorted(names))}]")
    return (
        f"The source has changed since {places(outdated)} was measured; "
        f"run `kernelsweep run --config {chosen}` there."
    )


def distinct(rows: Iterable[Row], column: str) -> list[Any]:
    """The values that a column has, in order of first appearance."""
    return list(dict.fromkeys(row[column] for row in rows if row.get(column)))


def filled_columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row if row[name] is not None))


def json_object(text: str | None) -> dict[str, Any]:
    return dict(json.loads(text or "{}") or {})


def group_by(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def group(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """By the value of one column, or the tuple of several."""
    return group_by(rows, itemgetter(*columns))


@dataclass(frozen=True)
class Results:
    summary: list[Row]
    trials: list[Row]
    checks: list[Row]
    environment: list[Row]
    catalogue: list[Row]
    profiles: list[Row]
    choosers: list[Row]
    shapes: list[Row]
    history: list[Row]

    @classmethod
    def from_tables(cls, tables: Tables) -> "Results":
        names = cls.__dataclass_fields__
        return cls(**{name: to_rows(name, tables.get(name, pd.DataFrame())) for name in names})

    def sources(self) -> list[str]:
        """Every device, those measured here first."""
        rows = [*self.environment, *self.summary, *self.checks, *self.trials]
        return list(group(sorted(rows, key=is_measured, reverse=True), "source"))

    def operations(self) -> list[str]:
        """Those that have any outcome."""
        return sorted({row["operation"] for row in (*self.summary, *self.trials, *self.checks)})

    def of(self, operation: str) -> "Results":
        own = {
            name: [row for row in rows if name == "environment" or row["operation"] == operation]
            for name, rows in vars(self).items()
        }
        return Results(**own)
