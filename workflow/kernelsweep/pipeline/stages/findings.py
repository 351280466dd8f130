"""Bring energy, Pareto fronts and users' metrics into the tables, and into the closing lines."""

import json
from collections.abc import Sequence

from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import Row, Status
from kernelsweep.declaration.metrics import apply_metrics
from kernelsweep.declaration.operation import Operation
from kernelsweep.results.measurements import Rows

IDENTITY = ("device", "operation", "size", "implementation", "config")
PLACE = IDENTITY[:3]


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


def finding_lines(rows: Rows, devices: set[str]) -> list[str]:
    def own(table: str) -> list[Row]:
        return [row for row in rows[table] if row["device"] in devices]

    lines = []
    if energies := own("energy"):
        missing = [row["energy_note"] for row in energies if not row.get("energy_mj")]
        reason = f"; missing because {missing[0].splitlines()[0]}" if missing else ""
        lines.append(f"Energy: {len(energies) - len(missing)} of {len(energies)} measured{reason}.")
    if profiles := own("profiles"):
        files = {row["report_file"] for row in profiles if row.get("report_file")}
        reasons = [row["message"].splitlines()[0] for row in profiles if row.get("message")]
        lines += [f"Profiles: {len(files)}, in {RESULTS}/DEVICE/OPERATION/*.ncu-rep."] * bool(files)
        lines += [f"Not profiled: {reason}." for reason in reasons[:1]]
    if notes := [row for row in own("trials") + own("summary") if row.get("metric_note")]:
        first = f"{notes[0]['operation']}: {notes[0]['metric_note']}"
        lines.append(f"A metric or observer gave no value in {len(notes)} rows, such as {first}")
    return lines
