"""Run a plan of calls into a shared library, compiled from C or Fortran."""

import _ctypes
import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from kernelsweep.backends.build import Program
from kernelsweep.backends.cpu import HostRunnable
from kernelsweep.backends.runtime import Operands, Runtime
from kernelsweep.core.errors import LaunchError
from kernelsweep.declaration.plan import Argument, Buffer, Copy, Launch, Plan, Step, Zero

THREAD_LIBRARIES = ("libgomp.so.1", "libomp.so", "libomp.so.5", "libnvomp.so")


class NativePlan(HostRunnable):
    def __init__(self, runtime: Runtime, program: Program, plan: Plan, operands: Operands) -> None:
        super().__init__(operands)
        self._regions = runtime.regions_for(plan, self, operands)
        try:
            self._library = ctypes.CDLL(str(program.path))
        except OSError as error:
            raise LaunchError(f"the library does not load: {error}") from error
        _keep_thread_libraries()
        self._calls = [
            [self._prepare(step, copy) for step in plan.steps] for copy in range(self.copies)
        ]

    def call(self, copy: int) -> None:
        for step in self._calls[copy]:
            step()

    def close(self) -> None:
        # Static variables must not carry over into another trial.
        self._calls.clear()
        _ctypes.dlclose(self._library._handle)

    def _address(self, buffer: Buffer, copy: int) -> int:
        return self._regions[buffer.name].address(copy) + buffer.offset

    def _prepare(self, step: Step, copy: int) -> Callable[[], object]:
        match step:
            case Launch():
                try:
                    function = self._library[step.kernel]
                except AttributeError:
                    raise LaunchError(f"the source has no function named {step.kernel}") from None
                function.restype = None
                return partial(function, *(self._convert(each, copy) for each in step.arguments))
            case Zero(target):
                return partial(ctypes.memset, self._address(target, copy), 0, target.nbytes)
            case Copy(target, source):
                ends = self._address(target, copy), self._address(source, copy)
                return partial(ctypes.memmove, *ends, target.nbytes)
        raise LaunchError("constant memory exists only in CUDA")

    def _convert(self, argument: Argument, copy: int) -> Any:
        match argument:
            case Buffer():
                return ctypes.c_void_p(self._address(argument, copy))
            case np.generic():
                dtype: Any = argument.dtype
                return np.ctypeslib.as_ctypes_type(dtype)(argument.item())
            case int():
                return ctypes.c_int64(argument)
            case float():
                return ctypes.c_double(argument)
            case None:
                return None
        raise LaunchError(f"a {type(argument).__name__} exists only in CUDA")


def _keep_thread_libraries() -> None:
    """Idle OpenMP threads run inside their library, so it must outlive the code that loaded it."""
    for name in THREAD_LIBRARIES:
        with suppress(OSError):
            ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_NODELETE)
