"""What the results hold against a configuration. `load` and `export` offer none that they doubt."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from kernelsweep.core.errors import REPEAT
from kernelsweep.core.records import Config, Row, has_flag
from kernelsweep.results.faults import TABLE, sticks
from kernelsweep.results.measurements import NUMBERED, Damaged, Measurement

FlagEdits = Callable[[list[Row]], None]  # flags the rows whose source has changed


class Doubts:
    """A configuration that was wrong on any device is never offered. Nor is an implementation on a
    device where, at some size, all that were tried of it were wrong."""

    def __init__(self) -> None:
        self._configs: dict[tuple[str, str, str], Row] = {}
        self._implementations: dict[tuple[str, str, str], Row] = {}

    def add(self, summary: Iterable[Row], others: Iterable[Row]) -> None:
        """The `summary` has been flagged. The `others` are the trials that go with it."""
        current = [row for row in summary if _is_current(row) and row["kind"] == "kernel"]
        self._implementations |= {_place(row): row for row in current if _is_fault(row)}
        places = set(map(_place, current))
        self._add_configs(row for row in (*current, *others) if _place(row) in places)

    def add_stored(self, results: Path, operation: str, flag_edits: FlagEdits) -> None:
        """The store also has the faults of other settings, and of runs that did not end."""
        rows: list[Row] = []
        for device in (each for each in results.glob("*") if (each / operation).is_dir()):
            for path in (device / operation).glob(f"{TABLE}-*/{NUMBERED}.json"):
                with suppress(Damaged):
                    rows += Measurement.read(path).rows[TABLE]
        flag_edits(rows)
        self._add_configs(filter(_is_current, rows))

    def against(
        self, devices: Iterable[str], operation: str, implementation: str, config: Config
    ) -> str | None:
        """`devices` are labels."""
        found = [self._configs.get((operation, implementation, _text(config)))]
        found += [self._implementations.get((each, operation, implementation)) for each in devices]
        if fault := next(filter(None, found), None):
            message = (fault.get("message") or "").partition(REPEAT)[0]
            return f"{fault['status']} at {fault['size']} on {fault['device']}: {message}"
        return None

    def _add_configs(self, rows: Iterable[Row]) -> None:
        for row in filter(_is_fault, rows):
            config = _text(json.loads(row["config"] or "{}"))
            self._configs.setdefault((row["operation"], row["implementation"], config), row)


def _is_current(row: Row) -> bool:
    """Without a fingerprint, nothing says which source it is about."""
    return bool(row.get("fingerprint")) and not has_flag(row, "outdated")


def _is_fault(row: Row) -> bool:
    return row.get("origin") != "imported" and sticks(row["status"], row.get("message") or "")


def _place(row: Row) -> tuple[str, str, str]:
    return row["device"], row["operation"], row["implementation"]


def _text(config: Config) -> str:
    return json.dumps(config, sort_keys=True)
