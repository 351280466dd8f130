"""A GPU as a device: CuPy holds its memory, and the kernels of inspect.cu check it."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from kernelsweep.backends.build import Build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.cuda_plan import Module, launcher
from kernelsweep.backends.driver import Stream, check
from kernelsweep.backends.region import GUARD, Region
from kernelsweep.backends.runtime import Deviation, Runtime
from kernelsweep.backends.signature import encode_numbers
from kernelsweep.core.device import Device
from kernelsweep.core.dtypes import traits
from kernelsweep.core.error_measure import components
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Launch, ceil_div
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

    def intact(self, region: Region, seal: object) -> bool:
        return self.seal(region) == seal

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
