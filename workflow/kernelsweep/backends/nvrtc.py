"""Compile CUDA with NVRTC, and hold a launch against its kernel as compiled. That needs neither a
GPU nor a driver."""

import re
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from kernelsweep.backends import nvcc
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
from kernelsweep.core.device import arch_number
from kernelsweep.core.errors import CompileError, LaunchError, Unavailable, unknown_name
from kernelsweep.declaration.plan import Launch

INSTALL_HINT = "install kernelsweep with the extra cuda12 or cuda13"
OVER_LIMIT = re.compile(
    r"uses too much (shared|constant|local) data|uses too much data|Insufficient registers"
    r"|[Rr]egister allocation failed|too many registers"
)
# They concern host code, or NVRTC behaves so anyway.
ONLY_FOR_NVCC = re.compile(
    r"-O\d?$|-g$|-Xcompiler|--compiler-options|-[lL](?!ineinfo)|-Wall|-ccbin|--compiler-bindir"
    r"|-m64|--machine|--?(expt-)?(relaxed-constexpr|extended-lambda)"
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
    """Both compilers refuse an option that is given twice, and the user's wins."""
    ours = {
        r"--?(arch|gpu-architecture)\b": f"--gpu-architecture={build.arch}",
        r"--?std\b": "--std=c++17",
        r"-lineinfo|--generate-line-info|-G$|--device-debug": "--generate-line-info",
    }
    kept = [own for like, own in ours.items() if not any(re.match(like, w) for w in build.flags)]
    return [*kept, "--ptxas-options=-v", *_include_flags()]


def compile_to(build: Build, path: Path) -> Program:
    return compile_with_ptx(build, path)[0]


def compile_with_ptx(build: Build, path: Path) -> tuple[Program, str]:
    try:
        try:
            log, ptx, symbols = _compile(build, path)
        except CompileError as refusal:
            if not nvcc.has_host_code(build.source):
                raise
            ours = [word for word in own_options(build) if word not in _include_flags()]
            log, ptx, symbols = nvcc.compile_to(build, ours + build.options, path, refusal)
    except CompileError as error:
        raise Unavailable(str(error)) if OVER_LIMIT.search(str(error)) else error from None
    entries = _entries(ptx)
    entries |= {name: entries[symbol] for name, symbol in symbols.items()}
    return Program("cuda", path, log, entries), ptx


def _compile(build: Build, path: Path) -> tuple[str, str, dict[str, str]]:
    nvrtc, source = _library(), build.source
    if arch_number(build.arch) not in nvrtc.nvrtcGetSupportedArchs()[1]:
        raise Unavailable(f"{version('cuda')} does not know {build.arch}; install another CUDA")
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as owned:
        folders = Snapshot.of(build, name_lines=True).write(Path(temporary))
        # NVRTC looks for headers beside the name that it is given.
        text, place = named(source.name, source.text).encode(), bytes(folders[0] / source.name)
        _, program = nvrtc.nvrtcCreateProgram(text, place, 0, [], [])
        owned.callback(nvrtc.nvrtcDestroyProgram, program)
        for name in build.templates:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        given = [word for word in build.options if not ONLY_FOR_NVCC.match(word)]
        words = [*(f"-I{folder}" for folder in folders), *own_options(build), *given]
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(words), [w.encode() for w in words])
        log = shorten(_fetch(program, "ProgramLog").decode(errors="replace"))
        if failed:
            raise CompileError(log or failed.name)
        symbols = {
            name: nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
            for name in build.templates
        }
        path.write_bytes(_fetch(program, "CUBIN"))
        return log, _fetch(program, "PTX").decode(errors="replace").rstrip("\0"), symbols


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
