"""How the length of each axis follows from the dimensions: as declared, or fitted to probes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsweep.application.probes import Probes
from kernelsweep.calling import call, location
from kernelsweep.errors import InputError
from kernelsweep.operation import Dimensions

LONGEST_AXIS = 2**40

Formula = Callable[[Dimensions], int]


@dataclass(frozen=True)
class Axis:
    """Without a formula, only the declaration's own functions can tell the length."""

    probed: tuple[int, ...]  # axes that were equal in every probe are held to be equal
    formula: Formula | None = None
    uses: frozenset[str] = frozenset()
    free: bool = False  # it depends on the data

    def solve(self, name: str, least: int, known: Dimensions, length: int) -> range:
        """The values of the one unknown dimension that give this length."""

        def at(value: int) -> int:
            assert self.formula
            return self.formula({**known, name: value})

        values = range(least, LONGEST_AXIS)
        start, stop = (bisect_left(values, each, key=at) for each in (length, length + 1))
        return values[start:stop] if start < stop and at(values[start]) == length else range(0)


def learn_axes(probes: Probes, options: Dimensions) -> dict[str, list[Axis]]:
    samples = probes.samples(options)
    layouts = [probes.layout(sample) for sample in samples]
    operation = probes.operation
    declared = call(operation.shapes, samples[0]) if operation.shapes else {}
    counts = [name for name in probes.counts if len({each[name] for each in samples}) > 1]

    def learn(name: str, index: int) -> Axis:
        probed = tuple(layout[name].shape[index] for layout in layouts)
        if name in declared:
            return _declared(probes, samples, name, index, probed)
        # Also with the usual options: a threshold that no test input reaches would hide it.
        if probes.depends_on_data(name, index, [samples[0], probes.base]):
            return Axis(probed, free=True)
        fitted = _affine(samples, counts, probed) or _product(samples, counts, probed)
        # One result in all probes may yet be one for each of many thousand inputs.
        if fitted and (name in layouts[0].inputs or set(probed) != {1}):
            return Axis(probed, *fitted)
        return Axis(probed, free=probes.depends_on_data(name, index, samples))

    return {
        name: [learn(name, index) for index in range(len(buffer.shape))]
        for name, buffer in layouts[0].items()
    }


def _declared(
    probes: Probes, samples: list[dict[str, Any]], name: str, index: int, probed: tuple[int, ...]
) -> Axis:
    shapes, base = probes.operation.shapes, samples[0]
    assert shapes

    def formula(dimensions: Dimensions) -> Any:
        return call(shapes, {**base, **dimensions})[name][index]

    for sample in samples:
        said, made = tuple(call(shapes, sample)[name]), probes.layout(sample)[name].shape
        if len(said) != len(made) or said[index] not in (None, made[index]):
            raise InputError(f"{location(shapes)}: {name} is {made}, not {said}, for {sample}")
    if formula(base) is None:
        return Axis(probed, free=True)
    uses = {
        count
        for count in probes.counts
        if any(formula({count: sample[count]}) != probed[0] for sample in samples)
    }
    return Axis(probed, formula, frozenset(uses))


def _affine(
    samples: Sequence[Dimensions], counts: list[str], lengths: tuple[int, ...]
) -> tuple[Formula, frozenset[str]] | None:
    """Such as n, 3, rows + 1 or h + fh - 1."""
    constant, weights = _least_squares(samples, counts, lengths, float)

    def formula(dimensions: Dimensions) -> int:
        return round(constant) + sum(each * dimensions[name] for name, each in weights.items())

    return (formula, frozenset(weights)) if tuple(map(formula, samples)) == lengths else None


def _product(
    samples: Sequence[Dimensions], counts: list[str], lengths: tuple[int, ...]
) -> tuple[Formula, frozenset[str]] | None:
    """Such as 3 h w or n n."""
    kept = [
        (sample, length)
        for sample, length in zip(samples, lengths, strict=True)
        if min([length, *(sample[name] for name in counts)]) > 0
    ]
    if not kept:
        return None
    positive, their_lengths = zip(*kept, strict=True)
    constant, powers = _least_squares(positive, counts, their_lengths, math.log)
    if min(powers.values(), default=0) < 0:
        return None

    def formula(dimensions: Dimensions) -> int:
        return round(math.exp(constant)) * math.prod(dimensions[n] ** powers[n] for n in powers)

    return (formula, frozenset(powers)) if tuple(map(formula, samples)) == lengths else None


def _least_squares(
    samples: Sequence[Dimensions],
    counts: list[str],
    lengths: Sequence[int],
    scale: Callable[[int], float],
) -> tuple[float, Mapping[str, int]]:
    """The constant term, and the whole weight of each count that has one."""
    rows = [[1, *(scale(sample[name]) for name in counts)] for sample in samples]
    constant, *weights = np.linalg.lstsq(rows, list(map(scale, lengths)))[0].tolist()
    whole = zip(counts, map(round, weights), strict=True)
    return constant, {name: weight for name, weight in whole if weight}
