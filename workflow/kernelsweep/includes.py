"""Find the headers that a source can include, without a compiler: NVRTC and OpenCL do not say
what they read. Where the text leaves a doubt, as under an `#if`, the header counts."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.files import read_text

INCLUDE = re.compile(
    r"""(?:^[ \t]*#?[ \t]*include(?:_next)?|__has_include\s*\()\s*["<']([^">'\n]+)[">']""",
    re.MULTILINE | re.IGNORECASE,
)
COMPUTED_INCLUDE = re.compile(r"""^[ \t]*#[ \t]*include\b[ \t]*[^\s"<]""", re.MULTILINE)
DIRECTIVE = re.compile(r"#[ \t]*(?:define|include)\b((?:\\\n|.)*)")
FILE_NAME = re.compile(r"[\w./+-]+\.[A-Za-z]\w*")
WORD = re.compile(r"[A-Za-z0-9]+")
SYSTEM = re.compile(r"/usr/(include|lib\w*|local/cuda[^/]*)(/|$)")
FURTHER_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|cu|f\d*)", re.IGNORECASE)
FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "--include-path")
FILE_FLAGS = ("-include", "-imacros", "--pre-include")


class Header(NamedTuple):
    name: str  # no other has it, and it does not tell where the project lies
    text: str
    path: Path
    own: bool  # found through the search folders, and not through an option or an absolute name


def values_of(options: Sequence[str], *flags: str) -> list[str]:
    """Of `-Ia`, `-I a` and `-I=a` alike."""
    return [
        word.removeprefix(flag).lstrip("= ") or following
        for word, following in itertools.pairwise([*options, ""])
        for flag in flags
        if word.startswith(flag)
    ]


class Includes:
    """`folders` are searched in order, and the source lies in the first. `known` has texts that
    take the place of files. Every other place is opened, whether or not a file is there."""

    def __init__(
        self,
        name: str,
        text: str,
        folders: Sequence[Path],
        options: Sequence[str] = (),
        known: Iterable[tuple[Path, str]] = (),
    ) -> None:
        self.links: list[tuple[str, str]] = []  # each file with each header that it includes
        self.folders = list(folders)  # those in which a compiler has to look
        self._own_folders = folders
        self._known = {os.path.normpath(path): text for path, text in known}
        named = (Path(each).absolute() for each in values_of(options, *FOLDER_FLAGS))
        self._other_folders = [f for f in named if f not in folders and not SYSTEM.match(str(f))]
        self._found: dict[tuple[str, bool], Header | None] = {}
        self._files = [main := Header(name, text, folders[0] / name, own=True)]
        further = filter(FURTHER_SOURCE.fullmatch, options)
        for forced in map(Path, [*values_of(options, *FILE_FLAGS), *further]):
            self._include(str(forced.absolute() if forced.exists() else forced), main)
        followed = 0
        while followed < len(self._files):
            file = self._files[followed]
            for included, is_quoted in _includes_in(file.text)[0]:
                self._include(included, file, is_quoted)
            followed += 1
            if followed == len(self._files):
                self._follow_computed(values_of(options, "-D", "--define-macro"))
        self.headers = self._files[1:]

    def _follow_computed(self, defines: list[str]) -> None:
        """`#include NAME` can name any file that the words of the macros spell."""
        if not (computing := [file for file in self._files if _includes_in(file.text)[1]]):
            return
        directives = (each for file in self._files for each in DIRECTIVE.findall(file.text))
        macros = " ".join([*defines, *directives])
        words = set(WORD.findall(macros))
        for file in computing:
            folders = dict.fromkeys([file.path.parent, *self._own_folders, *self._other_folders])
            spelt = sorted(name for folder in folders for name in _spelt_files(folder, words))
            for name in (*FILE_NAME.findall(macros), *spelt):
                self._include(name, file)

    def _include(self, name: str, file: Header, is_quoted: bool = True) -> None:
        if Path(name).is_absolute():
            found = [self._read(Path(name), Path(name).name, own=False)]
        else:
            # Options differ in the order of their folders, so a match in any of those counts.
            others = [self._read(folder / name, name, own=False) for folder in self._other_folders]
            found = [self._nearest(name, file, is_quoted), *others]
        self.links += [(file.name, header.name) for header in found if header]

    def _nearest(self, name: str, file: Header, is_quoted: bool) -> Header | None:
        beside = file.path.parent
        if header := self._read(beside / name, str(Path(file.name).parent / name), file.own):
            if file.own and not is_quoted and beside not in self.folders:
                self.folders.append(beside)  # compilers look beside only for `#include "..."`
            return header
        found = (self._read(folder / name, name, own=True) for folder in self._own_folders)
        return next(filter(None, found), None)

    def _read(self, path: Path, name: str, own: bool) -> Header | None:
        key = place, _ = os.path.normpath(path), own
        if key not in self._found:
            self._found[key] = None
            with suppress(OSError):
                text = self._known[place] if own and place in self._known else read_text(path)
                self._found[key] = header = Header(self._unused(name), text, path, own)
                self._files.append(header)
        return self._found[key]

    def _unused(self, name: str) -> str:
        taken, path = {file.name for file in self._files}, Path(os.path.normpath(name))
        numbered = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
        names = map(str, itertools.chain([path], numbered))
        return next(each for each in names if each not in taken)


@lru_cache(maxsize=1024)  # each configuration of a sweep asks about the same texts
def _includes_in(text: str) -> tuple[list[tuple[str, bool]], bool]:
    """The names, each with whether it is `#include "quoted"`; and whether another is computed."""
    named = [(each[1], "#" in each[0] and '"' in each[0]) for each in INCLUDE.finditer(text)]
    return named, bool(COMPUTED_INCLUDE.search(text))


def _spelt_files(folder: Path, words: set[str]) -> Iterator[str]:
    def is_spelt(part: str) -> bool:  # `##` joins words
        ends = range(1, len(part) + 1)
        return not part or any(part[:end] in words and is_spelt(part[end:]) for end in ends)

    for path in folder.glob("[!.]*"):
        if all(map(is_spelt, WORD.findall(path.stem))) and {*WORD.findall(path.suffix)} <= words:
            yield from (f"{path.name}/{each}" for each in _spelt_files(path, words))
            yield path.name
