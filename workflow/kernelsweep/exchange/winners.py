"""The best configuration of each implementation at each size, as JSON and as a C header."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from kernelsweep.analysis.results import json_object
from kernelsweep.columns import FORMAT_VERSION
from kernelsweep.files import atomic
from kernelsweep.records import Row

TEMPLATE = Path(__file__).with_name("winners.h.jinja")
KEPT = ("device", "origin", "operation", "size", "implementation", "language", "time_us")


def winners_of(summary: Iterable[Row]) -> list[Row]:
    """An imported time is not comparable with a measured one, and gives way to it."""
    right = [row for row in summary if row["kind"] == "kernel" and row["time_us"]]
    ours = {(row["device"], row["operation"]) for row in right if row["origin"] != "imported"}
    return [
        {column: row[column] for column in KEPT}
        | {column: json_object(row[column]) for column in ("dimensions", "config")}
        for row in sorted(right, key=lambda row: (row["device"], row["operation"], row["time_us"]))
        if row["origin"] != "imported" or (row["device"], row["operation"]) not in ours
    ]


def write_winners(path: Path, winners: list[Row]) -> None:
    content = {"format_version": FORMAT_VERSION, "winners": winners}
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n")


def write_header(path: Path, winners: list[Row]) -> None:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(literal=_literal, value=_value)
    text = environment.from_string(TEMPLATE.read_text()).render(winners=winners)
    with atomic(path) as partial:
        partial.write_text(text)


def _literal(text: str) -> str:
    """Octal escapes end after three digits, and a question mark could start a trigraph."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def _value(value: Any) -> str:
    """The number and the text of a `kernelsweep_value`."""
    if isinstance(value, int | float) and abs(value) < 1e300:
        return f"{float(value)!r}, NULL"
    return f"0, {_literal(value if isinstance(value, str) else json.dumps(value))}"
