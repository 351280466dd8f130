"""What the tables say of an operation itself: its sources, its files and how it was run."""

import inspect
import json
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from kernelsweep.backends.build import COMPILERS, Build, compiler_command
from kernelsweep.backends.compiler import toolchain
from kernelsweep.config.settings import Settings
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.files import read_text
from kernelsweep.core.records import Row
from kernelsweep.core.stamps import is_project_file, is_source
from kernelsweep.declaration.catalogue import DECLARATION
from kernelsweep.declaration.contenders import Contender, Implementation
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.sources import Source, files_of, sample_source, source_path
from kernelsweep.results.identity import is_own, listed, withheld

ALWAYS_TOLD = ("suite", "seed", "strategy", "budget")
TOLD_IF_SET = (
    "tag kernels c_compiler fortran_compiler cores timeout problems budget_seconds objective shapes"
)
LARGEST_HASHED = 2**26  # bytes: the tables are written in every run


def catalogue_rows(operation: Operation, read: Iterable[str]) -> list[Row]:
    """`read` has the names in the stamps of its measurements."""

    def text_of(contender: Contender) -> Row:
        function = contender.function
        if file := contender.file:
            return listed([(file.name, read_text(file))], {file.name: file}, project)
        if operation.source:
            return {}
        with suppress(OSError, TypeError):
            if is_own(Path(inspect.getfile(function)), project):
                return {DECLARATION: inspect.getsource(function)}
        return {}

    def row(contender: Contender, kind: str, language: str, space: Row, texts: Row) -> Row:
        return {
            "operation": operation.name,
            "selected": True,
            "definition": operation.description,
            "problem": operation.source and Path(operation.source.files.problem).name,
            "implementation": contender.name,
            "kind": kind,
            "language": language,
            "description": contender.description,
            "parameters": json.dumps(space),
            "sources": json.dumps(texts),
        }

    rows, project = [], [Path.cwd(), operation.folder.parent]
    for each in operation.implementations.values():
        texts, command = text_of(each) if each.is_callable else {}, None
        if source := sample_source(operation, each):
            main = {} if callable(each.source) else {source.name: source_path(operation, each)}
            paths = dict(source.paths) | main
            texts = listed([(source.name, source.text), *source.headers], paths, project)
            command = _command(each, source)
        rows.append(row(each, "kernel", each.language, each.tune, texts) | {"command": command})
    for baseline in operation.baselines.values():
        rows.append(row(baseline, "baseline", "python", baseline.tune, text_of(baseline)))
    for first in rows[:1]:
        first["files"] = json.dumps(_files(operation, read, project))
    return rows


def settings_text(settings: Settings, operation: str) -> str:
    """The keys of the config that bear on this operation's results, as far as they are set."""
    given, defaults = asdict(settings), asdict(Settings())
    given |= {f"{each}_compiler": os.environ.get(name) for each, (name, _) in COMPILERS.items()}
    told = {key: given[key] for key in ALWAYS_TOLD} | {"budget": settings.sweep_budget}
    told |= {
        k: given[k] for k in [*TOLD_IF_SET.split(), "strategy_options"] if given[k] != defaults[k]
    }
    if own := settings.overrides.get(operation):
        told["overrides"] = {operation: own}
    return json.dumps(told, default=str).replace(f'"{Path.home()}/', '"~/')


def _command(implementation: Implementation, source: Source) -> str | None:
    language = implementation.language
    build = Build(language, source, flags=implementation.flags, arch="sm_XX")
    with suppress(Unavailable):
        program = compiler_command(language) if language in COMPILERS else []
        ours = [w for w in toolchain(language).own_options(build) if not w.startswith("-I")]
        return shlex.join([*program[:1], *ours, *program[1:], *build.flags])
    return None


def _files(operation: Operation, read: Iterable[str], project: list[Path]) -> dict[str, str]:
    """By their place in a project whose operations are in `kernels/`. Data is only named."""
    kernels, files = operation.folder.parent.absolute(), {}
    paths = [
        operation.folder / name for name in (DECLARATION, *sorted(filter(is_project_file, read)))
    ]
    sources = [
        path for each in operation.implementations.values() for path in files_of(operation, each)
    ]
    for path in dict.fromkeys(Path(os.path.normpath(p.absolute())) for p in paths + sources):
        if path.is_relative_to(kernels):
            name = str("kernels" / path.relative_to(kernels))
        elif path.is_relative_to(Path.cwd()):
            name = str(path.relative_to(Path.cwd()))
        else:
            continue
        if not path.is_file():
            continue
        if (is_source(path) or path in sources) and is_own(path, project):
            files[name] = read_text(path)
        elif path.stat().st_size <= LARGEST_HASHED:
            files[name] = withheld(path.read_bytes())
    return files
