"""Guarded memory, the checks on it, and what runs on it: here for the CPU, in `gpu` for a GPU."""

import pkgutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil

from kernelsweep.backends.build import Program
from kernelsweep.core import error_measure
from kernelsweep.core.device import Device
from kernelsweep.core.errors import Trespass
from kernelsweep.core.files import checksum
from kernelsweep.core.machine import cpu_cache_bytes, cpu_name
from kernelsweep.core.records import Row
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import ALIGNMENT, Buffer, Plan, ceil_div
from kernelsweep.declaration.problem import Expected

# By name, since each needs a library that the others do without.
RUNNABLES = {
    "cuda": "gpu:CudaPlan",
    "c": "native:NativePlan",
    "fortran": "native:NativePlan",
    "opencl": "opencl_runnable:OpenClPlan",
    "host": "native:HostFunction",
}
BASELINES = {"cpu": "baseline:BaselineCalls", "gpu": "gpu:CudaBaseline"}

GUARD = 4096

# Around inputs, NaN: a stray read spoils the result. Around what is written, something else,
# or storing such a result past the end would leave the guard as it was.
READ_GUARD = 0xFF
WRITE_GUARD = 0xA5


def stride_of(buffer: Buffer) -> int:
    return ceil_div(GUARD + buffer.skew + buffer.nbytes, ALIGNMENT) * ALIGNMENT


def bytes_for(buffer: Buffer, copies: int) -> int:
    return copies * stride_of(buffer) + GUARD


@dataclass
class Region:
    """Memory for one buffer: its rotation copies, each between two guard zones."""

    buffer: Buffer
    copies: int
    guard_byte: int
    raw: Array  # the whole allocation, as bytes
    base: int  # its address

    @property
    def stride(self) -> int:
        return stride_of(self.buffer)

    def start(self, copy: int) -> int:
        """Scratch has one copy, which serves them all."""
        return copy % self.copies * self.stride + GUARD + self.buffer.skew

    def address(self, copy: int) -> int:
        return self.base + self.start(copy)

    def data(self, copy: int) -> Array:
        return self.raw[self.start(copy) : self.start(copy) + self.buffer.nbytes]

    def array(self, copy: int) -> Array:
        return self.data(copy).view(self.buffer.dtype).reshape(self.buffer.shape)

    def rows(self, offset: int, length: int) -> Array:
        """The same span of each copy, as the rows of a matrix. Only in the host's memory."""
        first = self.raw[self.start(0) + offset :]
        return np.lib.stride_tricks.as_strided(first, (self.copies, length), (self.stride, 1))


Operands = Mapping[str, Region]


class Deviation(NamedTuple):
    error: float
    copy: int
    position: int  # in the flat array


class Runnable:
    """A plan or a baseline, bound to the operands of one case. Unless a subclass knows better, a
    call is a list of steps that have finished when they return, timed by the host's clock."""

    def __init__(self, runtime: "Runtime", operands: Operands, plan: Plan) -> None:
        self.runtime = runtime
        self.copies = max((region.copies for region in operands.values()), default=1)
        self.scratch = [runtime.region(buffer) for buffer in plan.scratch_buffers]
        state = [runtime.region(buffer) for buffer in plan.state_buffers]
        for region in state:
            runtime.fill(region, 0)
        self.regions = {**operands, **{each.buffer.name: each for each in self.scratch + state}}
        self.resources: Row = {}
        self._steps: list[list[Callable[[], Any]]] = []  # for each copy

    def call(self, copy: int) -> None:
        for step in self._steps[copy]:
            step()

    def run(self) -> float:
        """One call on the first copy. Returns its seconds, with the host's latency."""
        return self._time([0])

    def replay(self, rounds: int, lead_in: bool) -> float:
        """Call on every copy in turn, `rounds` times over. Returns the seconds of one call.
        With `lead_in`, untimed work comes first."""
        if lead_in:
            self.call(self.copies - 1)  # wakes the threads, and leaves the first copy cold
        return self._time(list(range(self.copies)) * rounds)

    def _time(self, copies: list[int]) -> float:
        begun = time.perf_counter()
        for copy in copies:
            self.call(copy)
        return (time.perf_counter() - begun) / len(copies)

    def poison(self, outputs: Iterable[str], byte: int) -> None:
        """Fill these outputs and the scratch."""
        for region in [*(self.regions[name] for name in outputs), *self.scratch]:
            self.runtime.fill(region, byte)

    def check_guards(self) -> None:
        for region in self.regions.values():
            if (offset := self.runtime.guard_damage(region)) is not None:
                buffer = region.buffer
                raise Trespass(
                    f"writes {'before the start' if offset < 0 else 'past the end'} of "
                    f"{buffer.name}: element {offset // buffer.dtype.itemsize} of {buffer.size}"
                )

    def prepare(self, rounds: int) -> None:
        """Get ready for `replay`. This may call, and so change the outputs."""

    def push(self) -> None:
        """The regions have been rewritten. For a runnable that works on a mirror of them."""

    def restore(self, names: Sequence[str]) -> None:
        """These regions hold their first contents again, as on each call of this."""

    def collect(self) -> None:
        """The regions are about to be checked: results that lie elsewhere go there now."""

    def close(self) -> None:
        """Free what Python does not."""


