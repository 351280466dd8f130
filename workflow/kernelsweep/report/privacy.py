"""Clean whole tables before they are published. Messages were cleaned when they were stored, but
sources, settings and the tables of an earlier release were not."""

import json
import re
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
from pygments.token import Comment, String

from kernelsweep.report.formats import lexer_for
from kernelsweep.results.analysis.results import json_object
from kernelsweep.results.identity import Identity, withheld

IDENTIFYING_KEY = re.compile(r"(host|user|node|login)(_?name)?|(\w+_)?(uuid|serial)", re.I)
JSON_COLUMNS = (
    "config default_config best_config dimensions details parameters conditions fingerprint "
    "settings weights tree extent"
)
FILE_COLUMNS = ("sources", "files")
VOCABULARY_COLUMNS = ("status", "kind", "origin", "language", "unit", "bound", "flags", "check")
AUTHORED_COLUMNS = ("operation", "implementation", "definition", "description")
COMMENT_MARK = re.compile(r"^(\s*(?://|/\*|<)|)")  # or the bracket of an include
QUOTED = re.compile(r'"[^"\n]*"|</[^>\n]*>')


def cleaned(table: pd.DataFrame, identity: Identity) -> pd.DataFrame:
    @cache
    def cell(column: str, text: str) -> str:
        if text and column in FILE_COLUMNS:
            files = (clean_file(name, each, identity) for name, each in json.loads(text).items())
            return json.dumps(dict(files), ensure_ascii=False)
        if text and column in JSON_COLUMNS.split():
            return json.dumps(_nested(json.loads(text), identity), ensure_ascii=False)
        return identity.removed_from(text, authored=column in AUTHORED_COLUMNS)

    clean = table.drop(columns=[name for name in table.columns if IDENTIFYING_KEY.fullmatch(name)])
    for name in set(clean.columns).difference(VOCABULARY_COLUMNS):
        if pd.api.types.is_string_dtype(clean[name].dtype):
            clean[name] = clean[name].map(
                lambda v, name=name: cell(name, v) if isinstance(v, str) else _nested(v, identity)
            )
    return clean


def is_in_code(tables: Mapping[str, pd.DataFrame], word: str) -> bool:
    """In the names of the operations or in their sources, other than in comments and strings."""
    catalogue, summary = tables.get("catalogue", pd.DataFrame()), tables["summary"]
    code = [*summary["operation"], *summary["implementation"]]
    listings = (each for name in FILE_COLUMNS for each in catalogue.get(name, ()))
    files = {f for each in listings if isinstance(each, str) for f in json_object(each).items()}
    for name, text in (file for file in files if word in file[1]):
        tokens = lexer_for(name).get_tokens_unprocessed(text)
        code += [token[2] for token in tokens if _kind_of(token) != "prose"]
    return word in re.split(r"[\W_]+", " ".join(code))


@cache
def clean_file(name: str, text: str, identity: Identity) -> tuple[str, str]:
    """Only comments and strings change, so the code is the code that was measured."""
    if name.startswith("/"):  # as the first release names a header from outside
        return PurePosixPath(name).name, withheld(text.encode())
    pieces = []
    for kind, tokens in groupby(lexer_for(name).get_tokens_unprocessed(text), _kind_of):
        piece = "".join(value for *_, value in tokens)
        if kind == "directive":
            piece = QUOTED.sub(lambda found: _without_paths(found[0], identity), piece)
        pieces.append(_without_paths(piece, identity) if kind == "prose" else piece)
    return name, "".join(pieces)


def _kind_of(token: tuple[int, Any, str]) -> str:
    if token[1] in Comment.Preproc or token[1] in Comment.PreprocFile:
        return "directive"
    return "prose" if token[1] in Comment or token[1] in String else "code"


def _without_paths(prose: str, identity: Identity) -> str:
    lines = (COMMENT_MARK.split(line, maxsplit=1) for line in prose.split("\n"))
    return "\n".join(mark + identity.removed_from(rest, authored=True) for _, mark, rest in lines)


def _nested(value: Any, identity: Identity) -> Any:
    if isinstance(value, Mapping):
        return {
            identity.removed_from(key, authored=True): _nested(each, identity)
            for key, each in value.items()
            if not (isinstance(each, str) and IDENTIFYING_KEY.fullmatch(key))
        }
    if pd.api.types.is_list_like(value):
        return [_nested(each, identity) for each in value]
    return identity.removed_from(value) if isinstance(value, str) else value
