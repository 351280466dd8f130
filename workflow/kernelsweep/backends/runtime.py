"""Guarded memory, the checks on it, and what runs on it: here for the CPU, in `gpu` for a GPU."""

import pkgutil
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil

from kernelsweep.backends.build import Program
from kernelsweep.backends.host_memory import assign, checksums
from kernelsweep.core import error_measure
from kernelsweep.core.device import Device
from kernelsweep.core.errors import Trespass
from kernelsweep.core.machine import cpu_cache_bytes, cpu_name
from kernelsweep.core.poison import Poison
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
CALLABLES = {"cpu": "callables:CallableCalls", "gpu": "gpu_callables:GpuCallableCalls"}

# A guard is as long as a row, which an index that is one too large stays within. A flat buffer may
# have rows that nobody declared.
SHORTEST_GUARD, LONGEST_FLAT_GUARD, LONGEST_GUARD = 2**12, 2**16, 2**22

# Around inputs, NaN: a stray read spoils the result. Around what is written, something else,
# or storing such a result past the end would leave the guard as it was.
READ_GUARD = 0xFF
WRITE_GUARD = 0xA5


def guard_of(buffer: Buffer) -> int:
    has_rows = len(buffer.shape) > 1 and buffer.size
    row = buffer.nbytes // buffer.shape[0] if has_rows else 0
    wanted = max(SHORTEST_GUARD, min(buffer.nbytes, LONGEST_FLAT_GUARD), min(row, LONGEST_GUARD))
    return ceil_div(wanted, ALIGNMENT) * ALIGNMENT


def stride_of(buffer: Buffer) -> int:
    return ceil_div(guard_of(buffer) + buffer.skew + buffer.nbytes, ALIGNMENT) * ALIGNMENT


def bytes_for(buffer: Buffer, copies: int) -> int:
    return copies * stride_of(buffer) + guard_of(buffer)


@dataclass
class Region:
    """Memory for one buffer: its rotation copies, each between two guard zones."""

    buffer: Buffer
    copies: int
    guard_byte: int
    raw: Array  # the whole allocation, as bytes
    base: int  # its address
    is_movable: bool = False  # whether `relocate` may be given it

    @cached_property
    def stride(self) -> int:
        return stride_of(self.buffer)

    @cached_property
    def guard(self) -> int:
        return guard_of(self.buffer)

    @property
    def every_copy(self) -> range:
        return range(self.copies)

    def start(self, copy: int) -> int:
        """Scratch has one copy, which serves them all."""
        return copy % self.copies * self.stride + self.guard + self.buffer.skew

    def address(self, copy: int) -> int:
        return self.base + self.start(copy)

    def data(self, copy: int) -> Array:
        return self.raw[self.start(copy) : self.start(copy) + self.buffer.nbytes]

    def array(self, copy: int) -> Array:
        return self.data(copy).view(self.buffer.dtype).reshape(self.buffer.shape)

    def part(self, copies: range) -> "Region":
        """These neighbouring copies, with their guards."""
        start = copies.start * self.stride
        raw = self.raw[start : start + bytes_for(self.buffer, len(copies))]
        return replace(self, copies=len(copies), raw=raw, base=self.base + start)

    def rows(self, offset: int, length: int, copies: range) -> Array:
        """The same span of these copies, as the rows of a matrix. Only in the host's memory."""
        first, step = self.raw[self.start(copies.start) + offset :], copies.step * self.stride
        return np.lib.stride_tricks.as_strided(first, (len(copies), length), (step, 1))


Operands = Mapping[str, Region]


class Deviation(NamedTuple):
    error: float
    copy: int
    position: int  # in the flat array


