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

from kernelsweep.core.files import read_text

INCLUDE = re.compile(
    r"""(?:^[ \t]*#?[ \t]*include(?:_next)?|__has_include\s*\()\s*["<']([^">'\n]+)[">']""",
    re.MULTILINE | re.IGNORECASE,
)
COMPUTED_INCLUDE = re.compile(
    r'^[ \t]*#[ \t]*include\b[ \t]*(?=[^\s"<])((?:\\\n|.)*)', re.MULTILINE
)
DEFINE = re.compile(r"#[ \t]*define\b((?:\\\n|.)*)")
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


class Folder(NamedTuple):
    path: Path
    own: bool
    prefix: str = ""  # of the names of its headers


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
        self._known = {os.path.normpath(path): text for path, text in known}
        self._own = [Folder(path, own=True) for path in folders]
        self._others = [
            Folder(path, own=False)
            for path in (Path(each).absolute() for each in values_of(options, *FOLDER_FLAGS))
            if path not in folders and not SYSTEM.match(str(path))
        ]
        self._found: dict[tuple[str, bool], Header | None] = {}
        self._files, self._names = [Header(name, text, folders[0] / name, own=True)], {name}
        further = filter(FURTHER_SOURCE.fullmatch, options)
        for forced in map(Path, [*values_of(options, *FILE_FLAGS), *further]):
            self._include(str(forced.absolute() if forced.exists() else forced), self._own[0])
        for file in self._files:  # it grows meanwhile
            beside = _folder_of(file)
            for included, is_quoted in _directives(file.text).includes:
                found = self._include(included, beside, is_quoted)
                self.links += [(file.name, header.name) for header in found]
            if file is self._files[-1]:
                self._follow_computed(values_of(options, "-D", "--define-macro"))
        self.headers = self._files[1:]

    def _include(self, name: str, beside: Folder, is_quoted: bool = True) -> list[Header]:
        nearest = self._read(beside, name)
        if nearest and nearest.own and not is_quoted and beside.path not in self.folders:
            self.folders.append(beside.path)  # compilers look beside only for `#include "..."`
        for folder in self._own:
            nearest = nearest or self._read(folder, name)
        # Options differ in the order of their folders, so a match in any of those counts.
        found = [nearest, *(self._read(folder, name) for folder in self._others)]
        return [header for header in found if header]

    def _follow_computed(self, defines: list[str]) -> None:
        """`#include NAME` can name any file that the words of the macros spell."""
        computing = [file for file in self._files if _directives(file.text).computes]
        if not computing:
            return
        macros = " ".join([*defines, *(_directives(file.text).macros for file in self._files)])
        words, names = set(WORD.findall(macros)), sorted(set(FILE_NAME.findall(macros)))
        for folder in dict.fromkeys([*map(_folder_of, computing), *self._own, *self._others]):
            for name in (*names, *sorted(_spelt_files(folder.path, words))):
                self._read(folder, name)

    def _read(self, folder: Folder, name: str) -> Header | None:
        if name.startswith("/"):
            folder, name = Folder(Path(name).parent, own=False), Path(name).name
        key = place, own = os.path.normpath(f"{folder.path}/{name}"), folder.own
        if key not in self._found:
            self._found[key], path = None, folder.path / name
            with suppress(OSError):
                text = self._known[place] if own and place in self._known else read_text(path)
                header = Header(self._new_name(Path(folder.prefix, name)), text, path, own)
                self._found[key] = header
                self._files.append(header)
        return self._found[key]

    def _new_name(self, wanted: Path) -> str:
        name, numbers = os.path.normpath(wanted), itertools.count(2)
        while name in self._names:
            name = os.path.normpath(wanted.with_stem(f"{wanted.stem} ({next(numbers)})"))
        self._names.add(name)
        return name


def _folder_of(file: Header) -> Folder:
    return Folder(file.path.parent, file.own, file.name.rpartition("/")[0])


class Directives(NamedTuple):
    includes: list[tuple[str, bool]]  # each name, and whether it is `#include "quoted"`
    computes: bool  # whether there is an `#include NAME`
    macros: str  # the text from which that could be made


@lru_cache(maxsize=4096)  # each configuration of a sweep asks about the same texts
def _directives(text: str) -> Directives:
    includes = [(each[1], "#" in each[0] and '"' in each[0]) for each in INCLUDE.finditer(text)]
    computed = COMPUTED_INCLUDE.findall(text)
    return Directives(includes, bool(computed), " ".join(computed + DEFINE.findall(text)))


def _spelt_files(folder: Path, words: set[str]) -> Iterator[str]:
    def is_spelt(part: str) -> bool:  # `##` joins words
        ends = range(1, len(part) + 1)
        return not part or any(part[:end] in words and is_spelt(part[end:]) for end in ends)

    for path in folder.glob("[!.]*"):
        if all(map(is_spelt, WORD.findall(path.stem))) and {*WORD.findall(path.suffix)} <= words:
            yield from (f"{path.name}/{each}" for each in _spelt_files(path, words))
            yield path.name
