"""Checksums that show whether a call has changed the operands that it may only read."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from kernelsweep.backends.runtime import Region, Runtime
from kernelsweep.bench.input_set import InputSet

Sums = dict[str, object]


class Seal:
    """Over the copies of each operand that hold `part` of an arrangement, with their guards."""

    def __init__(self, runtime: Runtime, regions: Mapping[str, Region], part: slice) -> None:
        self._runtime, self.regions, self._part = runtime, dict(regions), part
        self._known: WeakKeyDictionary[InputSet, dict[tuple[int, ...], Sums]] = WeakKeyDictionary()
        self._sealed = self._sums()
        self.is_unchecked = False  # whether there have been calls since it was last checked

    def changed(self) -> list[str]:
        return [name for name, now in self._sums().items() if now != self._sealed[name]]

    def knows(self, arrangement: Sequence[InputSet]) -> bool:
        lead, *others = arrangement[self._part]
        return tuple(map(id, others)) in self._known.get(lead, ())

    def renew(self, arrangement: Sequence[InputSet]) -> None:
        """The copies have just been loaded with these inputs."""
        lead, *others = arrangement[self._part]
        known, key = self._known.setdefault(lead, {}), tuple(map(id, others))
        self._sealed = known[key] = known.get(key) or self._sums()

    def _sums(self) -> Sums:
        sums = self._runtime.seals(list(self.regions.values()))
        return dict(zip(self.regions, sums, strict=True))


def seals_over(runtime: Runtime, regions: Mapping[str, Region]) -> list[Seal]:
    """A CPU reads all copies in far more time than a call takes, so there the first has its own."""
    if runtime.device.kind == "gpu" or all(each.copies == 1 for each in regions.values()):
        return [Seal(runtime, regions, slice(None))]
    firsts = {name: each.part(range(1)) for name, each in regions.items()}
    others = {name: each.part(range(1, each.copies)) for name, each in regions.items()}
    return [Seal(runtime, firsts, slice(1)), Seal(runtime, others, slice(1, None))]
