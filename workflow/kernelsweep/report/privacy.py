"""Take user names, host names and absolute paths out of the tables before they are published."""

import getpass
import json
import re
import socket
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

LONGEST_CODE_LIKE_NAME = 4  # max, lane, tid

# Names that say nothing about anyone, and that are also ordinary words.
_ANONYMOUS = {
    "root",
    "user",
    "admin",
    "test",
    "host",
    "localhost",
    "runner",
    "ubuntu",
    "gpu",
    "cpu",
}
_IDENTIFYING_KEY = re.compile(r"(host|user|node|login)(_?name)?|(\w+_)?(uuid|serial)", re.I)

_JSON_COLUMNS = {
    "config",
    "default_config",
    "dimensions",
    "details",
    "parameters",
    "sources",
    "conditions",
    "fingerprint",
}
_VOCABULARY_COLUMNS = {"status", "kind", "origin", "language", "unit", "bound", "flags", "check"}
_AUTHORED_COLUMNS = {"operation", "implementation", "definition", "description", "sources"}

_LETTER = r"[^\s/\\'\"<>|:;,()\[\]{}*]"
_BEFORE_PATH = r"(?:(?<![\w/.)\]*<}])|(?<=\s-[IL])|(?<=^-[IL])|(?<=file://))"
_ANY_PATH = re.compile(
    rf"{_BEFORE_PATH}/(?:{_LETTER}+/)+({_LETTER}*)|\b[A-Z]:\\(?:{_LETTER}+\\)+({_LETTER}*)"
)
_USUAL_ROOTS = {
    *("home", "Users", "root", "tmp", "usr", "opt", "var", "etc", "mnt", "media", "srv"),
    *("scratch", "work", "data", "project", "projects", "nfs", "gpfs", "lustre"),
}


class Scrubber:
    """What authors wrote is treated gently: `a /b/c` may be arithmetic, and a user called `max`
    must not rewrite the kernels. What machines wrote loses every path and name."""

    def __init__(
        self, users: Collection[str], hosts: Iterable[str], folders: Iterable[Path]
    ) -> None:
        hosts = {part for host in hosts for part in (host, host.partition(".")[0])}
        self._users, self._hosts = _words(users), _words(hosts)
        self._authors = _words(user for user in users if len(user) > LONGEST_CODE_LIKE_NAME)
        # These may hold spaces, at which the pattern for any path would stop.
        known = sorted({str(each) for each in folders if len(each.parts) > 1}, key=len)[::-1]
        self._folders = re.compile(rf"{_BEFORE_PATH}(?:{_any_of(known)})(?![\w-])")
        self._roots = {*_USUAL_ROOTS, *(Path(folder).parts[1] for folder in known)}

    @classmethod
    def for_run(cls, environment: pd.DataFrame) -> "Scrubber":
        """Knows this machine, and any other that the run's details name."""
        users, hosts = {Path.home().name}, {socket.gethostname()}
        with suppress(KeyError, OSError):  # a container's user may have no name
            users.add(getpass.getuser())
        for details in environment["details"].dropna():
            for key, value in json.loads(details or "{}").items():
                if _IDENTIFYING_KEY.fullmatch(key) and isinstance(value, str):
                    (users if key.lower().startswith(("user", "login")) else hosts).add(value)
        return cls(users, hosts, [Path.cwd(), Path.home()])

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        private = [name for name in table.columns if _IDENTIFYING_KEY.fullmatch(name)]
        clean = table.drop(columns=private)
        for name in set(clean.columns) - _VOCABULARY_COLUMNS:
            if pd.api.types.is_string_dtype(clean[name].dtype):
                clean[name] = self._column(name, clean[name])
        return clean

    def text(self, text: str, authored: bool = False) -> str:
        def shortened(path: re.Match[str]) -> str:
            if authored and path[1] is not None and path[0].split("/")[1] not in self._roots:
                return path[0]
            return f"…/{self._users.sub('user', path[1] or path[2] or '')}"

        # A known folder becomes a plain one first, so that the rest of its path goes with it.
        text = _ANY_PATH.sub(shortened, self._folders.sub("/tmp/user", text))
        text = self._hosts.sub("host", text)
        return (self._authors if authored else self._users).sub("user", text)

    def _column(self, name: str, values: pd.Series) -> pd.Series:
        authored = name in _AUTHORED_COLUMNS

        @cache
        def scrubbed(text: str) -> str:
            if name not in _JSON_COLUMNS or not text:
                return self.text(text, authored)
            return json.dumps(self._nested(json.loads(text), authored), ensure_ascii=False)

        return values.map(lambda v: scrubbed(v) if isinstance(v, str) else self._nested(v, False))

    def _nested(self, value: Any, authored: bool) -> Any:
        if isinstance(value, Mapping):
            return {
                self.text(key, authored=True): self._nested(each, authored)
                for key, each in value.items()
                if not (isinstance(each, str) and _IDENTIFYING_KEY.fullmatch(key))
            }
        if pd.api.types.is_list_like(value):
            return [self._nested(each, authored) for each in value]
        return self.text(value, authored) if isinstance(value, str) else value


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, texts)) or "(?!)"


def _words(names: Iterable[str]) -> re.Pattern[str]:
    telling = sorted({name for name in names if len(name) > 1} - _ANONYMOUS, key=len, reverse=True)
    return re.compile(rf"(?<![^\W_])(?:{_any_of(telling)})(?![^\W_])")
