"""Run a plan of calls into a shared library, compiled from C, Fortran or host code."""

import _ctypes
import ctypes
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.backends.arguments import ADDRESS, encode_arguments
from kernelsweep.backends.build import Parameter, Program, demangled
from kernelsweep.backends.isolation import keep_openmp_loaded, reset_openmp_threads
from kernelsweep.backends.runtime import Operands, Runnable, Runtime
from kernelsweep.core.errors import LaunchError, Unavailable, unknown_name
from kernelsweep.declaration.plan import Argument, Buffer, Copy, Launch, Plan, Step, Zero

TOO_LARGE = -1
NUMBER_CODES = {"integer": "i", "unsigned": "u", "real": "f"}
RETURN_TYPES = {"float": ctypes.c_float, "double": ctypes.c_double, "void": None}
# How Fortran compilers decorate a procedure: gfortran, Intel and Cray, nvfortran or no module.
FORTRAN_SYMBOLS = (r"__\w+_MOD_{}", r"\w+_mp_{}_", r"{}_", r"\w+_{}_")


class NativePlan(Runnable):
    is_native = True

    def __init__(self, runtime: Runtime, program: Program, plan: Plan, operands: Operands) -> None:
        super().__init__(runtime, operands, plan)
        self._library = load_library(program.path)
        self._functions = {each.kernel: self._function(program, each) for each in plan.launches}
        plan = plan if isinstance(plan, TypedPlan) else typed(program, plan)
        self._steps = [
            [self._prepare(step, copy) for step in plan.steps] for copy in range(self.copies)
        ]

    def settle(self) -> None:
        reset_openmp_threads(self._library, self.runtime.cores)

    def keep_loaded(self) -> None:
        ctypes.CDLL(self._library._name)

    def close(self) -> None:
        # Static variables must not carry over into another trial.
        self._steps.clear()
        _ctypes.dlclose(self._library._handle)

    def _function(self, program: Program, launch: Launch) -> Any:
        return function_in(self._library, launch)

    def _prepare(self, step: Step, copy: int) -> Callable[[], object]:
        def pointer_to(buffer: Buffer) -> ctypes.c_void_p:
            return ctypes.c_void_p(self.regions[buffer.name].address(copy) + buffer.offset)

        return native_step(step, lambda launch: self._functions[launch.kernel], pointer_to)


