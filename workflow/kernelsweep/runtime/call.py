"""One kind of call: where its arrays lie, which decides where it runs, and all that can be made
ready for arrays of the same shapes and types."""

import copy
import itertools
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from kernelsweep.backends.addressed_calls import AddressedCall
from kernelsweep.backends.build import Build, Program, plan_and_build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.device import Device
from kernelsweep.core.dtypes import traits
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.domains import Domain
from kernelsweep.declaration.operation import Array, Arrays, Dimensions, Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.runtime import ArgumentError, libraries
from kernelsweep.runtime.libraries import HOST, HOST_ALIGNMENT, GpuLibrary, library_of
from kernelsweep.runtime.matching import Match
from kernelsweep.runtime.on_cpu import CpuRunner, OpenClRunner, cpu
from kernelsweep.runtime.standings import Choice

WIDEST_ACCESS = 16  # bytes, on a GPU
NO_KERNEL = Choice("reference", {}, "default")  # for empty arrays

Domains = list[tuple[int, str, Domain]]  # each with the position and name of its array


class Runner(Protocol):
    def run(self, addresses: list[int]) -> object: ...


class NoKernel:
    def run(self, addresses: list[int]) -> None:
        """The outputs are empty, or have their answers."""


@dataclass(frozen=True)
class CallSite:
    operation: Operation
    library: libraries.Library  # that makes the outputs
    place: int

    @property
    def device(self) -> Device:
        if self.place == HOST:
            return cpu().device
        from kernelsweep.runtime.on_gpu import gpu

        return gpu(self.place).description

    @property
    def is_capturing(self) -> bool:
        if not isinstance(self.library, GpuLibrary) or self.place == HOST:
            return False
        from kernelsweep.runtime.on_gpu import gpu

        return bool(gpu(self.place).capture_of(self.library.stream_finder(self.place)()))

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
                else f"the arrays are on {device.name}, for which {name} has no implementation"
            )
        return [direct, copying]

    def domains(self, match: Match) -> Domains:
        found = [
            (position, name, self.operation.domain(name, match.dimensions))
            for position, (name, buffer) in enumerate(match.given.items())
            if name in match.inputs and name in self.operation.domains and buffer.size
        ]
        return [each for each in found if each[2].rules_out_values]

    def can_guard(self, match: Match) -> bool:
        """Whether NaN in the outputs can stand for an error, which would wait for the GPU."""
        operation = self.operation
        return (
            self.place != HOST
            and not operation.on_host
            and all(traits(match.layout[name]).is_floating for name in operation.outputs)
            and all(
                own.bit_patterns(match.given[name].dtype) for _, name, own in self.domains(match)
            )
        )

    def guarded(self, runner: Runner, buffers: list[Buffer], domains: Domains) -> Runner:
        from kernelsweep.runtime.domain_guard import GuardedRunner
        from kernelsweep.runtime.on_gpu import gpu

        assert isinstance(self.library, GpuLibrary)
        by_name, outputs = {name: own for _, name, own in domains}, list(self.operation.outputs)
        return GuardedRunner(runner.run, buffers, by_name, outputs, self.library, gpu(self.place))

    def require(self, domains: Domains, arrays: Sequence[Array]) -> None:
        for position, name, domain in domains:
            if self.is_capturing:
                raise ArgumentError(
                    f"the values in {name} cannot be tested in a capture; test them in the "
                    "kernel, and declare no domain for them"
                )
            values = library_of(arrays[position]).to_host(arrays[position])
            if not (inside := domain.holds(values)).all():
                raise ArgumentError(
                    f"{name} holds {values[~inside][0]}, but must be {domain.words}"
                )

    def allocator(self, output: Buffer) -> Callable[[], Array]:
        pinned = self.place != HOST and output.name in self.operation.on_host
        return self.library.allocator(output, self.place, pinned)

    def plan(
        self, choice: Choice, dimensions: Dimensions, buffers: list[Buffer]
    ) -> tuple[Plan, Build]:
        operation, values = self.operation, {**dimensions, "device": self.device}
        implementation = operation.implementations[choice.implementation]
        return plan_and_build(operation, implementation, choice.config, values, buffers)

    def runner(self, choice: Choice, dimensions: Dimensions, buffers: list[Buffer]) -> Runner:
        if choice is NO_KERNEL:
            return NoKernel()
        operation = self.operation
        implementation = operation.implementations[choice.implementation]
        if implementation.is_callable:
            return self._callable_runner(implementation, {**dimensions, **choice.config}, buffers)

        def build(buffers: list[Buffer]) -> tuple[Plan, Program]:
            plan, needed = self.plan(choice, dimensions, buffers)
            return plan, compile_cached(needed)

        if self.place == HOST:
            kind = OpenClRunner if implementation.language == "opencl" else CpuRunner
            return kind(operation, buffers, build)
        from kernelsweep.runtime.on_gpu import GpuRunner

        assert isinstance(self.library, GpuLibrary)
        planned = self.plan(choice, dimensions, buffers)
        return GpuRunner(*planned, buffers, operation.on_host, self.library, self.place)

    def _callable_runner(
        self, implementation: Implementation, values: Dimensions, buffers: list[Buffer]
    ) -> Runner:
        given = self.operation, implementation, {**values, "device": self.device}, buffers
        if self.place == HOST:
            return AddressedCall(*given)
        from kernelsweep.runtime.on_gpu import CallableRunner

        assert isinstance(self.library, GpuLibrary)
        waits = bool(self.operation.on_host)
        return CallableRunner(AddressedCall(*given, self.place), self.library, self.place, waits)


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
        self.dimensions = match.dimensions
        self.choice, self.runner = choice, site.runner(choice, match.dimensions, given + fresh)
        self._fresh = [each.name for each in fresh]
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
        self._written = [at for at, each in enumerate(given) if each.name in outputs]
        self._site, self._domains = site, site.domains(match)
        if self._domains and choice is not NO_KERNEL and site.can_guard(match):
            self.runner, self._domains = site.guarded(self.runner, given + fresh, self._domains), []
        self._only_allocates = len(fresh) == len(outputs) == 1 and not self._domains

    def allocating(self, allocators: Mapping[str, Callable[[], Array]]) -> "PreparedCall":
        """The same call, but these make its outputs: as much memory, in another shape."""
        other = copy.copy(self)
        other._allocators = list(map(allocators.get, self._fresh, self._allocators))
        return other

    def run(self, arrays: Sequence[Array], addresses: list[int]) -> Any:
        if self._only_allocates:  # the usual call, for which each microsecond counts
            output = self._allocators[0]()
            addresses.append(self._address(output))
            self.runner.run(addresses)
            return output
        for written, other in self._apart:
            if -self._spans[written] < addresses[written] - addresses[other] < self._spans[other]:
                names = self._given[written].name, self._given[other].name
                raise ArgumentError("{} is written, so it cannot overlap {}".format(*names))
        if self._domains:
            self._site.require(self._domains, arrays)
        for position in self._written:
            library_of(arrays[position]).note_write(arrays[position])
        arrays = [*arrays]
        for allocate in self._allocators:
            arrays.append(array := allocate())
            addresses.append(self._address(array))
        self.runner.run(addresses)
        if self._outputs:
            return self._outputs._make([arrays[position] for position in self._positions])
        return arrays[self._positions[0]]
