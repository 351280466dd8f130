"""One kind of call, made ready: all that is the same for arrays of the same shapes and types."""

import itertools
from collections import namedtuple
from collections.abc import Sequence
from typing import Any

from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Buffer
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.choosing import Choice
from kernelsweep.runtime.libraries import address_of
from kernelsweep.runtime.placing import CallSite, Runner


class PreparedCall:
    def __init__(
        self,
        choice: Choice,
        site: CallSite,
        runner: Runner,
        given: list[Buffer],
        fresh: list[Buffer],
    ) -> None:
        self.choice, self.runner = choice, runner
        self._allocators = [site.allocator(each) for each in fresh]
        outputs, names = list(site.operation.outputs), [each.name for each in given + fresh]
        self._positions = [names.index(name) for name in outputs]
        self._outputs: Any = len(outputs) > 1 and namedtuple("Outputs", outputs, rename=True)
        self._address = site.library.address if site.is_one_library else address_of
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
