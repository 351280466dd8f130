"""Host functions as Kernel Tuner scripts bring them: C, C++, Fortran or CUDA host code, compiled
by the command in the build's flags, and timed by the milliseconds that they return."""

import ctypes
import math
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kernelsweep.backends import gcc
from kernelsweep.backends.build import Build, EntryPoint, Program, demangled
from kernelsweep.backends.native import NativePlan
from kernelsweep.backends.runtime import Operands, Runtime
from kernelsweep.core.errors import LaunchError, Unavailable, unknown_name
from kernelsweep.declaration.plan import Launch, Plan, Step

TOO_LARGE = -1
RETURN_TYPES = {"float": ctypes.c_float, "double": ctypes.c_double, "void": None}
# How Fortran compilers decorate a procedure: gfortran, Intel and Cray, nvfortran or no module.
FORTRAN_SYMBOLS = (r"__\w+_MOD_{}", r"\w+_mp_{}_", r"{}_", r"\w+_{}_")


@dataclass(frozen=True)
class HostCall(Launch):
    returns: str = "float"


def version(language: str) -> str:
    return ""  # each build names its own compiler, and has its version in `arch`


def own_options(build: Build) -> list[str]:
    return []


def compile_to(build: Build, path: Path) -> Program:
    program = gcc.run_compiler(build, build.flags[:1], build.flags[1:], path)
    listing = subprocess.run(
        ["nm", "--dynamic", "--defined-only", path], capture_output=True, text=True, check=False
    )
    symbols = re.findall(r" [TW] (\S+)", listing.stdout)
    return replace(program, entries={symbol: EntryPoint(symbol, ()) for symbol in symbols})


class HostFunction(NativePlan):
    def __init__(self, runtime: Runtime, program: Program, plan: Plan, operands: Operands) -> None:
        self._runtime, self._symbols = runtime, list(program.entries)
        super().__init__(runtime, program, plan, operands)

    def run(self) -> float:
        """By the host's clock: this time decides how many calls a sample can afford."""
        return self._call_on([0])[1]

    def replay(self, rounds: int, lead_in: bool) -> float:
        """One pass will do, as the function's own clock has no latency to spread."""
        own, host = self._call_on(list(range(self.copies)))
        return own or host

    def _call_on(self, copies: list[int]) -> tuple[float, float]:
        """The seconds of a call, by the function's clock and by the host's."""
        self._runtime.synchronize()  # CUDA host code has streams of its own
        begun = time.perf_counter()
        returned: list = [step() for copy in copies for step in self._calls[copy]]
        self._runtime.synchronize()
        seconds = time.perf_counter() - begun
        for milliseconds in filter(None, returned):
            if milliseconds == TOO_LARGE:
                raise Unavailable("returned -1, which in a script means too many resources")
            if not 0 < milliseconds < math.inf:
                raise LaunchError(f"returned {milliseconds:g} as its time in milliseconds")
        return sum(filter(None, returned)) / 1e3 / len(copies), seconds / len(copies)

    def _prepare(self, step: Step, copy: int) -> Callable[[], object]:
        if not isinstance(step, HostCall):
            return super()._prepare(step, copy)
        if not copy:
            self._symbol = _symbol_of(step.kernel, self._symbols)
        call = super()._prepare(replace(step, kernel=self._symbol), copy)
        assert isinstance(call, partial)
        call.func.restype = RETURN_TYPES[step.returns]  # type: ignore[attr-defined]
        return call


def _symbol_of(name: str, symbols: list[str]) -> str:
    """So C++ needs no `extern "C"`, and Fortran no `bind(c)`."""
    exact, folded = re.escape(name), re.escape(name.casefold())
    patterns = [exact, folded, rf"_Z{len(name)}{exact}\w+"]
    for pattern in patterns + [each.format(folded) for each in FORTRAN_SYMBOLS]:
        for symbol in symbols:
            if re.fullmatch(pattern, symbol):
                return symbol
    raise LaunchError(unknown_name("function", name, map(_undecorated, symbols[:20])))


def _undecorated(symbol: str) -> str:
    return demangled(symbol) or symbol.rpartition("_MOD_")[2]
