"""A GPU as a device: CuPy holds its memory, and the kernels of inspect.cu check it. Work on it is
timed by replaying a graph that rotates through the copies of its operands."""

import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from kernelsweep.backends.baseline import BaselineCalls
from kernelsweep.backends.build import Build, Program
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.cuda_plan import LoadedPlan, Module, launcher
from kernelsweep.backends.driver import Stream, check
from kernelsweep.backends.nvrtc import encode_numbers
from kernelsweep.backends.runtime import GUARD, Deviation, Operands, Region, Runnable, Runtime
from kernelsweep.core.device import Device
from kernelsweep.core.dtypes import traits
from kernelsweep.core.error_measure import components
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Launch, Plan, ceil_div
from kernelsweep.declaration.problem import Expected
from kernelsweep.declaration.sources import Source

BLOCK = 256
MOST_ANSWERS = 64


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
        self.cupy_stream = cupy.cuda.Stream(non_blocking=True)
        self.cupy_stream.use()
        self.stream = Stream(self.cupy_stream.ptr)
        self.device = describe_device(self.stream)
        # The L2 does not evict strictly in order, so twice its size would leave some hits.
        self.rotation_bytes = 4 * self.device.cache_bytes
        source = Source("inspect.cu", Path(__file__).with_name("inspect.cu").read_text())
        self._inspectors = Module(compile_cached(Build("cuda", source, arch=self.device.arch)))
        self._found = self._bytes(cupy.cuda.Memory(16), 16)
        self._answers = self._bytes(cupy.cuda.Memory(8 * MOST_ANSWERS), 8 * MOST_ANSWERS)

    def free_bytes(self) -> int:
        return check(cu.cuMemGetInfo())[0]

    def allocate(self, nbytes: int, byte: int, on_host: bool) -> tuple[Array, int]:
        cuda = self.xp.cuda
        if on_host:  # kernels reach pinned memory at its host address
            pinned = cuda.PinnedMemory(nbytes, cuda.runtime.hostAllocMapped)
            memory = cuda.UnownedMemory(pinned.ptr, nbytes, pinned, 0)
        else:
            if nbytes > 2**26 and nbytes > self.free_bytes():
                raise MemoryError(f"{nbytes:,} bytes")
            memory = cuda.Memory(nbytes)
        self._launch("spread", nbytes // 16, 1, memory.ptr, 0, nbytes, None, byte)
        return self._bytes(memory, nbytes), memory.ptr

    def fill(self, region: Region, byte: int) -> None:
        self._spread(region, 0, None, byte)

    def load(self, region: Region, array: Array) -> None:
        if isinstance(array, np.ndarray):
            ends = region.address(0), array.ctypes.data
            check(cu.cuMemcpyAsync(*ends, array.nbytes, self.stream.handle))
            self._spread(region, 1, region.address(0), 0)
            self.synchronize()
        else:
            self._spread(region, 0, array.data.ptr, 0)

    def seal(self, region: Region) -> object:
        words = region.raw.size // 16
        return self._find("checksum", words, 1, region.base, words).tobytes()

    def guard_damage(self, region: Region) -> int | None:
        for offset in (region.buffer.nbytes, -GUARD):
            zone = region.address(0) + offset, region.stride, GUARD, region.guard_byte
            if from_end := int(self._find("damage", GUARD, region.copies, *zone)[0]):
                return offset + GUARD - from_end
        return None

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
        self, region: Region, expected: Expected, scale: float, tolerance: float, copies: int
    ) -> Deviation:
        got = components(region.array(0))
        addresses = np.array([answer.data.ptr for answer in expected.answers], np.uint64)
        self._answers[: addresses.nbytes].set(addresses.view(np.uint8))
        arguments = (
            *(region.address(0), region.stride, traits(got.dtype).inspected_as, got.size),
            *(self._answers.data.ptr, addresses.size, scale),
        )
        found = self._find("largest_error", got.size, copies, *arguments, -1.0)
        error = float(found.view(np.float64)[0])
        if error <= tolerance:
            return Deviation(error, 0, 0)
        complement = self._find("largest_error", got.size, copies, *arguments, error)[0]
        copy, position = divmod(int(~complement), got.size)
        return Deviation(error, copy, position * region.buffer.size // got.size)

    def to_host(self, array: Array) -> Array:
        return self.xp.asnumpy(array)

    def release(self) -> None:
        self.synchronize()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        self.xp.get_default_memory_pool().free_all_blocks()
        self.xp.get_default_pinned_memory_pool().free_all_blocks()

    def synchronize(self) -> None:
        self.stream.synchronize()

    def _bytes(self, memory: Any, nbytes: int) -> Array:
        return self.xp.ndarray(nbytes, np.uint8, self.xp.cuda.MemoryPointer(memory, 0))

    def _spread(self, region: Region, first: int, source: int | None, byte: int) -> None:
        nbytes, target = region.buffer.nbytes, (region.address(first), region.stride)
        if first < region.copies:
            self._launch(
                "spread", nbytes // 16, region.copies - first, *target, nbytes, source, byte
            )

    def _launch(self, kernel: str, items: int, copies: int, *arguments: Any) -> None:
        blocks = min(ceil_div(items, BLOCK), ceil_div(16 * self.device.multiprocessors, copies))
        launch = Launch(
            kernel, (self._found.data.ptr, *arguments), (max(blocks, 1), copies, 1), (BLOCK, 1, 1)
        )
        encoded: Any = encode_numbers(self._inspectors.program, launch)
        launcher(self._inspectors.function(launch), launch, encoded)(self.stream.handle)

    def _find(self, kernel: str, items: int, copies: int, *arguments: Any) -> Array:
        found, on_device = np.empty(2, np.uint64), self._found.data.ptr
        check(cu.cuMemsetD8Async(on_device, 0, found.nbytes, self.stream.handle))
        self._launch(kernel, items, copies, *arguments)
        check(cu.cuMemcpyDtoHAsync(found.ctypes.data, on_device, found.nbytes, self.stream.handle))
        check(cu.cuStreamSynchronize(self.stream.handle))
        return found


class StreamRunnable(Runnable):
    """Its `call` only enqueues."""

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

        if rounds not in self._replays:
            self._replays[rounds] = self.capture(enqueue)

    def replay(self, rounds: int, lead_in: bool) -> float:
        self.prepare(rounds)
        if lead_in:
            self._replays[rounds]()  # the timed replay is submitted while this one runs
        return self.stream.time(self._replays[rounds]) / (rounds * self.copies)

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


class CudaBaseline(BaselineCalls, StreamRunnable):
    """Captured into a graph, so that it is timed exactly as a kernel is."""

    def __init__(self, runtime: GpuRuntime, *arguments: Any) -> None:
        super().__init__(runtime, *arguments)
        # A graph goes on using its temporaries, so nothing else may be given their memory.
        self._pool = runtime.xp.cuda.MemoryPool()
        self._torch_stream = self.torch and self.torch.cuda.ExternalStream(runtime.cupy_stream.ptr)

    def _on_our_stream(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with (
            self.runtime.xp.cuda.using_allocator(self._pool.malloc),
            self.torch.cuda.stream(self._torch_stream) if self.torch else nullcontext(),
        ):
            return work(*arguments)

    def run(self) -> float:
        return self._on_our_stream(super().run)

    def prepare(self, rounds: int) -> None:
        self._on_our_stream(super().prepare, rounds)

    def collect(self) -> None:
        self._on_our_stream(super().collect)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], object]:
        if not self._baseline.capture:
            return partial(self._on_our_stream, enqueue)
        if not self.torch:
            return super().capture(enqueue)
        graph = self.torch.cuda.CUDAGraph()  # its allocator must know of the capture
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            enqueue()
        finally:
            graph.capture_end()
        return partial(self._on_our_stream, graph.replay)

    def close(self) -> None:
        super().close()
        self._results.clear()
        self._pool.free_all_blocks()