class Runnable:
    """A plan or a callable, bound to the operands of one case. Unless a subclass knows better, a
    call is a list of steps that have finished when they return, timed by the host's clock."""

    is_native = False  # code of the user's that runs in this process, and may start threads
    captures = True  # its calls into a graph, if it is timed on a stream
    is_mirrored = False  # `push` and `collect` move all operands, far slower than a call
    has_temporaries = False  # that `relocate_temporaries` may be able to move
    is_queued = False  # the host submits a replay while the device is at earlier work
    was_late = False  # the last replay's time may hold a wait for the host that is not the calls'

    def __init__(self, runtime: "Runtime", operands: Operands, plan: Plan) -> None:
        self.runtime = runtime
        self.copies = max((region.copies for region in operands.values()), default=1)
        own = partial(runtime.region, movable=any(each.is_movable for each in operands.values()))
        self.scratch = list(map(own, plan.scratch_buffers))
        state = list(map(own, plan.state_buffers))
        for region in state:
            runtime.fill(region, b"\0", range(1), region.buffer)
        self._own = self.scratch + state
        self.regions = {**operands, **{each.buffer.name: each for each in self._own}}
        self.resources: Row = {}
        self.returned: set[str] = set()  # outputs that lie elsewhere until `collect`
        self._steps: list[list[Callable[[], Any]]] = []  # for each copy

    def call(self, copy: int) -> None:
        for step in self._steps[copy]:
            step()

    def run(self) -> float:
        """One call on the first copy. Returns its seconds, with the host's latency."""
        return self._time([0])

    def lead_in(self, rounds: int) -> range:
        """Untimed work to come just before `replay`. Returns the copies that it calls on."""
        self.call(self.copies - 1)  # wakes the threads, and leaves the first copy cold
        return range(self.copies - 1, self.copies)

    def replay(self, rounds: int) -> float:
        """Call on every copy in turn, `rounds` times over. Returns the seconds of one call."""
        return self._time(list(range(self.copies)) * rounds)

    def _time(self, copies: list[int]) -> float:
        begun = time.perf_counter()
        for copy in copies:
            self.call(copy)
        return (time.perf_counter() - begun) / len(copies)

    def poison(self, outputs: Iterable[Buffer], poison: Poison, copies: range) -> None:
        """Fill the scratch, and these outputs or parts of them. It comes after `push`."""
        for buffer in outputs:
            self._fill(buffer, poison.pattern(buffer.dtype), copies)
        for region in self.scratch:
            self._fill(region.buffer, poison.pattern(region.buffer.dtype), range(1))

    def _fill(self, part: Buffer, pattern: bytes, copies: range) -> None:
        self.runtime.fill(self.regions[part.name], pattern, copies, part)

    def check_guards(self, but: Container[str] = ()) -> None:
        regions = [region for name, region in self.regions.items() if name not in but]
        for region, offset in zip(regions, self.runtime.guard_damage(regions), strict=True):
            if offset is not None:
                buffer = region.buffer
                raise Trespass(
                    f"writes {'before the start' if offset < 0 else 'past the end'} of "
                    f"{buffer.name}: element {offset // buffer.dtype.itemsize} of {buffer.size}"
                )

    def prepare(self, rounds: int) -> None:
        """Get ready for `replay`. This may call, and so change the outputs."""

    def relocate(self) -> None:
        """Move its scratch and state to other physical memory."""
        self.runtime.relocate(self._own)

    def relocate_temporaries(self, rounds: int, to_new: bool) -> None:
        """The same for what the calls of a replay allocate, which is dear unless it is to memory
        that they have had before. A `lead_in` must follow."""

    def stay(self) -> None:
        """Free the memory that its temporaries have left."""

    def push(self, first_only: bool = False) -> None:
        """The regions have been rewritten. For a runnable that works on a mirror of them, of which
        a single call needs only the first copy with its guards."""

    def restore(self, names: Sequence[str]) -> None:
        """These regions hold their first contents again, as on each call of this."""

    def collect(self) -> None:
        """The regions are about to be checked: results that lie elsewhere go there now."""

    def collect_only(self, names: Sequence[str], first_only: bool = False) -> None:
        """As `collect`, where no other regions or copies will be checked."""
        self.collect()

    def settle(self) -> None:
        """The calls are over for now, and others' may come."""

    def keep_loaded(self) -> None:
        """Threads are left in its code, so `close` must not unload that."""

    def close(self) -> None:
        """Free what Python does not."""


