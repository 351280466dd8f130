"""The sources of a library's builds, and the options that compile them where they then lie."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.backends.build import Build, ambient_options
from kernelsweep.backends.compiler import toolchain
from kernelsweep.core.files import digest
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration.includes import FILE_FLAGS, FOLDER_FLAGS, SYSTEM, values_of
from kernelsweep.declaration.operation import Operation

NOT_OURS_TO_KEEP = ("-I", "-shared", "-Wl,", "--ptxas-options=-v", "--generate-line-info")
FOR_THE_LINKER = ("-l", "-L", "-Wl,", "-pthread")
SUFFIXES = {"c": ".c", "cuda": ".cu"}


@dataclass(frozen=True)
class Unit:
    """One build. Paths are relative to the library's folder."""

    build: Build
    main: str
    options: list[str]
    link_options: list[str]


class Sources:
    """The copies lie as the originals do, but do not tell where the project is."""

    def __init__(self, operation: Operation) -> None:
        self._roots = {
            "shipped": _plain(SHIPPED / "kernels"),
            "project": _plain(operation.folder.parent.parent),
        }
        self.files: dict[str, str] = {}

    def add(self, build: Build) -> Unit:
        includes, source = build.includes(), build.source
        given = [*ambient_options(build.language), *build.flags]
        folders = [self._place(folder) for folder in includes.folders if folder.is_dir()]
        given = list(self._moved(given))
        self.files |= {self._place(each.path, is_file=True): each.text for each in includes.headers}
        # An include such as "../x.h" passes through a folder that may hold nothing.
        self.files |= {f"{folder}/.keep": "" for folder in folders}
        name = Path(source.name)
        name = (
            name
            if name.suffix
            else Path(f"{name}-{digest(source.text)[:8]}{SUFFIXES[build.language]}")
        )
        self.files[main := f"{folders[0]}/{name.name}"] = source.text
        ours = toolchain(build.language).own_options(build)
        options = [f"-I{folder}" for folder in folders]
        options += [word for word in ours if not word.startswith(NOT_OURS_TO_KEEP)] + given
        linking = [w for w in options if w.startswith((*FOR_THE_LINKER, "-fopenmp"))]
        if build.language == "cuda":
            return Unit(build, main, options, [])
        return Unit(build, main, [w for w in options if not w.startswith(FOR_THE_LINKER)], linking)

    def _moved(self, options: Sequence[str]) -> Iterator[str]:
        flags = (*FOLDER_FLAGS, *FILE_FLAGS)
        for before, word in itertools.pairwise(["", *options]):
            flag = before if before in flags else next(filter(word.startswith, flags), "")
            path = word if before in flags else "".join(values_of([word], flag)) if flag else ""
            if path and Path(path).exists() and not SYSTEM.match(str(Path(path).absolute())):
                word = word.removesuffix(path) + self._place(Path(path), flag in FILE_FLAGS)
            yield word

    def _place(self, path: Path, is_file: bool = False) -> str:
        path = _plain(path)
        if not any(map(path.is_relative_to, self._roots.values())):
            self._roots[f"outside-{len(self._roots) - 1}"] = path.parent if is_file else path
        name, root = next(pair for pair in self._roots.items() if path.is_relative_to(pair[1]))
        return str(Path("sources", name, path.relative_to(root)))


def _plain(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
