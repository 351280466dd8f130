"""Run a plan on arrays in the host's memory."""

import ctypes
from contextlib import closing
from dataclasses import replace
from functools import cache

from kernelsweep.backends.runtime import GUARD, Region, Runtime
from kernelsweep.core.machine import allowed_cores
from kernelsweep.declaration.plan import Buffer
from kernelsweep.runtime.building import ChosenKernel
from kernelsweep.runtime.libraries import HOST_ALIGNMENT


@cache
def runtime() -> Runtime:
    return Runtime(allowed_cores())


class CpuRunner:
    """Each call has scratch and state of its own, so threads may call at once."""

    is_capturing = False

    def __init__(self, candidate: ChosenKernel, buffers: list[Buffer]) -> None:
        operation, is_opencl = candidate.operation, candidate.implementation.language == "opencl"
        # NumPy aligns to 16 bytes, and code that was only checked on aligned arrays may need more.
        self._copied = {
            each.name
            for each in buffers
            if is_opencl
            or each.alignment
            < (each.dtype.alignment if operation.any_alignment else HOST_ALIGNMENT)
        }
        self._written = self._copied & operation.outputs.keys()
        self._buffers = [replace(b, skew=0) if b.name in self._copied else b for b in buffers]
        self._plan, self._program = candidate.build(self._buffers)
        self._kept_loaded = None if is_opencl else ctypes.CDLL(str(self._program.path))

    def run(self, addresses: list[int]) -> None:
        operands = {}
        for buffer, address in zip(self._buffers, addresses, strict=True):
            if buffer.name in self._copied:
                operands[buffer.name] = region = runtime().region(buffer)
                ctypes.memmove(region.address(0), address, buffer.nbytes)
            else:
                operands[buffer.name] = Region(buffer, 1, 0, None, address - GUARD - buffer.skew)
        with closing(runtime().bind(self._program, self._plan, operands)) as runnable:
            runnable.push()
            runnable.run()
            runnable.collect()
        for buffer, address in zip(self._buffers, addresses, strict=True):
            if buffer.name in self._written:
                ctypes.memmove(address, operands[buffer.name].address(0), buffer.nbytes)
