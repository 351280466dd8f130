"""A GPU as a device: CuPy holds its memory, and the kernels of inspect.cu check it. Work on it is
timed by replaying a graph that rotates through the copies of its operands."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from cuda.bindings import driver as cu

from kernelsweep.backends.build import Build, Program
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.cuda_plan import Enqueue, LoadedPlan, Module, allow_shared, launcher
from kernelsweep.backends.driver import Stream, check
from kernelsweep.backends.nvrtc import encode_numbers
from kernelsweep.backends.pages import Pages
from kernelsweep.backends.runtime import Deviation, Operands, Region, Runnable, Runtime
from kernelsweep.core.device import Device
from kernelsweep.core.dtypes import as_bits, traits
from kernelsweep.core.error_measure import components
from kernelsweep.core.poison import Poison
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Buffer, Launch, Plan, ceil_div
from kernelsweep.declaration.problem import Expected
from kernelsweep.declaration.sources import Source

BLOCK = 256
MOST_ANSWERS = 64
LAUNCHES_KEPT = 4096
MOST_FINDINGS, FINDING_BYTES = 64, 16
FOUND_BYTES = MOST_FINDINGS * FINDING_BYTES

# Of one problem's operands, or of one runnable's own memory.
MOST_PLACEMENTS, PLACEMENTS_BYTES = 64, 2**34
# After gigabytes are freed on an H200, kernels that are bound by memory take up to 10% longer for a
# while, presumably as the driver erases them. The rate is an estimate.
ERASED_BYTES_A_SECOND = 1e11


def describe_device(stream: Stream) -> Device:
    major, minor = (stream.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return Device(
        "gpu",
        check(cu.cuDeviceGetName(256, stream.device)).partition(b"\0")[0].decode(),
        stream.attribute("MULTIPROCESSOR_COUNT"),
        stream.attribute("L2_CACHE_SIZE"),
        10 * major + minor,
        stream.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        stream.attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
    )


class GpuRuntime(Runtime):
    def __init__(self) -> None:
        import cupy

        self.xp = cupy
        # It blocks the default stream, so a launch there keeps its order and fails a capture.
        self.cupy_stream = cupy.cuda.Stream()
        # After `use()`, the end of anyone's `with stream:` would go back to the default stream.
        self.cupy_stream.__enter__()
        self.stream = Stream(self.cupy_stream.ptr)
        self.device = describe_device(self.stream)
        source = Source("inspect.cu", Path(__file__).with_name("inspect.cu").read_text())
        self._inspectors = Module(compile_cached(Build("cuda", source, arch=self.device.arch)))
        # The same few launches prepare and check every call, and encoding one takes far longer.
        self._launcher = lru_cache(LAUNCHES_KEPT)(self._encoded)
        self._found = self._bytes(cupy.cuda.Memory(FOUND_BYTES), FOUND_BYTES)
        self._answers = self._bytes(cupy.cuda.Memory(8 * MOST_ANSWERS), 8 * MOST_ANSWERS)
        self._can_move = self.stream.attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED")
        self._pages = WeakValueDictionary[int, Pages]()
        self._quiet_at = 0.0

    def free_bytes(self) -> int:
        return check(cu.cuMemGetInfo())[0]

    def allocate(self, nbytes: int, byte: int, on_host: bool, movable: bool) -> tuple[Array, int]:
        cuda = self.xp.cuda
        if on_host:  # kernels reach pinned memory at its host address
            pinned = cuda.PinnedMemory(nbytes, cuda.runtime.hostAllocMapped)
            memory = cuda.UnownedMemory(pinned.ptr, nbytes, pinned, 0)
        elif nbytes > 2**26 and nbytes > self.free_bytes():
            raise MemoryError(f"{nbytes:,} bytes")
        elif movable and self._can_move:
            pages = Pages(self.stream, nbytes)
            self._pages[pages.address] = pages
            memory = cuda.UnownedMemory(pages.address, nbytes, pages, 0)
        else:
            memory = cuda.Memory(nbytes)
        self._launch("spread", nbytes // 16, 1, memory.ptr, 0, nbytes, None, _word(bytes([byte])))
        return self._bytes(memory, nbytes), memory.ptr

    def has_room(self, placements: int, nbytes: int) -> bool:
        """For one more of that size. Half of the device stays free for the checks."""
        if placements >= MOST_PLACEMENTS or (placements + 1) * nbytes > PLACEMENTS_BYTES:
            return False
        free, total = check(cu.cuMemGetInfo())
        return free - nbytes >= total / 2

    def relocate(self, regions: Iterable[Region]) -> None:
        if moving := [self._pages[each.base] for each in regions if each.base in self._pages]:
            to_new = self.has_room(moving[0].placements, sum(each.nbytes for each in moving))
            for pages in moving:
                pages.move(to_new)

    def stay(self, runnables: Iterable[Runnable]) -> None:
        before = self.free_bytes()
        for runnable in runnables:
            runnable.stay()
        for pages in list(self._pages.values()):
            pages.stay()
        self.release()
        erasing = max(self.free_bytes() - before, 0) / ERASED_BYTES_A_SECOND
        self._quiet_at = max(self._quiet_at, time.monotonic()) + erasing

    def fill(self, region: Region, pattern: bytes, copies: range, part: Buffer) -> None:
        self._spread(region, part, copies, None, pattern)

    def load(self, region: Region, array: Array, copies: range) -> None:
        if isinstance(array, np.ndarray):
            first = region.address(copies.start)
            check(cu.cuMemcpyAsync(first, array.ctypes.data, array.nbytes, self.stream.handle))
            self._spread(region, region.buffer, copies[1:], first)
            self.synchronize()
        else:
            self._spread(region, region.buffer, copies, array.data.ptr)

    def soil(self, poison: Poison) -> None:
        nbytes, word = self.device.shared_bytes, _word(poison.pattern(np.dtype(np.float32)))
        grid = 2 * self.device.multiprocessors, 1, 1
        arguments = self._found.data.ptr, nbytes // 8, word
        self._launcher("soil_shared", arguments, grid, nbytes)(self.stream.handle)

    def seals(self, regions: Sequence[Region]) -> Sequence[object]:
        spans = [(region.base, region.raw.size // 16) for region in regions]
        sums = self._find_each([("checksum", words, 1, base, words) for base, words in spans])
        return sums[:, 0].tolist()

    def guard_damage(self, regions: Sequence[Region]) -> list[int | None]:
        zones = [(r, offset) for r in regions for offset in (r.buffer.nbytes, -r.guard)]
        searches = [
            ("damage", r.guard, r.copies, r.address(0) + offset, r.stride, r.guard, r.guard_byte)
            for r, offset in zones
        ]
        from_end = self._find_each(searches)[:, 0].tolist()
        return [
            r.buffer.nbytes + r.guard - behind if behind else -ahead or None
            for r, behind, ahead in zip(regions, from_end[::2], from_end[1::2], strict=True)
        ]

    def scale(self, expected: Expected) -> float:
        flat = components(expected.answers[0])
        sentinel = traits(expected.dtype).largest
        values = flat.data.ptr, traits(flat.dtype).inspected_as, flat.size, sentinel
        largest = float(self._find("largest_size", flat.size, 1, *values).view(np.float64)[0])
        if not largest:
            return 0.0
        total, terms = self._find("sum_of_squares", flat.size, 1, *values, largest).view(np.float64)
        return largest * math.sqrt(total / terms)

    def deviation(
        self, region: Region, expected: Expected, scale: float, tolerance: float, copies: range
    ) -> Deviation:
        got = components(region.array(0))
        addresses = np.array([answer.data.ptr for answer in expected.answers], np.uint64)
        table = self._answers.data.ptr, addresses.ctypes.data, addresses.nbytes
        check(cu.cuMemcpyHtoDAsync(*table, self.stream.handle))
        arguments = (
            *(region.address(copies.start), copies.step * region.stride),
            *(traits(got.dtype).inspected_as, got.size),
            *(self._answers.data.ptr, addresses.size),
            *(traits(components(expected.answers[0]).dtype).inspected_as, scale),
        )
        found = self._find("largest_error", got.size, len(copies), *arguments, -1.0)
        error = float(found.view(np.float64)[0])
        if error <= tolerance:
            return Deviation(error, 0, 0)
        complement = self._find("largest_error", got.size, len(copies), *arguments, error)[0]
        copy, position = divmod(int(~complement), got.size)
        return Deviation(error, copies[copy], position * region.buffer.size // got.size)

    def to_host(self, array: Array) -> Array:
        return self.xp.asnumpy(as_bits(array)).view(array.dtype)

    def release(self) -> None:
        self.synchronize()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        self.xp.get_default_memory_pool().free_all_blocks()
        self.xp.get_default_pinned_memory_pool().free_all_blocks()

    def await_quiet(self) -> None:
        time.sleep(max(self._quiet_at - time.monotonic(), 0))

    def synchronize(self) -> None:
        self.stream.synchronize()

    def _bytes(self, memory: Any, nbytes: int) -> Array:
        return self.xp.ndarray(nbytes, np.uint8, self.xp.cuda.MemoryPointer(memory, 0))

    def _spread(
        self,
        region: Region,
        part: Buffer,
        copies: range,
        source: int | None,
        pattern: bytes = b"\0",
    ) -> None:
        if copies:
            target = region.address(copies.start) + part.offset, copies.step * region.stride
            content = part.nbytes, source, _word(pattern)
            self._launch("spread", part.nbytes // 16, len(copies), *target, *content)

    def _launch(self, kernel: str, items: int, copies: int, *arguments: Any, slot: int = 0) -> None:
        blocks = min(ceil_div(items, BLOCK), ceil_div(16 * self.device.multiprocessors, copies))
        arguments = self._found.data.ptr + slot * FINDING_BYTES, *arguments
        self._launcher(kernel, arguments, (max(blocks, 1), copies, 1))(self.stream.handle)

    def _encoded(
        self, kernel: str, arguments: tuple[Any, ...], grid: tuple[int, int, int], shared: int = 0
    ) -> Enqueue:
        launch = Launch(kernel, arguments, grid, (BLOCK, 1, 1), shared=shared)
        function = self._inspectors.function(launch)
        allow_shared(function, shared)
        encoded: Any = encode_numbers(self._inspectors.program, launch)
        return launcher(function, launch, encoded)

    def _find(self, *search: Any) -> Array:
        return self._find_each([search])[0]

    def _find_each(self, searches: Sequence[tuple[Any, ...]]) -> Array:
        """Each holds the arguments of `_launch`. One wait serves many."""
        found, on_device = np.empty((len(searches), 2), np.uint64), self._found.data.ptr
        for start in range(0, len(searches), MOST_FINDINGS):
            own, stream = found[start : start + MOST_FINDINGS], self.stream.handle
            check(cu.cuMemsetD8Async(on_device, 0, own.nbytes, stream))
            for slot in range(len(own)):
                self._launch(*searches[start + slot], slot=slot)
            check(cu.cuMemcpyDtoHAsync(own.ctypes.data, on_device, own.nbytes, stream))
            check(cu.cuStreamSynchronize(stream))
        return found


def _word(pattern: bytes) -> np.uint64:
    return np.frombuffer(pattern * (8 // len(pattern)), np.uint64)[0]


class StreamRunnable(Runnable):
    """Its `call` only enqueues."""

    is_queued = True

    def __init__(self, runtime: GpuRuntime, operands: Operands, plan: Plan) -> None:
        super().__init__(runtime, operands, plan)
        self.stream = runtime.stream
        self._replays: dict[int, Callable[[], object]] = {}

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], object]:
        return self.stream.graph_of(enqueue)

    def run(self) -> float:
        return self.stream.time(lambda: self.call(0))

    def prepare(self, rounds: int) -> None:
        def enqueue() -> None:
            for copy in list(range(self.copies)) * rounds:
                self.call(copy)

        def enqueue_and_wait() -> None:
            enqueue()
            self.runtime.synchronize()  # work that is left on another stream counts too

        if rounds not in self._replays:
            self._replays[rounds] = self.capture(enqueue) if self.captures else enqueue_and_wait

    def lead_in(self, rounds: int) -> range:
        self.prepare(rounds)
        self._replays[rounds]()  # the timed replay is submitted while this one runs
        return range(self.copies)

    def replay(self, rounds: int) -> float:
        self.prepare(rounds)
        seconds = self.stream.time(self._replays[rounds])
        self.was_late = self.captures and self.stream.was_late
        return seconds / (rounds * self.copies)

    def close(self) -> None:
        self._replays.clear()


class CudaPlan(StreamRunnable):
    def __init__(
        self, runtime: GpuRuntime, program: Program, plan: Plan, operands: Operands
    ) -> None:
        super().__init__(runtime, operands, plan)
        self._loaded = LoadedPlan(program, plan, runtime.device)
        self.resources = self._loaded.resources

    def _bind(self, copies: int) -> None:
        """Late, since constant memory that is filled once must find its source in place."""
        for copy in range(len(self._steps), copies):
            addresses = {name: region.address(copy) for name, region in self.regions.items()}
            self._steps.append([partial(self._loaded.bind(addresses), self.stream.handle)])

    def run(self) -> float:
        self._bind(1)
        return super().run()

    def prepare(self, rounds: int) -> None:
        self._bind(self.copies)
        super().prepare(rounds)

    def close(self) -> None:
        super().close()
        self._loaded.close()