def load_library(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise LaunchError(f"the library does not load: {error}") from error
    keep_openmp_loaded()
    return library


def function_in(library: ctypes.CDLL, launch: Launch) -> Any:
    try:
        function = library[launch.kernel]
    except AttributeError:
        raise LaunchError(f"the source has no function named {launch.kernel}") from None
    function.restype = None
    return function


def native_step(
    step: Step,
    function_for: Callable[[Launch], Any],
    pointer_to: Callable[[Buffer], ctypes.c_void_p],
) -> Callable[[], object]:
    """Of a typed plan. The values of its pointers may be set later."""
    match step:
        case Launch(_, given):
            arguments = [pointer_to(each) if isinstance(each, Buffer) else each for each in given]
            return partial(function_for(step), *arguments)
        case Zero(target):
            return partial(ctypes.memset, pointer_to(target), 0, target.nbytes)
        case Copy(target, source):
            return partial(ctypes.memmove, pointer_to(target), pointer_to(source), target.nbytes)
    raise LaunchError("constant memory exists only in CUDA")


class TypedPlan(Plan):
    """Its numbers are those of ctypes, in the types that the functions declare."""


def typed(program: Program, plan: Plan) -> TypedPlan:
    steps = [_typed(program, each) if isinstance(each, Launch) else each for each in plan.steps]
    return TypedPlan(steps, plan.scratch_buffers, plan.state_buffers, plan.defines)


def _typed(program: Program, launch: Launch) -> Launch:
    entry, given = program.entries.get(launch.kernel), launch.arguments
    declared = list(entry.parameters) if entry else []
    if len(given) < len(declared):
        raise LaunchError(f"{launch.kernel} takes {len(declared)} arguments, not {len(given)}")
    if program.language == "fortran":  # what is passed by reference shows as its own type
        pairs = zip(given, declared, strict=False)
        declared = [ADDRESS if isinstance(each, Buffer | None) else own for each, own in pairs]
    known, others = given[: len(declared)], given[len(declared) :]
    encoded = encode_arguments(replace(launch, arguments=known), declared)
    converted = [
        _type_of(parameter).from_buffer_copy(content) if content else argument
        for argument, content, parameter in zip(known, encoded, declared, strict=True)
    ]
    return replace(launch, arguments=(*converted, *map(_in_own_type, others)))


def _in_own_type(argument: Argument) -> Any:
    match argument:
        case Buffer() | None:
            return argument
        case np.generic():
            dtype: Any = argument.dtype
            return np.ctypeslib.as_ctypes_type(dtype)(argument.item())
        case int():
            return ctypes.c_int64(argument)
        case float():
            raise LaunchError(
                f"the library does not say which type {argument} should have; "
                "pass np.float32 or np.float64, or compile without -s and -g0"
            )
    raise LaunchError(f"a {type(argument).__name__} exists only in CUDA")


def _type_of(parameter: Parameter) -> Any:
    code = NUMBER_CODES.get(parameter.kind)
    if not code or (code == "f" and parameter.nbytes not in (4, 8)) or parameter.nbytes > 8:
        raise LaunchError(f"{parameter.nbytes}-byte {parameter.kind} must be passed in a buffer")
    dtype: Any = np.dtype(f"{code}{parameter.nbytes}")
    return np.ctypeslib.as_ctypes_type(dtype)


@dataclass(frozen=True)
class HostCall(Launch):
    returns: str = "float"


class HostFunction(NativePlan):
    """As Kernel Tuner scripts bring them: timed by the milliseconds that they return."""

    def run(self) -> float:
        """By the host's clock: this time decides how many calls a sample can afford."""
        return self._call_on([0])[1]

    def replay(self, rounds: int) -> float:
        """One pass will do, as the function's own clock has no latency to spread."""
        own, host = self._call_on(list(range(self.copies)))
        return own or host

    def _call_on(self, copies: list[int]) -> tuple[float, float]:
        """The seconds of a call, by the function's clock and by the host's."""
        self.runtime.synchronize()  # CUDA host code has streams of its own
        begun = time.perf_counter()
        returned = [step() for copy in copies for step in self._steps[copy]]
        self.runtime.synchronize()
        seconds = time.perf_counter() - begun
        for milliseconds in filter(None, returned):
            if milliseconds == TOO_LARGE:
                raise Unavailable("returned -1, which in a script means too many resources")
            if not 0 < milliseconds < math.inf:
                raise LaunchError(f"returned {milliseconds:g} as its time in milliseconds")
        return sum(filter(None, returned)) / 1e3 / len(copies), seconds / len(copies)

    def _function(self, program: Program, launch: Launch) -> Any:
        assert isinstance(launch, HostCall)
        function = self._library[_symbol_of(launch.kernel, list(program.entries))]
        function.restype = RETURN_TYPES[launch.returns]
        return function


def _symbol_of(name: str, symbols: list[str]) -> str:
    """So C++ needs no `extern "C"`, and Fortran no `bind(c)`."""
    exact, folded = re.escape(name), re.escape(name.casefold())
    patterns = [exact, folded, rf"_Z{len(name)}{exact}\w+"]
    for pattern in patterns + [each.format(folded) for each in FORTRAN_SYMBOLS]:
        for symbol in symbols:
            if re.fullmatch(pattern, symbol):
                return symbol
    undecorated = [demangled(each) or each.rpartition("_MOD_")[2] for each in symbols[:20]]
    raise LaunchError(unknown_name("function", name, undecorated))
