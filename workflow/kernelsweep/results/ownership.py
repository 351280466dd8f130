"""Which files in a folder kernelsweep wrote, so that it overwrites and deletes no others."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic, file_digest, make_file, read_json

RECORD = ".kernelsweep-files"
NAMES_ONLY = ".files.json"  # what earlier releases kept in a report's folder
_SPARE_LINES = 100


class OwnFiles:
    """The record has a line for each write: the name, and the digests before and after.

    The last line of a name counts. Names are relative to the folder. `recognise` says from
    its content whether a file without a line is ours, as those of earlier releases are.
    """

    def __init__(self, folder: Path, recognise: Callable[[Path], bool] = lambda _: False) -> None:
        self.folder, self._recognise = folder, recognise
        self._record = folder / RECORD
        self._read()

    def names(self) -> set[str]:
        """All that were written and are still there, whether or not somebody has changed them."""
        inside = self.folder.resolve()
        return {
            name
            for name in self._digests.keys() | self._listed
            if (path := self.folder / name).is_file() and path.resolve().is_relative_to(inside)
        }

    def is_ours(self, name: str) -> bool:
        """Whether nothing of anybody else's is lost if the file is replaced."""
        path = self.folder / name
        if not path.is_file():
            return not os.path.lexists(path) and not any(map(Path.is_file, path.parents))
        content = file_digest(path)
        if content not in self._digests.get(name, ()):
            self._read()  # another process may have written it
        if name in self._digests:
            return content in self._digests[name]
        return name in self._listed or self._recognise(path)

    def require_ours(self, *names: str) -> None:
        if foreign := [str(self.folder / name) for name in names if not self.is_ours(name)]:
            raise InputError(
                f"refusing to overwrite or delete {', '.join(foreign)}: not written by "
                "kernelsweep, or changed since. Move it away, or delete it if it is a damaged "
                "file of kernelsweep's, and run again"
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a path to write to, which takes the place of `name` once it is whole."""
        path = self.folder / name
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as until_renamed, atomic(path) as partial:
            yield partial
            new = file_digest(partial)
            until_renamed.enter_context(self._lock())  # so that the last line tells of the file
            old = file_digest(path) if path.is_file() else None
            if old != new:
                self.require_ours(name)
            self._note(name, [new, old] if old else [new])

    def copy_from(self, source: Path, names: Sequence[str]) -> None:
        """Bring in the files that differ, in this order. If one is refused, none is written."""
        new = {name: file_digest(source / name) for name in names}
        present = [name for name in names if (self.folder / name).is_file()]
        same = {name for name in present if file_digest(self.folder / name) == new[name]}
        self.require_ours(*(name for name in names if name not in same))
        for name in names:
            if name not in same:
                with self.writing(name) as partial:
                    shutil.copyfile(source / name, partial)
            elif new[name] not in self._digests.get(name, ()):
                self.adopt(name)

    def adopt(self, name: str) -> None:
        """Record a file as it is. The caller knows from its content that kernelsweep wrote it."""
        with self._lock():
            self._note(name, [file_digest(self.folder / name)])

    def remove(self, name: str) -> None:
        self.require_ours(name)
        (self.folder / name).unlink(missing_ok=True)

    def remove_names_only(self) -> None:
        """For when each file that an earlier release listed has a digest, or is gone."""
        if self._listed & self._digests.keys():
            (self.folder / NAMES_ONLY).unlink(missing_ok=True)

    def _lock(self) -> FileLock:
        return FileLock(self.folder / f"{RECORD}.lock", mode=0o666)

    def _read(self) -> None:
        self._digests: dict[str, list[str]] = {}
        self._listed: set[str] = set()
        lines = self._record.read_bytes().split(b"\n") if self._record.exists() else []
        self._lines = len(lines)
        for line in lines:
            with suppress(ValueError, TypeError):  # torn or damaged
                name, digests = json.loads(line)
                self._digests[str(name)] = list(digests)
        with suppress(FileNotFoundError, ValueError, TypeError):
            self._listed = set(map(str, read_json(self.folder / NAMES_ONLY)))

    def _note(self, name: str, digests: list[str]) -> None:
        if self._lines > 2 * len(self._digests) + _SPARE_LINES:
            self._compact()
        with make_file(self._record).open("a", encoding="utf-8") as file:
            file.write(_line(name, digests))
        self._digests[name] = digests
        self._lines += 1

    def _compact(self) -> None:
        self._read()
        kept = [_line(*each) for each in self._digests.items() if (self.folder / each[0]).exists()]
        with atomic(self._record) as partial:
            partial.write_text("".join(kept), encoding="utf-8")
        self._read()


def _line(name: str, digests: list[str]) -> str:
    return "\n" + json.dumps([name, digests])  # the break comes first, to close a torn line