class Runtime:
    """The CPU's memory, and the checks on it. `GpuRuntime` does each of these where its data is."""

    xp: ModuleType = np
    cores = 1  # for the host's threads

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.device = Device("cpu", cpu_name(), cores, cpu_cache_bytes())

    @property
    def rotation_bytes(self) -> int:
        """The copies of all operands together should reach this. Caches do not evict strictly in
        order: at twice their size, the hits make a kernel seem faster than the memory."""
        return 4 * self.device.cache_bytes

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def allocate(self, nbytes: int, byte: int, on_host: bool, movable: bool) -> tuple[Array, int]:
        """Aligned memory filled with `byte`, and its address."""
        # Linux would grant the memory and then kill the process.
        if nbytes > 2**26 and nbytes > self.free_bytes():
            raise MemoryError(f"{nbytes:,} bytes")
        padded = np.full(nbytes + ALIGNMENT, byte, np.uint8)
        raw = padded[-padded.ctypes.data % ALIGNMENT :][:nbytes]
        return raw, raw.ctypes.data

    def relocate(self, regions: Iterable[Region]) -> None:
        """Move them to other physical memory, where the device can. Addresses and contents stay."""

    def stay(self, runnables: Iterable[Runnable]) -> None:
        """Free the memory that regions, and these ones' temporaries, have left."""

    def fill(self, region: Region, pattern: bytes, copies: range, part: Buffer) -> None:
        """Repeat the pattern over that part of these copies."""
        word = np.frombuffer(pattern, f"u{len(pattern)}")
        assign(region.rows(part.offset, part.nbytes, copies).view(word.dtype), word[0], self.cores)

    def load(self, region: Region, array: Array, copies: range) -> None:
        """Write a contiguous array into these copies."""
        rows = region.rows(0, region.buffer.nbytes, copies)
        assign(rows, array.reshape(-1).view(np.uint8), self.cores)

    def soil(self, poison: Poison) -> None:
        """Leave poison in the memory that a kernel has to itself, where the device has any."""

    def seals(self, regions: Sequence[Region]) -> Sequence[object]:
        """For each, a checksum of every copy and guard."""
        return [checksums(region.raw[None], self.cores) for region in regions]

    def guard_damage(self, regions: Sequence[Region]) -> list[int | None]:
        """For each, the offset from the start of its copy of a guard byte that was overwritten."""
        return list(map(_damage_in, regions))

    def scale(self, expected: Expected) -> float:
        """rms(ref), as `error_measure` defines it."""
        return error_measure.rms(expected.answers[0], expected.dtype)

    def deviation(
        self, region: Region, expected: Expected, scale: float, tolerance: float, copies: range
    ) -> Deviation:
        """The largest error in these copies. Its place is needed only over `tolerance`."""
        worst = Deviation(0.0, 0, 0)
        # Most calls write the same bytes, and a checksum is far quicker than the error.
        sums = checksums(region.rows(0, region.buffer.nbytes, copies), self.cores)
        for copy, own in zip(copies, sums, strict=True):
            if (key := (own, scale)) not in expected.errors:
                got = region.array(copy)
                expected.errors[key] = error_measure.worst_error(got, expected.answers, scale)
            error, position = expected.errors[key]
            if error > worst.error:
                worst = Deviation(error, copy, position)
        return worst

    def to_host(self, array: Array) -> Array:
        return array

    def release(self) -> None:
        """Hand back memory that libraries keep for reuse."""

    def await_quiet(self) -> None:
        """Until the device has finished what it does after `stay`."""

    def synchronize(self) -> None:
        """Wait for the device. Raises `Crashed` if it can no longer be used."""

    def region(
        self,
        buffer: Buffer,
        copies: int = 1,
        read_only: bool = False,
        on_host: bool = False,
        movable: bool = False,
    ) -> Region:
        guard = READ_GUARD if read_only else WRITE_GUARD
        raw, base = self.allocate(bytes_for(buffer, copies), guard, on_host, movable)
        return Region(buffer, copies, guard, raw, base, movable)

    def bind(self, program: Program, plan: Plan, operands: Operands) -> Runnable:
        runnable = pkgutil.resolve_name(f"{__package__}.{RUNNABLES[program.language]}")
        return runnable(self, program, plan, operands)

    def bind_callable(self, *arguments: Any) -> Runnable:
        """With the arguments of `CallableCalls`."""
        runnable = pkgutil.resolve_name(f"{__package__}.{CALLABLES[self.device.kind]}")
        return runnable(self, *arguments)


def _damage_in(region: Region) -> int | None:
    nbytes, last = region.buffer.nbytes, region.copies - 1
    # A gap between two copies is the guard of both, and is read once.
    zones = (
        region.rows(-region.guard, region.guard, range(1)),
        region.rows(nbytes, region.stride - nbytes, range(last)),
        region.rows(nbytes, region.guard, range(last, last + 1)),
    )
    if all(z.min() == z.max() == region.guard_byte for z in zones if z.size):
        return None
    for offset in (nbytes, -region.guard):
        zone = region.rows(offset, region.guard, region.every_copy)
        if (damaged := (zone != region.guard_byte).any(axis=0)).any():
            return offset + int(damaged.argmax())
    return None
