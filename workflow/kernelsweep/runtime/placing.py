"""Where the arrays of a call lie, which decides where it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from kernelsweep.core.device import Device
from kernelsweep.declaration.operation import Array, Arrays, Implementation, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.runtime import ArgumentError, on_cpu
from kernelsweep.runtime.building import ChosenKernel
from kernelsweep.runtime.libraries import (
    HOST,
    HOST_ALIGNMENT,
    CuPy,
    Facts,
    GpuLibrary,
    Library,
    array_module,
    library_of,
)

WIDEST_ACCESS = 16  # bytes, on a GPU


class Runner(Protocol):
    @property
    def is_capturing(self) -> bool: ...

    def run(self, addresses: list[int]) -> None: ...


@dataclass(frozen=True)
class CallSite:
    operation: Operation
    library: Library  # that makes the outputs
    place: int

    @property
    def device(self) -> Device:
        if self.place == HOST:
            return on_cpu.runtime().device
        from kernelsweep.runtime.on_gpu import gpu

        return gpu(self.place).description

    @property
    def is_one_library(self) -> bool:
        return self.place != HOST and not self.operation.on_host

    def implementation_groups(self) -> list[list[Implementation]]:
        """OpenCL works on copies, so it comes last, and cannot reach a GPU's arrays at all."""
        device, name = self.device, self.operation.name
        here = [
            i for i in self.operation.implementations_on(device.kind) if device.supports(i.arch)
        ]
        direct = [each for each in here if each.language != "opencl"]
        copying = [each for each in here if each not in direct and self.place == HOST]
        if not direct + copying:
            raise ArgumentError(
                f"the arrays are on the CPU, where {name} has no implementation; move them to a GPU"
                if self.place == HOST
                else f"the arrays are on {device.name}, for which {name} has no CUDA implementation"
            )
        return [direct, copying]

    def fresh(self, output: Buffer) -> Buffer:
        return replace(output, skew=HOST_ALIGNMENT) if self.place == HOST else output

    def allocator(self, output: Buffer) -> Callable[[], Array]:
        pinned = self.place != HOST and output.name in self.operation.on_host
        return self.library.allocator(output, self.place, pinned)

    def runner(self, candidate: ChosenKernel, buffers: list[Buffer]) -> Runner:
        if self.place == HOST:
            return on_cpu.CpuRunner(candidate, buffers)
        from kernelsweep.runtime.on_gpu import GpuRunner

        assert isinstance(self.library, GpuLibrary)
        return GpuRunner(candidate, buffers, self.library, self.place)


def site_of(
    operation: Operation, arrays: Arrays, given: Mapping[str, Buffer], facts: Mapping[str, Facts]
) -> CallSite:
    if not arrays:
        raise ArgumentError("pass an output, to show where it should run")
    leader = max(arrays, key=lambda name: facts[name].place)
    library, place = library_of(arrays[leader]), facts[leader].place
    for name, array in arrays.items():
        own, stays_on_host = facts[name].place, name in operation.on_host
        if stays_on_host and own != HOST:
            raise ArgumentError(f"{name} must be in pinned memory on the host, not on GPU {own}")
        if not stays_on_host and own != place:
            where = "the CPU" if own == HOST else f"GPU {own}"
            raise ArgumentError(f"{name} is on {where}, but {leader} is on GPU {place}")
        if own != HOST and library_of(array).module is not library.module:
            raise ArgumentError(
                f"{name} and {leader} are of different libraries, each with its own current "
                "stream; convert one with from_dlpack"
            )
        if name in operation.outputs and not facts[name].writable:
            raise ArgumentError(f"{name} is written, but is read-only")
        needed = given[name].dtype.itemsize if operation.any_alignment else WIDEST_ACCESS
        if place != HOST and given[name].size and given[name].alignment < needed:
            raise ArgumentError(f"{name} must start at a multiple of {needed} bytes; pass a copy")
    if arrays.keys() <= set(operation.on_host) and operation.implementations_on("gpu"):
        library = library if isinstance(library, GpuLibrary) else CuPy(array_module(0))
        place = library.current_gpu()  # no array says which
    return CallSite(operation, library, place)
