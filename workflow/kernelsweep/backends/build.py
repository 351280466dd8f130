"""What goes into a compiler and what comes out."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import platformdirs

from kernelsweep.core.device import Device
from kernelsweep.declaration.includes import Includes
from kernelsweep.declaration.operation import Implementation, Language
from kernelsweep.declaration.plan import Plan
from kernelsweep.declaration.sources import Source, every_option, macro_text

LONGEST_MESSAGE = 4000
COMPILERS = {"c": ("CC", "gcc"), "fortran": ("FC", "gfortran")}  # the variable, and its default
SEARCH_VARIABLES = {
    **dict.fromkeys(("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), "-I"),
    "LIBRARY_PATH": "-L",
}


@dataclass(frozen=True)
class Build:
    """Equal builds give equal programs, so they are compiled once."""

    language: Language | Literal["host"]
    source: Source
    defines: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()
    arch: str = ""
    templates: tuple[str, ...] = ()  # kernel names that the compiler has to instantiate

    @property
    def options(self) -> list[str]:
        return [*(f"-D{name}={value}" for name, value in self.defines), *self.flags]

    def includes(self) -> Includes:
        return self.source.includes([*ambient_options(self.language), *self.options])


class Parameter(NamedTuple):
    """A kernel's parameter as compiled."""

    kind: str  # "integer" (pointers too), "real", "untyped" or "bytes"
    nbytes: int


class EntryPoint(NamedTuple):
    symbol: str
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Program:
    language: Language | Literal["host"]
    path: Path  # of the binary, in the cache
    log: str = ""
    entries: Mapping[str, EntryPoint] = field(default_factory=dict)  # where the compiler tells
    read: tuple[str, ...] = ()  # the files that the compiler says it read, other than our copies


def build_for(
    implementation: Implementation,
    source: Source,
    config: Mapping[str, Any],
    plan: Plan,
    device: Device,
) -> Build:
    defined = (f"-D{name}={macro_text(value)}" for name, value in plan.defines.items())
    options = (*ambient_options(implementation.language), *every_option(implementation), *defined)
    # A parameter that the source never mentions only shapes the launch.
    words = _words(source, options)
    macros = {name: value for name, value in config.items() if name in words} | plan.defines
    names = {launch.kernel for launch in plan.launches}
    return Build(
        implementation.language,
        source,
        tuple((name, macro_text(value)) for name, value in sorted(macros.items())),
        implementation.flags,
        device.arch if device.kind == "gpu" else device.name,
        tuple(sorted(name for name in names if not name.isidentifier())),
    )


@lru_cache(maxsize=256)
def _words(source: Source, options: tuple[str, ...]) -> set[str]:
    texts = [source.text, *(header.text for header in source.includes(options).headers)]
    return set().union(*map(_words_in, texts))


@lru_cache(maxsize=4096)
def _words_in(text: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", text))


def compiler_command(language: str) -> list[str]:
    variable, default = COMPILERS[language]
    return shlex.split(os.environ.get(variable, "")) or [default]


def ambient_options(language: str) -> list[str]:
    """What the environment adds to a build, written as options."""
    if language in ("cuda", "opencl"):
        return ["-I."] if language == "opencl" else []  # its runtimes look in the current folder
    searched = [
        flag + folder
        for variable, flag in SEARCH_VARIABLES.items()
        for folder in os.environ.get(variable, "").split(os.pathsep)
        if folder
    ]
    return [*(compiler_command(language)[1:] if language in COMPILERS else ()), *searched]


def cache_folder() -> Path:
    chosen = os.environ.get("KERNELSWEEP_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("kernelsweep")


def demangled(symbol: str) -> str | None:
    """The function's own name, if the symbol is a mangled C++ one."""
    mangled = re.match(r"_Z(\d+)", symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else None


def shorten(log: str) -> str:
    log = log.strip("\0 \n")
    return log if len(log) <= LONGEST_MESSAGE else log[:LONGEST_MESSAGE] + "\n[cut]"
