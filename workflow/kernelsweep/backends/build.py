"""What goes into a compiler and what comes out, and the one way there from an implementation."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import platformdirs

from kernelsweep.backends.limits import require_within_limits
from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, LaunchError, TrialError, describe
from kernelsweep.core.records import Config
from kernelsweep.declaration.c_text import has_variables, prototype_of
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.contenders import Implementation, Language
from kernelsweep.declaration.includes import Includes
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.sources import Source, every_option, macro_text, source_of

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


class Snapshot(NamedTuple):
    """Copies of the project's headers for a compiler: the very text that the cache key covers.

    The copies lie as the originals do, so that includes beside a header and with `..` mean the
    same. Headers that options name stay where they are.
    """

    files: dict[str, str]  # each text, by the path of its original
    folders: list[str]  # to search; the source lies in the first

    @classmethod
    def of(cls, build: Build, name_lines: bool) -> "Snapshot":
        includes = build.includes()
        files = {
            str(header.path): named(header.name, header.text) if name_lines else header.text
            for header in includes.headers
            if header.own
        }
        return cls(files, list(map(str, includes.folders)))

    def write(self, root: Path) -> list[Path]:
        """The folders to search, as numbered links: OpenCL would split a path at its spaces."""

        def copy_of(path: str) -> Path:
            return root / "copies" / os.path.normpath(path).lstrip("/")

        parents = (str(parent) for path in self.files for parent in Path(path).parents)
        for folder in {*self.folders, *parents}:
            copy_of(folder).mkdir(parents=True, exist_ok=True)
        for path, text in self.files.items():
            copy_of(path).write_text(text, encoding="utf-8")
        links = [root / str(number) for number in range(len(self.folders))]
        for link, folder in zip(links, self.folders, strict=True):
            link.symlink_to(copy_of(folder))
        return links


def named(name: str, text: str) -> str:
    """So that messages and line information give this name, and not that of a copy."""
    return f'#line 1 "{name}"\n{text}'


class Parameter(NamedTuple):
    """A kernel's parameter as compiled."""

    kind: str  # "integer" (pointers too), "unsigned", "real", "untyped" or "bytes"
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
    code: str = ""  # a digest that comments and line numbers do not change


class ForeignImplementation(Implementation, ABC):
    """One in another tool's format, which has its own rules for sources, macros and arguments."""

    @abstractmethod
    def prepare(self, config: Config, device: Device) -> tuple[Plan, Build]: ...

    @abstractmethod
    def fitted(self, plan: Plan, program: Program) -> Plan:
        """The plan to run, now that the kernels' parameters are known."""


def module_key(program: Program, plan: Plan, build: Build) -> Hashable:
    """Plans with the same one can share a loaded module. What one plan leaves in a variable, such
    as a count of blocks, may not suit another."""
    return program.path, has_variables(build.source) and repr(plan.steps)


def plan_and_build(
    operation: Operation,
    implementation: Implementation,
    config: Config,
    values: Mapping[str, Any],
    buffers: Iterable[Buffer],
) -> tuple[Plan, Build]:
    """`values` holds the dimensions and `device`, which need not be present. Raises a `TrialError`
    if the implementation cannot run there, or if one of its functions raises."""
    values, device = {**values, **config}, values["device"]
    implementation.require_device(device)
    if isinstance(implementation, ForeignImplementation):
        return implementation.prepare(config, device)
    try:
        plan = implementation.record(values, buffers)
        source = source_of(operation, implementation, values)
    except (TrialError, InputError):
        raise
    except Exception as error:
        place = where_raised(error, operation.folder.parent)
        raise LaunchError(f"no plan: {place}: {describe(error)}") from error
    if implementation.language == "cuda":
        require_within_limits(plan)
    if implementation.language != "fortran":
        _require_pointer_types(plan, source)
    return plan, build_for(implementation, source, config, plan, device)


def _require_pointer_types(plan: Plan, source: Source) -> None:
    for launch in plan.launches:
        if prototype := prototype_of(source, launch.kernel):
            for argument, declared in zip(launch.arguments, prototype.parameters, strict=False):
                if (
                    isinstance(argument, Buffer)
                    and declared.is_pointer
                    and declared.cannot_hold(argument.dtype)
                ):
                    raise LaunchError(
                        f"{prototype.place}: {launch.kernel} takes `{declared.text}`, "
                        f"but {argument.name} is {argument.dtype}"
                    )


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
