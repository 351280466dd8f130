"""Compile CUDA with NVRTC, and hold a launch against its kernel as compiled. That needs neither a
GPU nor a driver."""

import re
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from kernelsweep.backends.arguments import encode_arguments
from kernelsweep.backends.build import (
    Build,
    EntryPoint,
    Parameter,
    Program,
    Snapshot,
    demangled,
    named,
    shorten,
)
from kernelsweep.core.errors import CompileError, LaunchError, Unavailable, unknown_name
from kernelsweep.declaration.plan import Launch

INSTALL_HINT = "install kernelsweep with the extra cuda12 or cuda13"
OVER_LIMIT = re.compile(
    r"uses too much (shared|constant|local) data|uses too much data|Insufficient registers"
    r"|[Rr]egister allocation failed|too many registers"
)
ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
PARAMETER = re.compile(r"\.param\s+(?:\.align\s+\d+\s+)?\.([a-z]+)(\d+)[^,\[]*(?:\[(\d+)\])?")
KINDS = {"f": "real", "b": "untyped"}  # from sm_100 on, PTX no longer says which


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise Unavailable(f"NVRTC is not installed; {INSTALL_HINT}") from error
    return nvrtc


def version(language: str) -> str:
    _, major, minor = _library().nvrtcVersion()
    return f"NVRTC {major}.{minor}"


@cache
def _include_flags() -> tuple[str, ...]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = (find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc"))
    return tuple(f"-I{folder}" for folder in dict.fromkeys(folders) if folder)


def preload() -> None:
    _library()
    _include_flags()


def own_options(build: Build) -> list[str]:
    ours = [f"--gpu-architecture={build.arch}", "--std=c++17", "--ptxas-options=-v"]
    return [*ours, "--generate-line-info", *_include_flags()]


def compile_to(build: Build, path: Path) -> Program:
    return compile_with_ptx(build, path)[0]


def compile_with_ptx(build: Build, path: Path) -> tuple[Program, str]:
    nvrtc, source = _library(), build.source
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as owned:
        folders = Snapshot.of(build, name_lines=True).write(Path(temporary))
        # NVRTC looks for headers beside the name that it is given.
        text, place = named(source.name, source.text).encode(), bytes(folders[0] / source.name)
        _, program = nvrtc.nvrtcCreateProgram(text, place, 0, [], [])
        owned.callback(nvrtc.nvrtcDestroyProgram, program)
        for name in build.templates:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        words = [*(f"-I{folder}" for folder in folders), *own_options(build), *build.options]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(words), [w.encode() for w in words])
        log = shorten(_fetch(program, "ProgramLog").decode(errors="replace"))
        if failed:
            raise (Unavailable if OVER_LIMIT.search(log) else CompileError)(log or failed.name)
        ptx = _fetch(program, "PTX").decode(errors="replace").rstrip("\0")
        entries = _entries(ptx)
        for name in build.templates:
            entries[name] = entries[nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()]
        path.write_bytes(_fetch(program, "CUBIN"))
        return Program("cuda", path, log, entries), ptx


def _fetch(program: Any, what: str) -> bytes:
    _, size = getattr(_library(), f"nvrtcGet{what}Size")(program)
    content = bytearray(size)
    getattr(_library(), f"nvrtcGet{what}")(program, content)
    return bytes(content)


def _entries(ptx: str) -> dict[str, EntryPoint]:
    """Each kernel under its symbol and, if that is a mangled C++ name, under its own name too."""
    entries = {}
    for symbol, declaration in ENTRY.findall(ptx):
        parameters = tuple(
            Parameter("bytes", int(count) * int(bits) // 8)
            if count
            else Parameter(KINDS.get(kind, "integer"), int(bits) // 8)
            for kind, bits, count in PARAMETER.findall(declaration)
        )
        entries[symbol] = EntryPoint(symbol, parameters)
        if name := demangled(symbol):
            entries[name] = entries[symbol]
    return entries


def entry_for(program: Program, launch: Launch) -> EntryPoint:
    entry = program.entries.get(launch.kernel)
    if entry is None:
        names = [name for name in program.entries if not name.startswith("_Z")]
        raise LaunchError(unknown_name("kernel", launch.kernel, names))
    if len(entry.parameters) != len(launch.arguments):
        raise LaunchError(
            f"{launch.kernel} takes {len(entry.parameters)} arguments, "
            f"but the plan passes {len(launch.arguments)}"
        )
    return entry


def encode_numbers(program: Program, launch: Launch) -> list[bytes | None]:
    """Each argument in the type that the kernel declares; None where an address is to come."""
    return encode_arguments(launch, entry_for(program, launch).parameters)
