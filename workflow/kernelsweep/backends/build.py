"""What goes into a compiler and what comes out."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kernelsweep.device import Device
from kernelsweep.operation import Implementation, Language
from kernelsweep.plan import Plan
from kernelsweep.sources import Source

LONGEST_MESSAGE = 4000
SUFFIXES = {"c": ".c", "fortran": ".F90", "opencl": ".cl"}  # for generated source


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
    def define_flags(self) -> list[str]:
        return [f"-D{name}={value}" for name, value in self.defines]


class Parameter(NamedTuple):
    """A kernel's parameter as compiled."""

    kind: str  # "integer" (pointers too), "real", "untyped" or "bytes"
    nbytes: int


class Entry(NamedTuple):
    symbol: str
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Program:
    language: Language | Literal["host"]
    path: Path  # of the binary, in the cache
    log: str = ""
    entries: Mapping[str, Entry] = field(default_factory=dict)  # where the compiler tells


def build_for(
    implementation: Implementation,
    source: Source,
    config: Mapping[str, Any],
    plan: Plan,
    device: Device,
) -> Build:
    # A parameter that the source never mentions only shapes the launch.
    macros = {name: value for name, value in config.items() if name in source.words} | plan.defines
    names = {launch.kernel for launch in plan.launches}
    return Build(
        implementation.language,
        source,
        tuple((name, _macro_text(value)) for name, value in sorted(macros.items())),
        implementation.flags,
        device.arch if device.kind == "gpu" else device.name,
        tuple(sorted(name for name in names if not name.isidentifier())),
    )


def cache_folder() -> Path:
    if chosen := os.environ.get("KERNELSWEEP_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelsweep"


def lay_out(build: Build, root: Path) -> Path:
    """Write the very text that the cache key covers; the originals may change meanwhile."""
    source = build.source
    depth = max((name.count("..") for name, _ in source.headers), default=0)
    folder = root.joinpath("source", *["below"] * depth)
    main = source.name if Path(source.name).suffix else source.name + SUFFIXES[build.language]
    for name, text in (*source.headers, (main, source.text)):
        if not Path(name).is_absolute():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    return folder / main


def demangled(symbol: str) -> str | None:
    """The function's own name, if the symbol is a mangled C++ one."""
    mangled = re.match(r"_Z(\d+)", symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else None


def shorten(log: str) -> str:
    log = log.strip("\0 \n")
    return log if len(log) <= LONGEST_MESSAGE else log[:LONGEST_MESSAGE] + "\n[cut]"


def _macro_text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)
