"""Compile ahead on all allowed cores, through a cache that is keyed by content."""

import importlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.backends import nvcc
from kernelsweep.backends.binaries import code_digest
from kernelsweep.backends.build import (
    Build,
    EntryPoint,
    Parameter,
    Program,
    ambient_options,
    cache_folder,
)
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.files import atomic, digest, file_digest
from kernelsweep.declaration.includes import SYSTEM, values_of

CACHE_VERSION = 3  # raise it when the same options give another binary, or the record changes
LINKED = re.compile(r"@.+|[^-].*\.(o|a|so[.\d]*)")

# Each has `version(language)`, `own_options(build)` and `compile_to(build, path)`.
TOOLCHAINS = {"cuda": "nvrtc", "c": "gcc", "fortran": "gcc", "host": "gcc", "opencl": "opencl"}
TOOLCHAINS["python"] = "callables"  # it has only a version


def toolchain(language: str) -> ModuleType:
    return importlib.import_module(f"kernelsweep.backends.{TOOLCHAINS[language]}")


def compiler_version(language: str) -> str:
    try:
        return toolchain(language).version(language)
    except Unavailable:
        return "absent"


def compile_cached(build: Build) -> Program:
    """Failures are not kept: their cause may lie outside the source.

    Hit, miss or failure, this opens each file outside the source that the program depends on, and
    each place where a new one would take precedence. That is how a job learns of them.
    """
    key = build_key(build)
    record = cache_folder() / key[:2] / f"{key}.json"
    if program := _restore(build, record):
        return program
    record.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=record.parent) as temporary:
        program = toolchain(build.language).compile_to(build, Path(temporary, "program.bin"))
        # Named by content, since a process that has loaded a path does not read it again.
        checksum, code = _checksum(program.path), code_digest(program)
        binary = program.path.replace(record.with_suffix(f".{checksum}.bin"))
    content = json.dumps([checksum, code, program.log, program.entries, _checksums(program.read)])
    if build_key(build) == key:  # or a file was edited while the compiler read it
        with atomic(record) as partial:
            partial.write_text(json.dumps([digest(content), content]))
    return replace(program, path=binary, code=code)


def build_key(build: Build) -> str:
    tools, source, includes = toolchain(build.language), build.source, build.includes()
    given = [*ambient_options(build.language), *build.options]
    return digest(
        (CACHE_VERSION, build.language, tools.version(build.language)),
        (tools.own_options(build), given, build.arch, build.templates),
        build.language == "cuda" and nvcc.has_host_code(build.source) and nvcc.version(),
        (source.name, source.text, includes.links),
        [(header.name, header.text) for header in includes.headers],
        _checksums(_linked_files(given)),
    )


def _restore(build: Build, record: Path) -> Program | None:
    """None unless the record and its binary are whole, and what the compiler read is unchanged."""
    with suppress(FileNotFoundError, ValueError):
        seal, content = json.loads(record.read_bytes())
        checksum, code, log, listed, read = json.loads(content)
        binary = record.with_suffix(f".{checksum}.bin")
        if (digest(content), _checksum(binary), _checksums(read)) == (seal, checksum, read):
            entries = {
                kernel: EntryPoint(symbol, tuple(Parameter(*each) for each in parameters))
                for kernel, (symbol, parameters) in listed.items()
            }
            return Program(build.language, binary, log, entries, tuple(read), code)
    return None


def _linked_files(options: list[str]) -> list[str]:
    """Object files, libraries and files of further options, wherever they may be."""
    folders, libraries = values_of(options, "-L"), values_of(options, "-l")
    names = [f"lib{library}.{suffix}" for library in libraries for suffix in ("so", "a")]
    named = [word.removeprefix("@") for word in options if LINKED.fullmatch(word)]
    return [*named, *(f"{folder}/{name}" for folder in folders for name in names)]


def _checksums(files: Iterable[str]) -> dict[str, str | None]:
    return {file: _checksum(Path(file)) for file in files if not SYSTEM.match(file)}


def _checksum(path: Path) -> str | None:
    with suppress(OSError):
        return file_digest(path)
    return None


class CompilePool:
    """Threads will do: NVRTC releases the interpreter lock and the other compilers are programs."""

    def __init__(self, cores: int, niceness: int = 8) -> None:
        self.cores = cores
        # Trials come first. On Linux, each thread has a niceness of its own.
        self._threads = ThreadPoolExecutor(cores, initializer=os.nice, initargs=(niceness,))
        self._programs: dict[Build, Future[Program]] = {}
        self._others: list[Future[object]] = []

    def submit(self, build: Build) -> Future[Program]:
        if build not in self._programs:
            self._programs[build] = self._threads.submit(compile_cached, build)
        return self._programs[build]

    def run(self, work: Callable[[], object]) -> Future[object]:
        """Other work that takes a core."""
        self._others.append(self._threads.submit(work))
        return self._others[-1]

    def unfinished(self) -> list[Future[Any]]:
        futures: list[Future[Any]] = [*self._programs.values(), *self._others]
        return [future for future in futures if not future.done()]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
