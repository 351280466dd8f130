"""A docstring as HTML: paragraphs, indented blocks and `code`. All else stays text."""

import re
from textwrap import dedent

from markupsafe import Markup, escape


def prose(docstring: str | None) -> Markup:
    blocks = re.split(r"\n\s*\n", (docstring or "").strip("\n"))
    return Markup("\n").join(_block(block) for block in blocks if block.strip())


def _block(text: str) -> Markup:
    if all(line.startswith("  ") for line in text.splitlines()):
        return Markup("<pre>{}</pre>").format(dedent(text))
    marked = re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text)))
    # An indented line or a list item keeps its own line.
    return Markup("<p>{}</p>").format(Markup(re.sub(r"\n(?=  |[-*] )", "<br>", marked)))
