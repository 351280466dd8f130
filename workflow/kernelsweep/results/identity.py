"""Keep who measured, and where, out of the results: names, paths, and other people's files."""

import getpass
import hashlib
import re
import socket
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import REPEAT
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration.includes import FILE_FLAGS, FOLDER_FLAGS

WITHHELD = "Not included. SHA-256: "
LONGEST_CODE_LIKE_NAME = 4  # max, lane, tid
MESSAGES = ("message", "metric_note", "energy_note")
# Names that say nothing about anyone, and that are also ordinary words.
ANONYMOUS = "root user admin test host localhost runner ubuntu gpu cpu"

_WORD = r"[^\s/\\'\"<>|:;,()\[\]{}*]+"
# A space is part of a folder's name unless an option or a path follows: cutting too much is safe.
_FOLDER = rf"{_WORD}(?: (?![-~.…]){_WORD})*"
_FLAGS = "|".join(
    rf"(?<={flag})(?<![\w-]{flag})" for flag in (*FOLDER_FLAGS, *FILE_FLAGS, "-L", "-B")
)
_START = rf"(?:(?<![\w/.)\]*<}}…])(?!(?<=:)//)|(?<=file://)|{_FLAGS})"
_ENDING = rf"({_WORD})?"
_PATHS = (
    rf"(?<=['\"])~?/+\w[^'\"\n]*/{_ENDING}(?=[^'\"\n/]*['\"])",
    rf"{_START}(?:~(?=/)|/+{_FOLDER})/+(?:{_FOLDER}/+)*{_ENDING}",
    rf"\b[A-Z]:\\(?:{_FOLDER}\\)+{_ENDING}",
)
ABSOLUTE_PATH = re.compile("|".join(_PATHS))
OUTSIDE_PATH = re.compile("|".join([*_PATHS, rf"{_START}\.\./+(?:{_FOLDER}/+)*{_ENDING}"]))


class Identity:
    def __init__(
        self,
        users: Collection[str],
        hosts: Iterable[str],
        project: Path,
        is_in_code: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """A short user name that `is_in_code` is an ordinary word of the sources."""
        hosts = {part for host in hosts for part in (host, host.partition(".")[0])}
        self._users, self._hosts = _words(users), _words(hosts)
        self._authors = _words(
            user
            for user in set(users).difference(ANONYMOUS.split())
            if len(user) > LONGEST_CODE_LIKE_NAME or not is_in_code(user)
        )
        self._project = re.compile(rf"{_START}{re.escape(str(project))}/(?=\w)")

    @classmethod
    def here(cls, is_in_code: Callable[[str], bool] = lambda _: True) -> "Identity":
        users = {Path.home().name}
        with suppress(KeyError, OSError):  # a container's user may have no name
            users.add(getpass.getuser())
        return cls(users, [socket.gethostname()], Path.cwd(), is_in_code)

    def without_names(self, text: str, authored: bool = False) -> str:
        """In what authors wrote, a user called `max` is more likely a word."""
        return (self._authors if authored else self._users).sub(
            "user", self._hosts.sub("host", text)
        )

    def removed_from(self, text: str, authored: bool = False) -> str:
        """A path in the project becomes relative, and any other its last part."""

        def shortened(path: re.Match[str]) -> str:
            return "…/" + self.without_names("".join(filter(None, path.groups())))

        paths = ABSOLUTE_PATH if authored else OUTSIDE_PATH
        return self.without_names(paths.sub(shortened, self._project.sub("", text)), authored)

    def removed_from_messages(self, rows: Any) -> Any:
        """Of rows, however they are nested. The command that repeats a fault must still work."""
        if isinstance(rows, list):
            return list(map(self.removed_from_messages, rows))
        if not isinstance(rows, Mapping):
            return rows
        clean = {name: self.removed_from_messages(each) for name, each in rows.items()}
        for name in MESSAGES:
            if clean.get(name) and isinstance(clean[name], str):
                words, *command = clean[name].partition(REPEAT)
                clean[name] = self.removed_from(words) + "".join(command)
        return clean


def is_own(path: Path, folders: Iterable[Path]) -> bool:
    """Whether a file is the project's or ours. A link counts as what it points to."""
    path = path.resolve()
    is_inside = any(path.is_relative_to(folder.resolve()) for folder in folders)
    is_installed = path.is_relative_to(Path(sys.prefix).resolve())
    return (is_inside and not is_installed) or path.is_relative_to(SHIPPED.resolve() / "kernels")


def withheld(content: bytes) -> str:
    return WITHHELD + hashlib.sha256(content).hexdigest()


def listed(
    texts: Iterable[tuple[str, str]], paths: Mapping[str, Path], folders: Collection[Path]
) -> dict[str, str]:
    """A file from outside the project is given by its base name and hash. Generated text has no
    path."""
    return dict(
        (Path(name).name, withheld(paths[name].read_bytes()))
        if name in paths and not is_own(paths[name], folders)
        else (name, text)
        for name, text in texts
    )


def _words(names: Iterable[str]) -> re.Pattern[str]:
    telling = {name for name in names if len(name) > 1}.difference(ANONYMOUS.split())
    any_of = "|".join(map(re.escape, sorted(telling, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{any_of})(?![^\W_])")
