"""The winners in a summary table: the best configuration of each implementation at each size."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

from kernelsweep.core.device import Device
from kernelsweep.core.machine import Hardware
from kernelsweep.core.records import Config, Row, Status, model_and_tag

CALLABLE_HANDICAP = 1.05  # its time leaves out Python, which a plan's call hardly needs


@dataclass(frozen=True)
class Winner:
    device: str  # its label
    origin: str
    operation: str
    size: str
    implementation: str
    language: str | None  # unknown for an imported one
    time_us: float
    dimensions: dict[str, Any]
    config: Config
    fingerprint: str | None = None  # the first release's files have none
    checked_at: list[str] | None = None  # in an export: the sizes at which it has passed
    fixed_dimensions: list[str] | None = None  # in an export: it serves no other values of these


COLUMNS = [each.name for each in fields(Winner)]


def winners_in(summary: Iterable[Row]) -> list[Winner]:
    return [
        Winner(**{column: row[column] for column in COLUMNS if column in row} | _objects(row))
        for row in summary
        if row["kind"] == "kernel" and row["status"] == Status.OK and row["time_us"]
    ]


def workload_winners(shapes: Iterable[Row]) -> list[Winner]:
    """From the table `shapes`."""
    parts = "implementation", "config", "time_us"
    fixed = {"kind": "kernel", "status": Status.OK, "language": None}
    listed = (row for row in shapes if row["in_workload"])
    return winners_in(row | fixed | {name: row[f"best_{name}"] for name in parts} for row in listed)


def summary_rows(summary: Path, operation: str) -> list[Row]:
    from kernelsweep.results.tables import read_summary_file  # most jobs need no pyarrow

    table = read_summary_file(summary)
    wanted = [n for n in table.column_names if n in (*COLUMNS, "kind", "status", "message")]
    return [row for row in table.select(wanted).to_pylist() if row["operation"] == operation]


def labels_of(device: Device, summary: Path, labels: set[str]) -> tuple[set[str], set[str]]:
    """Those of a summary's labels that stand for this model, and those for other models of GPU
    that have its architecture."""
    from kernelsweep.results.tables import read_arrow

    if not (environment := summary.with_name("environment.parquet")).exists():
        hardware = Hardware(device.kind, device.name, uuid="")
        return {each for each in labels if hardware.answers_to(model_and_tag(each)[0])}, set()
    known = read_arrow(environment).to_pylist()
    others = (each for each in known if each["kind"] == "gpu" and each["name"] != device.name)
    related = {each["device"] for each in others if each["capability"] == device.capability}
    return {each["device"] for each in known if each["name"] == device.name}, related


def size_distance(first: Mapping[str, Any], second: Mapping[str, Any]) -> float:
    """Each dimension counts with the logarithm of its ratio, or with 1 if that has none."""
    return sum(_apart(first.get(name), second.get(name)) for name in sorted({*first, *second}))


def _apart(a: Any, b: Any) -> float:
    are_sizes = all(isinstance(each, Real) and float(each) > 0 for each in (a, b))
    return abs(math.log2(a / b)) if are_sizes else float(a != b)


def _objects(row: Row) -> Row:
    return {column: json.loads(row[column] or "{}") for column in ("dimensions", "config")}