class Runtime:
    """The CPU's memory, and the checks on it. `GpuRuntime` does each of these where its data is."""

    xp: ModuleType = np

    def __init__(self, cores: int) -> None:
        self.device = Device("cpu", cpu_name(), cores, cpu_cache_bytes())
        # The copies of all operands together should reach this.
        self.rotation_bytes = 2 * self.device.cache_bytes

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def allocate(self, nbytes: int, byte: int, on_host: bool) -> tuple[Array, int]:
        """Aligned memory filled with `byte`, and its address."""
        # Linux would grant the memory and then kill the process.
        if nbytes > 2**26 and nbytes > self.free_bytes():
            raise MemoryError(f"{nbytes:,} bytes")
        padded = np.full(nbytes + ALIGNMENT, byte, np.uint8)
        raw = padded[-padded.ctypes.data % ALIGNMENT :][:nbytes]
        return raw, raw.ctypes.data

    def fill(self, region: Region, byte: int) -> None:
        """Fill every copy, but not the guards."""
        region.rows(0, region.buffer.nbytes)[:] = byte

    def load(self, region: Region, array: Array) -> None:
        """Write a contiguous array into every copy."""
        region.rows(0, region.buffer.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def seal(self, region: Region) -> object:
        """A checksum of every copy and guard."""
        return checksum(region.raw)

    def guard_damage(self, region: Region) -> int | None:
        """The offset, from the start of its copy, of a guard byte that was overwritten."""
        for offset in (region.buffer.nbytes, -GUARD):
            damaged = (region.rows(offset, GUARD) != region.guard_byte).any(axis=0)
            if damaged.any():
                return offset + int(damaged.argmax())
        return None

    def scale(self, expected: Expected) -> float:
        """rms(ref), as `error_measure` defines it."""
        return error_measure.rms(expected.answers[0], expected.dtype)

    def deviation(
        self, region: Region, expected: Expected, scale: float, tolerance: float, copies: int
    ) -> Deviation:
        """The largest error in the first `copies`. Its place is needed only over `tolerance`."""
        worst = Deviation(0.0, 0, 0)
        for copy in range(copies):
            if copy and np.array_equal(region.data(copy), region.data(0)):
                continue
            error, position = error_measure.worst_error(region.array(copy), expected.answers, scale)
            if error > worst.error:
                worst = Deviation(error, copy, position)
        return worst

    def to_host(self, array: Array) -> Array:
        return array

    def release(self) -> None:
        """Hand back memory that libraries keep for reuse."""

    def synchronize(self) -> None:
        """Wait for the device. Raises `Crashed` if it can no longer be used."""

    def region(
        self, buffer: Buffer, copies: int = 1, read_only: bool = False, on_host: bool = False
    ) -> Region:
        guard = READ_GUARD if read_only else WRITE_GUARD
        raw, base = self.allocate(bytes_for(buffer, copies), guard, on_host)
        return Region(buffer, copies, guard, raw, base)

    def bind(self, program: Program, plan: Plan, operands: Operands) -> Runnable:
        runnable = pkgutil.resolve_name(f"{__package__}.{RUNNABLES[program.language]}")
        return runnable(self, program, plan, operands)

    def bind_baseline(self, *arguments: Any) -> Runnable:
        """With the arguments of `BaselineCalls`."""
        runnable = pkgutil.resolve_name(f"{__package__}.{BASELINES[self.device.kind]}")
        return runnable(self, *arguments)
