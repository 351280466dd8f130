"""Kernel source text, with the headers that it includes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import digest, read_text
from kernelsweep.core.named_arguments import call, location
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.includes import Includes
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.space import default_config


@dataclass(frozen=True)
class Source:
    """The text that a compiler is given, whatever happens to the files meanwhile."""

    name: str
    text: str
    headers: tuple[tuple[str, str], ...] = ()  # a name that no other has, and the text
    links: str = ""  # a digest of which include means which header
    folders: tuple[Path, ...] = (Path(os.devnull),)  # to search; this default holds no file
    paths: tuple[tuple[str, Path], ...] = ()  # of headers; one without lies beside the source

    @cached_property
    def digest(self) -> str:
        """It does not depend on where the files lie."""
        return digest(self.name, self.text, self.headers, self.links)

    def includes(self, options: Sequence[str]) -> Includes:
        """With all of a compiler's options, which may bring in further headers."""
        paths = dict(self.paths)
        known = [(paths.get(name, self.folders[0] / name), text) for name, text in self.headers]
        return Includes(self.name, self.text, self.folders, options, known)


def gather(name: str, text: str, folders: Sequence[Path], options: Sequence[str] = ()) -> Source:
    """Follow includes through `folders`, and through those that a compiler's `options` name."""
    searched = tuple(dict.fromkeys(folder.absolute() for folder in folders))
    found = Includes(name, text, searched, options)
    headers = tuple((header.name, header.text) for header in found.headers)
    paths = tuple((header.name, header.path) for header in found.headers)
    return Source(name, text, headers, digest(found.links), searched, paths)


def find(name: str, folders: Sequence[Path]) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def search_folders(operation: Operation) -> list[Path]:
    return [operation.folder, operation.folder.parent / "include", SHIPPED / "kernels/include"]


def source_path(operation: Operation, implementation: Implementation) -> Path:
    """The main file of an implementation whose source is not generated."""
    assert isinstance(implementation.source, str)
    folders = search_folders(operation)
    if path := find(implementation.source, folders):
        return path
    present = [each.name for folder in folders for each in folder.glob("*.*")]
    problem = unknown_name("source file", implementation.source, present)
    raise InputError(f"{location(implementation.function)}: {problem}")


def source_of(
    operation: Operation, implementation: Implementation, values: Mapping[str, Any]
) -> Source:
    """`values` are offered to a function that generates the source."""
    folders, options = search_folders(operation), every_option(implementation)
    if callable(implementation.source):
        return gather(implementation.name, call(implementation.source, values), folders, options)
    path = source_path(operation, implementation)
    return _read_once(path, (path.parent, *folders), options)


def sample_source(operation: Operation, implementation: Implementation) -> Source | None:
    """The source; if it is generated, that of the default configuration at the first size."""
    if implementation.is_callable:
        return None
    if implementation.has_source_file:
        return source_of(operation, implementation, {})
    values = {**operation.cases("default", "gpu")[0].dimensions, "device": COMPILE_TARGETS[-1]}
    try:
        config = default_config(implementation, values)
        return None if config is None else source_of(operation, implementation, values | config)
    except InputError:
        raise
    except Exception:
        return None  # it becomes a row in the results


def files_of(operation: Operation, implementation: Implementation) -> list[Path]:
    source = sample_source(operation, implementation)
    main = [source_path(operation, implementation)] if implementation.has_source_file else []
    headers = [path for _, path in source.paths] if source else []
    return [Path(os.path.normpath(path.absolute())) for path in main + headers]


def every_option(implementation: Implementation) -> tuple[str, ...]:
    """Those of all configurations together: a tuning parameter may choose a header."""
    macros = (
        f"-D{name}={macro_text(value)}"
        for name, values in implementation.tune.items()
        for value in values
    )
    return (*implementation.flags, *macros)


def macro_text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


@cache
def _read_once(path: Path, folders: tuple[Path, ...], options: tuple[str, ...]) -> Source:
    """A job compiles the text that its output is named for, whatever is edited meanwhile."""
    return gather(path.name, read_text(path), folders, options)
