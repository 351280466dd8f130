"""The best configuration of each implementation at each size, as JSON and as a C header."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2

from kernelsweep.core.columns import FORMAT_VERSION
from kernelsweep.core.records import Row
from kernelsweep.results.analysis.results import json_object

TEMPLATE = Path(__file__).with_name("winners.h.jinja")
KEPT = ("device", "origin", "operation", "size", "implementation", "language", "time_us")

_LIST = re.compile(r"kernelsweep_value (\w+)\[\] = \{\n(.*?)^    \{NULL", re.DOTALL | re.MULTILINE)
_VALUE = re.compile(r'\{("[^"]*"), ([^,]+), (NULL|"[^"]*")\}')
_WINNER = re.compile(
    r'\{("[^"]*"), ("[^"]*"), ("[^"]*"), ("[^"]*"),\n +([^,]+), (\w+), (\w+)\},'
    r"(?:\n +// (\w+), fingerprint \((.*)\))?"
)


def winners_of(summary: Iterable[Row]) -> list[Row]:
    """An imported time is not comparable with a measured one, and gives way to it."""
    right = [row for row in summary if row["kind"] == "kernel" and row["time_us"]]
    ours = {(row["device"], row["operation"]) for row in right if row["origin"] != "imported"}
    return [
        {column: row[column] for column in KEPT}
        | {column: json_object(row[column]) for column in ("dimensions", "config")}
        | {"fingerprint": row.get("fingerprint")}
        for row in right
        if row["origin"] != "imported" or (row["device"], row["operation"]) not in ours
    ]


def write_winners(path: Path, winners: list[Row]) -> None:
    path.write_text(_json(winners))


def write_header(path: Path, winners: list[Row]) -> None:
    path.write_text(_header(winners))


def read_winners(path: Path) -> list[Row]:
    """What an export wrote to either kind of file; nothing, if it is absent or something else."""
    with suppress(OSError, ValueError, SyntaxError, KeyError, TypeError, AttributeError):
        text = path.read_text()
        winners = _parse_header(text) if path.suffix == ".h" else json.loads(text)["winners"]
        if path.suffix == ".h" or all(each.keys() >= {*KEPT} for each in winners):
            return winners
    return []


def is_as_exported(path: Path) -> bool:
    """Whether writing the file's winners again gives the same text."""
    render = _header if path.suffix == ".h" else _json
    return path.read_text(errors="replace") == render(read_winners(path))


def _json(winners: list[Row]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "winners": winners}, indent=2) + "\n"


def _header(winners: list[Row]) -> str:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(literal=_literal, value=_value)
    return environment.from_string(TEMPLATE.read_text()).render(winners=winners)


def _parse_header(text: str) -> list[Row]:
    lists = {
        name: {
            _text(key): float(number) if word == "NULL" else _text(word)
            for key, number, word in _VALUE.findall(body)
        }
        for name, body in _LIST.findall(text)
    }
    names = "device", "operation", "size", "implementation"
    return [
        dict(zip(names, map(_text, place), strict=True), origin=origin, fingerprint=fingerprint)
        | dict(time_us=float(time), dimensions=lists[dimensions], config=lists[config])
        for *place, time, dimensions, config, origin, fingerprint in _WINNER.findall(text)
    ]


def _text(literal: str) -> str:
    return ast.literal_eval(f"b{literal}").decode()


def _literal(text: str) -> str:
    """Octal escapes end after three digits, and a question mark could start a trigraph."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode()) + '"'


def _value(value: Any) -> str:
    """The number and the text of a `kernelsweep_value`."""
    if isinstance(value, int | float) and abs(value) < 1e300:
        return f"{float(value)!r}, NULL"
    return f"0, {_literal(value if isinstance(value, str) else json.dumps(value))}"
