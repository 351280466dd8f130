"""The CPU as a device."""

import ctypes
import time
from abc import abstractmethod
from typing import Any

import numpy as np
import psutil

from kernelsweep.backends.region import GUARD, Region
from kernelsweep.backends.runtime import Deviation, Runnable, Runtime
from kernelsweep.core import error_measure
from kernelsweep.core.device import Device
from kernelsweep.core.machine import cpu_cache_bytes, cpu_name
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import ALIGNMENT
from kernelsweep.declaration.problem import Expected

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class HostRunnable(Runnable):
    """Calls that have finished when they return, timed by the host's clock."""

    @abstractmethod
    def call(self, copy: int) -> None: ...

    def run(self) -> float:
        return self._time([0])

    def replay(self, rounds: int, lead_in: bool) -> float:
        if lead_in:
            self.call(self.copies - 1)  # wakes the threads, and leaves the first copy cold
        return self._time(list(range(self.copies)) * rounds)

    def _time(self, copies: list[int]) -> float:
        begun = time.perf_counter()
        for copy in copies:
            self.call(copy)
        return (time.perf_counter() - begun) / len(copies)


class CpuRuntime(Runtime):
    xp = np

    def __init__(self, cores: int) -> None:
        self.device = Device("cpu", cpu_name(), cores, cpu_cache_bytes())
        self.rotation_bytes = 2 * self.device.cache_bytes

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def allocate(self, nbytes: int, byte: int, on_host: bool) -> tuple[Array, int]:
        # Linux would grant the memory and then kill the process.
        if nbytes > 2**26 and nbytes > self.free_bytes():
            raise MemoryError(f"{nbytes:,} bytes")
        padded = np.full(nbytes + ALIGNMENT, byte, np.uint8)
        raw = padded[-padded.ctypes.data % ALIGNMENT :][:nbytes]
        return raw, raw.ctypes.data

    def fill(self, region: Region, byte: int) -> None:
        _rows(region, 0, region.buffer.nbytes)[:] = byte

    def load(self, region: Region, array: Array) -> None:
        _rows(region, 0, region.buffer.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def seal(self, region: Region) -> object:
        return region.data(0).copy()

    def intact(self, region: Region, seal: Any) -> bool:
        addresses = map(region.address, range(region.copies))
        original = seal.ctypes.data
        return not any(_memcmp(address, original, seal.nbytes) for address in addresses)

    def guard_damage(self, region: Region) -> int | None:
        for offset in (region.buffer.nbytes, -GUARD):
            damaged = (_rows(region, offset, GUARD) != region.guard_byte).any(axis=0)
            if damaged.any():
                return offset + int(damaged.argmax())
        return None

    def scale(self, expected: Expected) -> float:
        return error_measure.rms(expected.answers[0], expected.dtype)

    def deviation(
        self, region: Region, expected: Expected, scale: float, tolerance: float, copies: int
    ) -> Deviation:
        worst = Deviation(0.0, 0, 0)
        for copy in range(copies):
            if copy and not _memcmp(region.address(copy), region.address(0), region.buffer.nbytes):
                continue
            error, position = error_measure.worst_error(region.array(copy), expected.answers, scale)
            if error > worst.error:
                worst = Deviation(error, copy, position)
        return worst

    def to_host(self, array: Array) -> Array:
        return array


def _rows(region: Region, offset: int, length: int) -> Array:
    """The same span of each copy, as the rows of a matrix."""
    first = region.raw[region.start(0) + offset :]
    return np.lib.stride_tricks.as_strided(first, (region.copies, length), (region.stride, 1))
