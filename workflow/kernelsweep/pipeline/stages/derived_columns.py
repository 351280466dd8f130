"""Columns that follow from others: speed-ups, shares of the limit, energy, fronts and metrics."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

from kernelsweep.core.records import Row, Status, add_flag, speedup_over
from kernelsweep.declaration.metrics import apply_metrics
from kernelsweep.declaration.operation import Operation
from kernelsweep.results.measurements import Rows

IDENTITY = ("device", "operation", "size", "implementation", "config")
PLACE = IDENTITY[:3]
ABOVE_LIMIT = 1.05  # the ceilings are measurements too


def identity_of(row: Row) -> Row:
    return {column: row[column] for column in IDENTITY}


def add_findings(rows: Rows, operations: Sequence[Operation]) -> None:
    _merge(rows["summary"], rows["energy"])
    _merge([row for row in rows["trials"] if "order" in row], rows["pareto"])
    _add_metrics(rows, {each.name: each for each in operations if each.metrics})


def _key(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(row[column] for column in columns)


def _merge(rows: list[Row], additions: list[Row]) -> None:
    by_identity = {_key(row, IDENTITY): row for row in additions}
    for row in rows if additions else ():
        row.update(by_identity.get(_key(row, IDENTITY), {}))


def _add_metrics(rows: Rows, operations: dict[str, Operation]) -> None:
    """Here, and not in the sweep, so that editing a metric measures nothing again."""
    sizes = {_key(row, PLACE): row for row in rows["summary"] if "bytes" in row}
    for row in rows["trials"] + rows["summary"] if operations else ():
        if row["status"] == Status.OK and row["operation"] in operations:
            size = sizes.get(_key(row, PLACE), {})
            fields = {"flops": size.get("flops"), "bytes": size.get("bytes"), **row}
            fields |= json.loads(size.get("dimensions", "{}")) | json.loads(row["config"])
            row.update(apply_metrics(operations[row["operation"]].metrics.values(), fields))


def rank(summary: list[Row], ceilings: Mapping[str, Row]) -> None:
    """Fill in the derived columns. No ratio ever crosses devices."""
    groups = defaultdict(list)
    for row in summary:
        groups[row["device"], row["operation"], row["size"]].append(row)
    for (device, _, _), rows in groups.items():
        right, own = [row for row in rows if row["status"] == Status.OK], ceilings.get(device, {})
        rivals = [row for row in right if row.get("rival")]
        skipped = [r for r in rows if r.get("rival") and r["status"] == Status.SKIPPED]
        missing = "\n".join(f"{row['implementation']}: {row['message']}" for row in skipped)
        for row in right:
            row["skipped_rivals"] = missing or None
            if ratios := {rival["implementation"]: speedup_over(rival, row) for rival in rivals}:
                row.update(
                    baseline=min(ratios, key=ratios.__getitem__), speedup=min(ratios.values())
                )
            _set_against_limit(row, own)


def _set_against_limit(row: Row, ceilings: Row) -> None:
    demands = {
        "memory": (row.get("bytes"), ceilings.get("bandwidth")),
        "bus": (row.get("bus_bytes"), ceilings.get("bus_bandwidth")),
        "compute": (row.get("flops"), ceilings.get(row.get("unit", ""))),
    }
    seconds = {bound: work / rate for bound, (work, rate) in demands.items() if work and rate}
    if seconds:
        row["bound"] = max(seconds, key=seconds.__getitem__)
        row["limit_fraction"] = seconds[row["bound"]] * 1e6 / row["time_us"]
        if row["limit_fraction"] > ABOVE_LIMIT:
            add_flag(row, "above_limit")
