"""Source code and docstrings as HTML."""

import re
from functools import lru_cache
from pathlib import PurePosixPath
from textwrap import dedent

import pygments
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String, Text

LONGEST_HIGHLIGHTED = 200_000  # characters; generated code beyond this is shown plain

_LEXERS_BY_SUFFIX = {".py": "python", ".f90": "fortran", ".f": "fortranfixed", ".c": "c"}
_COLOURED = (Comment.Preproc, Comment, Keyword.Type, Keyword, Number, String, Name.Function)


@lru_cache(maxsize=256)
def highlight(text: str, name: str) -> Markup:
    language = _LEXERS_BY_SUFFIX.get(PurePosixPath(name).suffix.lower(), "cuda")
    lexer = get_lexer_by_name(language if len(text) <= LONGEST_HIGHLIGHTED else "text")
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
