"""Kernel source text, with the project's headers that it includes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from kernelsweep.calling import call, location
from kernelsweep.device import COMPILE_TARGETS
from kernelsweep.errors import InputError, unknown_name
from kernelsweep.files import digest, read_text
from kernelsweep.operation import Implementation, Operation
from kernelsweep.paths import SHIPPED
from kernelsweep.space import default_config

INCLUDE = re.compile(r"""^\s*#?\s*include\s*["<']([^">'\n]+)[">']""", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """All the text that a compiler sees, so that its digest covers all that can change."""

    name: str
    text: str
    headers: tuple[tuple[str, str], ...] = ()  # the name as included, and the text

    @cached_property
    def digest(self) -> str:
        return digest(self.name, self.text, self.headers)

    @cached_property
    def words(self) -> frozenset[str]:
        texts = [self.text, *(text for _, text in self.headers)]
        return frozenset(re.findall(r"[A-Za-z_]\w*", "\n".join(texts)))


def gather(name: str, text: str, folders: Sequence[Path]) -> Source:
    """Follow includes through `folders`. What is not found there is left to the compiler."""
    headers: dict[str, str] = {}
    pending = [(text, folders[0])]
    while pending:
        including, beside = pending.pop()
        for included in INCLUDE.findall(including):
            path = find(included, [beside, *folders])
            if path and included not in headers:
                headers[included] = read_text(path)
                pending.append((headers[included], path.parent))
    return Source(name, text, tuple(headers.items()))


def find(name: str, folders: Sequence[Path]) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def search_folders(operation: Operation) -> list[Path]:
    return [operation.folder, operation.folder.parent / "include", SHIPPED / "kernels/include"]


def source_of(
    operation: Operation, implementation: Implementation, values: Mapping[str, Any]
) -> Source:
    """`values` are offered to a function that generates the source."""
    folders = search_folders(operation)
    if callable(implementation.source):
        return gather(implementation.name, call(implementation.source, values), folders)
    path = source_path(operation, implementation)
    return _read_once(path, (path.parent, *folders))


def source_path(operation: Operation, implementation: Implementation) -> Path:
    folders, name = search_folders(operation), str(implementation.source)
    path = find(name, folders)
    if path is None:
        present = [each.name for folder in folders for each in folder.glob("*.*")]
        problem = unknown_name("source file", name, present)
        raise InputError(f"{location(implementation.function)}: {problem}")
    return path


@cache
def _read_once(path: Path, folders: tuple[Path, ...]) -> Source:
    """A job compiles the text that its output is named for, whatever is edited meanwhile."""
    return gather(path.name, read_text(path), folders)


def sample_source(operation: Operation, implementation: Implementation) -> Source | None:
    """The source; if it is generated, that of the default configuration at the first size."""
    if not callable(implementation.source):
        return source_of(operation, implementation, {})
    values = {**operation.cases("default", "gpu")[0].dimensions, "device": COMPILE_TARGETS[-1]}
    try:
        return source_of(
            operation, implementation, values | (default_config(implementation, values) or {})
        )
    except InputError:
        raise
    except Exception:
        return None  # it becomes a row in the results
