"""Configurations that have been seen wrong. A race shows only now and then, so no later pass clears
one: only a change to its kernel or its declaration does."""

from collections.abc import Iterable

from kernelsweep.core.errors import NO_REFERENCE
from kernelsweep.core.records import Row, Status
from kernelsweep.results.measurements import Measurement, Rows

TABLE = "faults"
COLUMNS = ("device", "operation", "size", "implementation", "config", "status", "message")

Faults = dict[tuple[str, str], Row]  # the first of each implementation and configuration


def sticks(status: str, message: str) -> bool:
    """A launch that is refused or too slow at one size says nothing of the others."""
    return status in (Status.WRONG, Status.CRASHED) and NO_REFERENCE not in message


def found_in(rows: Rows) -> Faults:
    tried = [row for table in ("trials", "checks", "overturned") for row in rows.get(table, [])]
    return _by_config(row for row in tried if sticks(row["status"], row["message"]))


def stored_in(measurements: Iterable[Measurement]) -> Faults:
    return _by_config(row for each in measurements for row in each.rows[TABLE])


def _by_config(rows: Iterable[Row]) -> Faults:
    faults: Faults = {}
    for row in rows:
        kept = {column: row[column] for column in COLUMNS}
        faults.setdefault((row["implementation"], row["config"]), kept)
    return faults
