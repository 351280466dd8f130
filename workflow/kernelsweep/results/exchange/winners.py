"""The best configuration of each implementation at each size, as JSON and as a C header."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from kernelsweep.core.columns import FORMAT_VERSION
from kernelsweep.core.files import read_json
from kernelsweep.core.records import Row
from kernelsweep.results.winners import Winner, winners_in

TEMPLATE = Path(__file__).with_name("winners.h.jinja")

_LIST = re.compile(r"kernelsweep_value (\w+)\[\] = \{\n(.*?)^    \{NULL", re.DOTALL | re.MULTILINE)
_VALUE = re.compile(r'\{("[^"]*"), ([^,]+), (NULL|"[^"]*")\}')
_WINNER = re.compile(
    r'\{("[^"]*"), ("[^"]*"), ("[^"]*"), ("[^"]*"),\n +([^,]+), (\w+), (\w+)\},'
    r"(?:\n +// (\w+), fingerprint \((.*)\))?"
)


def winners_to_export(summary: Iterable[Row]) -> list[Winner]:
    """An imported time is not comparable with a measured one, and gives way to it."""
    winners = winners_in(summary)
    ours = {(each.device, each.operation) for each in winners if each.origin != "imported"}
    return [w for w in winners if w.origin != "imported" or (w.device, w.operation) not in ours]


def write_winners(path: Path, winners: list[Winner]) -> None:
    """As a header or as JSON, by the file's suffix."""
    path.write_text(_render(path, winners))


def read_winners(path: Path) -> list[Winner]:
    """What an export wrote to either kind of file; nothing, if it is absent or something else."""
    with suppress(OSError, ValueError, SyntaxError, KeyError, TypeError):
        if path.suffix == ".h":
            return _parse_header(path.read_text())
        return [Winner(**each) for each in read_json(path)["winners"]]
    return []


def is_as_exported(path: Path) -> bool:
    """Whether writing the file's winners again gives the same text."""
    text = _render(path, read_winners(path))
    as_first_released = re.sub(r',\s+"fingerprint": null', "", text)
    return path.read_text(errors="replace") in (text, as_first_released)


def _render(path: Path, winners: list[Winner]) -> str:
    if path.suffix != ".h":
        content = {"format_version": FORMAT_VERSION, "winners": list(map(asdict, winners))}
        return json.dumps(content, indent=2) + "\n"
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(literal=_literal, value=_value)
    return environment.from_string(TEMPLATE.read_text()).render(winners=winners)


def _parse_header(text: str) -> list[Winner]:
    lists = {
        name: {
            _text(key): float(number) if word == "NULL" else _text(word)
            for key, number, word in _VALUE.findall(body)
        }
        for name, body in _LIST.findall(text)
    }
    winners = []
    for *names, time, dimensions, config, origin, fingerprint in _WINNER.findall(text):
        device, operation, size, implementation = map(_text, names)
        place = device, origin, operation, size, implementation
        values = lists[dimensions], lists[config]
        winners.append(Winner(*place, None, float(time), *values, fingerprint or None))
    return winners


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
