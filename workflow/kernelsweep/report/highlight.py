"""Source code as HTML."""

from functools import lru_cache
from pathlib import PurePosixPath

import pygments
from markupsafe import Markup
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
