"""One kind of call: where its arrays lie, which decides where it runs, and all that can be made
ready for arrays of the same shapes and types."""

import ctypes
import itertools
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from kernelsweep.backends.build import Program, plan_and_build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.runtime import Region, Runtime, guard_of
from kernelsweep.core.device import Device
from kernelsweep.core.machine import allowed_cores
from kernelsweep.declaration.operation import Array, Arrays, Dimensions, Implementation, Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.runtime import ArgumentError, libraries
from kernelsweep.runtime.choosing import Choice
from kernelsweep.runtime.libraries import HOST, HOST_ALIGNMENT, GpuLibrary, library_of
from kernelsweep.runtime.matching import Match

if TYPE_CHECKING:  # it needs cuda.bindings
    from kernelsweep.runtime.on_gpu import GpuRunner

WIDEST_ACCESS = 16  # bytes, on a GPU

Builder = Callable[[list[Buffer]], tuple[Plan, Program]]


@dataclass(frozen=True)
class CallSite:
    operation: Operation
    library: libraries.Library  # that makes the outputs
    place: int

    @property
    def device(self) -> Device:
        if self.place == HOST:
            return _cpu().device
        from kernelsweep.runtime.on_gpu import gpu

        return gpu(self.place).description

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

    def allocator(self, output: Buffer) -> Callable[[], Array]:
        pinned = self.place != HOST and output.name in self.operation.on_host
        return self.library.allocator(output, self.place, pinned)

    def runner(
        self, choice: Choice, dimensions: Dimensions, buffers: list[Buffer]
    ) -> "CpuRunner | GpuRunner":
        operation, values = self.operation, {**dimensions, "device": self.device}
        implementation = operation.implementations[choice.implementation]

        def build(buffers: list[Buffer]) -> tuple[Plan, Program]:
            plan, needed = plan_and_build(operation, implementation, choice.config, values, buffers)
            return plan, compile_cached(needed)

        if self.place == HOST:
            return CpuRunner(operation, buffers, build, implementation.language == "opencl")
        from kernelsweep.runtime.on_gpu import GpuRunner

        assert isinstance(self.library, GpuLibrary)
        return GpuRunner(*build(buffers), buffers, operation.on_host, self.library, self.place)


def site_of(operation: Operation, arrays: Arrays, given: Mapping[str, Buffer]) -> CallSite:
    if not arrays:
        raise ArgumentError("pass an output, to show where it should run")
    facts = {name: library_of(array).facts(array) for name, array in arrays.items()}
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
        if not isinstance(library, GpuLibrary):
            library = libraries.CuPy(libraries.array_module(0))
        place = library.current_gpu()  # no array says which
    return CallSite(operation, library, place)


class PreparedCall:
    def __init__(
        self, choice: Choice, site: CallSite, match: Match, buffers: Mapping[str, Buffer]
    ) -> None:
        given = list(match.given.values())
        skew = HOST_ALIGNMENT if site.place == HOST else 0
        fresh = [replace(each, skew=skew) for each in buffers.values() if each not in given]
        self.choice, self.runner = choice, site.runner(choice, match.dimensions, given + fresh)
        self._allocators = [site.allocator(each) for each in fresh]
        outputs, names = list(site.operation.outputs), [each.name for each in given + fresh]
        self._positions = [names.index(name) for name in outputs]
        self._outputs: Any = len(outputs) > 1 and namedtuple("Outputs", outputs, rename=True)
        self._address = libraries.address_of if site.operation.on_host else site.library.address
        self._given = given
        self._apart = [
            (written, other)
            for written, other in itertools.permutations(range(len(given)), 2)
            if given[written].name in outputs and given[written].size and given[other].size
        ]
        self._spans = [each.nbytes for each in given]

    def run(self, arrays: Sequence[Array], addresses: list[int]) -> Any:
        for written, other in self._apart:
            if -self._spans[written] < addresses[written] - addresses[other] < self._spans[other]:
                names = self._given[written].name, self._given[other].name
                raise ArgumentError("{} is written, so it cannot overlap {}".format(*names))
        arrays = [*arrays]
        for allocate in self._allocators:
            arrays.append(array := allocate())
            addresses.append(self._address(array))
        self.runner.run(addresses)
        if self._outputs:
            return self._outputs._make([arrays[position] for position in self._positions])
        return arrays[self._positions[0]]


class CpuRunner:
    """Each call has scratch and state of its own, so threads may call at once."""

    is_capturing = False

    def __init__(
        self, operation: Operation, buffers: list[Buffer], build: Builder, is_opencl: bool
    ) -> None:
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
        self._plan, self._program = build(self._buffers)
        self._kept_loaded = None if is_opencl else ctypes.CDLL(str(self._program.path))

    def run(self, addresses: list[int]) -> None:
        operands = {}
        for buffer, address in zip(self._buffers, addresses, strict=True):
            if buffer.name in self._copied:
                operands[buffer.name] = region = _cpu().region(buffer)
                ctypes.memmove(region.address(0), address, buffer.nbytes)
            else:
                base = address - guard_of(buffer) - buffer.skew
                operands[buffer.name] = Region(buffer, 1, 0, None, base)
        with closing(_cpu().bind(self._program, self._plan, operands)) as runnable:
            runnable.push()
            runnable.run()
            runnable.collect()
        for buffer, address in zip(self._buffers, addresses, strict=True):
            if buffer.name in self._written:
                ctypes.memmove(address, operands[buffer.name].address(0), buffer.nbytes)


@cache
def _cpu() -> Runtime:
    return Runtime(allowed_cores())
