"""How numbers, names and source code read on pages, in plots and in Markdown."""

import math
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, wraps
from pathlib import PurePosixPath
from textwrap import dedent
from typing import Any

import pygments
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String, Text

from kernelsweep.core.files import digest
from kernelsweep.core.records import assignments
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.results import group_by, json_object

MISSING = "–"
RATE_UNITS = {"flops": "FLOP/s", "bytes": "B/s", "calls": "calls/s"}
SHORTEST_PART = 12  # characters around a difference between two labels
LONGEST_HIGHLIGHTED = 200_000  # characters; generated code beyond this is shown plain

_LEXERS_BY_SUFFIX = {".py": "python", ".f90": "fortran", ".f": "fortranfixed", ".c": "c"}
_COLOURED = (Comment.Preproc, Comment, Keyword.Type, Keyword, Number, String, Name.Function)
_HEADINGS = {"time_us": "time (µs)", "energy_mj": "energy (mJ)", "power_w": "power (W)"}
_PREFIXES = dict(zip(range(-3, 7), ["n", "µ", "m", "", *"kMGTPE"], strict=True))


def _or_missing(function: Callable[..., str]) -> Callable[..., str]:
    @wraps(function)
    def formatted(value: Any, *arguments: Any) -> str:
        return MISSING if value is None else function(value, *arguments)

    return formatted


@_or_missing
def significant(value: float) -> str:
    """Three significant digits, with an exponent only far from one."""
    rounded = float(f"{value:.3g}")
    if not 1e-3 <= abs(rounded) < 1e6:
        return f"{rounded:.3g}"
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def scale_of(value: float) -> tuple[float, str]:
    """The power of a thousand that suits `value`, and its prefix."""
    if not 0 < abs(value) < math.inf:
        return 1.0, ""
    power = math.floor(math.log10(abs(float(f"{value:.3g}"))) / 3)
    power = min(max(power, min(_PREFIXES)), max(_PREFIXES))
    return 1000.0**power, _PREFIXES[power]


@_or_missing
def quantity(value: float, unit: str) -> str:
    scale, prefix = scale_of(value)
    return f"{significant(value / scale)}\N{NO-BREAK SPACE}{prefix}{unit}"


@_or_missing
def duration(microseconds: float) -> str:
    return quantity(microseconds * 1e-6, "s")


@_or_missing
def energy(millijoules: float) -> str:
    return quantity(millijoules * 1e-3, "J")


def throughput(value: float | None, work: str) -> str:
    return quantity(value, RATE_UNITS[work])


@_or_missing
def rate_in(value: float, unit: tuple[float, str]) -> str:
    return f"{significant(value / unit[0])}\N{NO-BREAK SPACE}{unit[1]}"


@_or_missing
def times(ratio: float) -> str:
    return (f"{ratio:.2f}" if 0.1 <= ratio < 1 else significant(ratio)) + "×"


@_or_missing
def percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}"


@_or_missing
def change(ratio: float) -> str:
    return f"{noise.as_printed(ratio - 1) + 0.0:+.1%}".replace("-", "−")


@_or_missing
def scientific(value: float) -> str:
    text = re.sub(r"(\.0)?e\+?(-?)0?", r"e\2", f"{value:.1e}")
    return text if value else "0"


@_or_missing
def number(value: float, unit: str = "") -> str:
    return f"{value:,.0f}\N{NO-BREAK SPACE}{unit}".strip()


@_or_missing
def capacity(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{round(size / scale, 1):g}\N{NO-BREAK SPACE}{unit}"
    return f"{size:g}\N{NO-BREAK SPACE}B"


@_or_missing
def anything(value: Any) -> str:
    """A value of a column or detail that the report knows nothing about."""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e6 else significant(value)
    if isinstance(value, dict):
        return assignments({name: anything(each) for name, each in value.items()})
    return ", ".join(map(anything, value)) if isinstance(value, list) else str(value)


def heading(column: str) -> str:
    return _HEADINGS.get(column, column)


def settings(text: str | None) -> str:
    return assignments(json_object(text))


def macros(config: str | None) -> str:
    """A configuration as compiler options."""
    values = {k: int(v) if isinstance(v, bool) else v for k, v in json_object(config).items()}
    return shlex.join(f"-D{name}={value}" for name, value in values.items())


def slug(name: str) -> str:
    """A file name that is safe in a URL, and differs for any two names even when case is folded."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:60]
    return name if name and safe == name else f"{safe}-{digest(name)[:6]}".lstrip("-")


def shorten(text: str, length: int) -> str:
    """One printable line for a plot's label."""
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    return line if len(line) <= length else line[: length - 1] + "…"


def markdown(text: str) -> str:
    """An underscore inside a word means nothing in Markdown, so names stay readable."""
    line = shorten(text, len(text))
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def markdown_table(
    headings: Sequence[str], rows: Iterable[Iterable[str]], numbers: Collection[str]
) -> str:
    """The cells are Markdown already. Those under the headings `numbers` are set to the right."""
    rule = ["--:" if heading in numbers else "---" for heading in headings]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *rows))


def shorten_apart(texts: Sequence[str], length: int) -> list[str]:
    """Those that would be cut to the same text also keep the places where they differ."""
    short = {text: shorten(text, length) for text in texts}
    half = length // 2
    for alike in group_by([text for text in short if len(text) > length], short.get).values():
        if len(alike) > 1:
            shared = os.path.commonprefix(alike)  # noqa: RUF071
            start = max(len(shared) - half // 2, half)
            ends = shorten_apart([text[start:] for text in alike], max(half, SHORTEST_PART))
            short |= {t: shorten(t, half) + end for t, end in zip(alike, ends, strict=True)}
    return [short[text] for text in texts]


def lexer_for(name: str) -> Lexer:
    return get_lexer_by_name(_LEXERS_BY_SUFFIX.get(PurePosixPath(name).suffix.lower(), "cuda"))


@lru_cache(maxsize=256)
def highlight(text: str, name: str) -> Markup:
    lexer = lexer_for(name) if len(text) <= LONGEST_HIGHLIGHTED else get_lexer_by_name("text")
    # Marking up only what the style sheet colours makes the pages a third of the size.
    tokens = (
        (next((family for family in _COLOURED if kind in family), Text), value)
        for kind, value in lexer.get_tokens(text)
    )
    return Markup(pygments.format(tokens, HtmlFormatter(nowrap=True)))


def prose(docstring: str | None) -> Markup:
    """Paragraphs, indented blocks and `code`. All else stays text."""
    blocks = re.split(r"\n\s*\n", (docstring or "").strip("\n"))
    return Markup("\n").join(_block(block) for block in blocks if block.strip())


def _block(text: str) -> Markup:
    if all(line.startswith("  ") for line in text.splitlines()):
        return Markup("<pre>{}</pre>").format(dedent(text))
    marked = re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text)))
    # An indented line or a list item keeps its own line.
    return Markup("<p>{}</p>").format(Markup(re.sub(r"\n(?=  |[-*] )", "<br>", marked)))
