"""Compile ahead on all allowed cores, through a cache that is keyed by content."""

import importlib
import os
import pickle
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from types import ModuleType

from kernelsweep.backends.build import Build, Program, cache_folder
from kernelsweep.files import atomic, digest

CACHE_VERSION = 1
# Each has `version(language)` and `compile_to(build, path)`.
TOOLCHAINS = {
    "cuda": "nvrtc",
    "c": "gcc",
    "fortran": "gcc",
    "opencl": "opencl",
    "host": "host_code",
}


def toolchain(language: str) -> ModuleType:
    return importlib.import_module(f"kernelsweep.backends.{TOOLCHAINS[language]}")


def compile_cached(build: Build) -> Program:
    """Failures are not kept: their cause may lie outside the source."""
    tools = toolchain(build.language)
    key = digest(
        replace(build, source=replace(build.source, text="", headers=())),
        build.source.digest,
        tools.version(build.language),
        CACHE_VERSION,
    )
    binary = cache_folder() / key[:2] / f"{key}.bin"
    record = binary.with_suffix(".pickle")
    try:
        program, nbytes = pickle.loads(record.read_bytes())
        if binary.stat().st_size == nbytes:
            return replace(program, path=binary)
    except (FileNotFoundError, EOFError, pickle.UnpicklingError):
        pass  # absent, or cut short by a power failure
    with atomic(binary) as partial:
        program = tools.compile_to(build, partial)
    with atomic(record) as partial:
        partial.write_bytes(pickle.dumps((program, binary.stat().st_size)))
    return replace(program, path=binary)


class CompilePool:
    """Threads will do: NVRTC releases the interpreter lock and the other compilers are programs."""

    def __init__(self, cores: int, niceness: int = 8) -> None:
        self.cores = cores
        # Trials come first. On Linux, each thread has a niceness of its own.
        self._threads = ThreadPoolExecutor(cores, initializer=os.nice, initargs=(niceness,))
        self._programs: dict[Build, Future[Program]] = {}

    def submit(self, build: Build) -> Future[Program]:
        if build not in self._programs:
            self._programs[build] = self._threads.submit(compile_cached, build)
        return self._programs[build]

    def unfinished(self) -> list[Future[Program]]:
        return [future for future in self._programs.values() if not future.done()]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
