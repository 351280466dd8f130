"""What `auto` knows beforehand: the published winners, and which sizes are alike."""

import json
import math
from collections.abc import Mapping
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from kernelsweep.errors import InputError
from kernelsweep.files import digest, file_digest, read_json, write_json
from kernelsweep.paths import RUNS
from kernelsweep.records import Config, Row, Status
from kernelsweep.saved import SUMMARY, published_folders

WINNER_COLUMNS = ("device", "operation", "implementation", "dimensions", "config")


def size_distance(first: Mapping[str, Any], second: Mapping[str, Any]) -> float:
    """Each dimension counts with the logarithm of its ratio, or with 1 if that has none."""
    return sum(_apart(first.get(name), second.get(name)) for name in sorted({*first, *second}))


def _apart(a: Any, b: Any) -> float:
    are_sizes = all(isinstance(each, Real) and float(each) > 0 for each in (a, b))
    return abs(math.log2(a / b)) if are_sizes else float(a != b)


def published_winners(
    operation: str, implementation: str, device: str, dimensions: Mapping[str, Any]
) -> list[Config]:
    """Those of this device first, and among them those of the nearest sizes."""

    def remoteness(row: Row) -> tuple[bool, float]:
        return row["device"] != device, size_distance(json.loads(row["dimensions"]), dimensions)

    own = _all_winners().get((operation, implementation), [])
    return [json.loads(row["config"]) for row in sorted(own, key=remoteness)]


@cache
def _all_winners() -> dict[tuple[str, str], list[Row]]:
    try:
        folders = published_folders()
    except InputError:
        return {}
    winners: dict[tuple[str, str], list[Row]] = {}
    for row in (row for folder in folders for row in _winners_in(folder / SUMMARY)):
        winners.setdefault((row["operation"], row["implementation"]), []).append(row)
    return winners


def _winners_in(table: Path) -> list[Row]:
    """Kept as JSON: every job needs them for its name, and importing pandas would slow each."""
    extract = RUNS / f"winners-{digest(file_digest(table), WINNER_COLUMNS)}.json"
    if not extract.exists():
        from kernelsweep.tables import read_table

        rows = read_table(table).reindex(columns=[*WINNER_COLUMNS, "status", "kind"]).dropna()
        rows = rows[(rows["status"] == Status.OK) & (rows["kind"] == "kernel")]
        write_json(extract, rows[list(WINNER_COLUMNS)].to_dict("records"))
    return read_json(extract)
