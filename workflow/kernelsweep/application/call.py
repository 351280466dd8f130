"""One kind of call, made ready: all that is the same for arrays of the same shapes and types."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any

from kernelsweep.application import ArgumentError
from kernelsweep.application.choosing import Choice
from kernelsweep.application.libraries import library_of
from kernelsweep.application.placing import Runner, Site
from kernelsweep.operation import Array
from kernelsweep.plan import Buffer


class Call:
    def __init__(
        self, choice: Choice, site: Site, runner: Runner, given: list[Buffer], fresh: list[Buffer]
    ) -> None:
        self.choice, self.runner = choice, runner
        self._allocators = [site.allocator(each) for each in fresh]
        outputs, names = list(site.operation.outputs), [each.name for each in given + fresh]
        self._positions = [names.index(name) for name in outputs]
        self._outputs: Any = len(outputs) > 1 and namedtuple("Outputs", outputs, rename=True)
        self._apart = [
            (position, written, other_position, other)
            for position, written in enumerate(given)
            for other_position, other in enumerate(given)
            if written.name in outputs and other is not written and written.size and other.size
        ]
        self._spans = [each.nbytes for each in given]

    def __call__(self, arrays: Sequence[Array], addresses: list[int]) -> Any:
        for position, written, other_position, other in self._apart:
            distance = addresses[position] - addresses[other_position]
            if -self._spans[position] < distance < self._spans[other_position]:
                raise ArgumentError(f"{written.name} is written, so it cannot overlap {other.name}")
        arrays = list(arrays)
        for allocate in self._allocators:
            arrays.append(array := allocate())
            addresses.append(library_of(array).address(array))
        self.runner(addresses)
        if self._outputs:
            return self._outputs._make([arrays[position] for position in self._positions])
        return arrays[self._positions[0]]
