"""Inputs that random draws never give, derived from those that they do."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kernelsweep.core.dtypes import traits
from kernelsweep.declaration.domains import Domain
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Buffer

Change = Callable[[Array], Array]
GLANCE = 2**12  # elements
ZERO_PERIOD = 1021  # a prime, so that the pattern of zeros fits no tile


class Exponents(NamedTuple):
    """Powers of two to scale by. Products of a few scaled values stay within the type's range."""

    moderate: int
    far: int
    along: int  # an axis
    inverse: int


WIDE, HALF = Exponents(7, 20, 13, 27), Exponents(4, 8, 4, 6)


@dataclass(frozen=True)
class HardCase:
    changes: Mapping[str, Change]
    remedy: str  # a domain that would rule it out
    sees_small: bool = True  # false where exact zeros make relative errors meaningless
    is_finite: bool = True

    def applied(self, inputs: Arrays, domains: Mapping[str, Domain]) -> Arrays | None:
        """An element that would leave its domain stays as it is. None if they all do."""
        changed = {}
        for name, change in self.changes.items():
            old = inputs[name]
            with np.errstate(all="ignore"):
                new = np.asarray(change(old), old.dtype)
                allowed = domains[name].holds(new) & (np.isfinite(new) | (not self.is_finite))
            new = np.asarray(np.where(allowed, new, old), order="C")
            if _differ(new, old):
                changed[name] = new
        return inputs | changed if changed else None


def _differ(new: Array, old: Array) -> bool:
    """The beginning nearly always tells, and narrow types are slow to compare."""
    pairs = (new.reshape(-1)[:GLANCE], old.reshape(-1)[:GLANCE]), (new, old)
    return not all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


def hard_cases(inputs: list[Buffer], domains: Mapping[str, Domain]) -> dict[str, HardCase]:
    """By the words that name them, the most telling first."""
    free = [
        each
        for each in inputs
        if traits(each.dtype).is_floating and each.size and not domains[each.name].is_fixed
    ]
    separable = [each for each in free if not domains[each.name].has_one_scale]
    alone = [case for each in free for case in _of_all([each])] if len(free) > 1 else []
    cases = _of_all(free), _non_finite(free), _inversely(separable), _along(separable), alone
    return dict(itertools.chain(*cases)) if free else {}


def _of_all(inputs: list[Buffer]) -> Iterator[tuple[str, HardCase]]:
    def case(change: Change, remedy: str, sees_small: bool = True) -> HardCase:
        return HardCase({each.name: change for each in inputs}, remedy, sees_small)

    *others, last = [each.name for each in inputs]
    names = f"{', '.join(others)} and {last}" if others else last
    moderate, far, *_ = min(map(_exponents, inputs))
    yield f"{names} negated", case(np.negative, '"positive"')
    for exponent in (moderate, far, -far):
        yield f"{names} times 2^{exponent}", case(partial(_times, exponent), "(lowest, highest)")
    yield f"zeros in {names}", case(_with_zeros, '"positive"', False)
    yield f"ties in {names}", case(_coarse, '"as drawn"', False)
    yield f"{names} far below zero", case(lambda x: _times(far, -np.abs(x)), '"positive"')
    yield f"constant rows in {names}", case(_with_constant_rows, '"as drawn"', False)
    yield f"{names} all zero", case(np.zeros_like, '"positive"', False)


def _non_finite(inputs: list[Buffer]) -> Iterator[tuple[str, HardCase]]:
    for (word, value), each in itertools.product(
        {"one NaN": np.nan, "one +inf": np.inf, "one -inf": -np.inf}.items(), inputs
    ):
        # Languages do not agree on products of complex infinities.
        if np.isnan(value) or traits(each.dtype).parts == 1:
            # The first element is where a running maximum or sum starts.
            place = 0 if value < 0 else each.size * 2 // 3
            change = {each.name: partial(_with_one, value, place)}
            yield f"{word} in {each.name}", HardCase(change, '"finite"', False, is_finite=False)


def _along(inputs: list[Buffer]) -> Iterator[tuple[str, HardCase]]:
    for each, axis in _axes(inputs):
        reach = _exponents(each).along
        words = f"{each.name} scaled by 2^-{reach} to 2^{reach} along axis {axis}"
        yield words, HardCase({each.name: partial(_spread, reach, axis)}, '"one scale"')


def _inversely(inputs: list[Buffer]) -> Iterator[tuple[str, HardCase]]:
    for (a, i), (b, j) in itertools.combinations(_axes(inputs), 2):
        if a is not b and a.shape[i] == b.shape[j]:
            reach = min(_exponents(a).inverse, _exponents(b).inverse)
            changes = {a.name: partial(_spread, reach, i), b.name: partial(_spread, -reach, j)}
            words = f"{a.name} scaled by 2^-{reach} to 2^{reach} along axis {i}"
            yield f"{words}, {b.name} inversely along axis {j}", HardCase(changes, '"one scale"')


def _axes(inputs: list[Buffer]) -> list[tuple[Buffer, int]]:
    return [(each, axis) for each in inputs for axis, side in enumerate(each.shape) if side > 1]


def _exponents(buffer: Buffer) -> Exponents:
    return HALF if traits(buffer.dtype).largest < 2**WIDE.far else WIDE


def _times(exponent: int, x: Array) -> Array:
    return x * 2.0**exponent


def _spread(reach: int, axis: int, x: Array) -> Array:
    """The same factors for any axis of this length, and with `-reach` their inverses."""
    shares = np.random.default_rng(0).permutation(np.linspace(-1, 1, x.shape[axis]))
    factors = np.exp2(np.round(reach * shares)).astype(x.real.dtype)
    return x * factors.reshape(-1, *[1] * (x.ndim - axis - 1))


def _with_one(value: float, place: int, x: Array) -> Array:
    changed = x.copy()
    changed.reshape(-1)[place] = value
    return changed


def _with_zeros(x: Array) -> Array:
    """A third of the elements, and every third row."""
    scattered = np.resize(np.random.default_rng(0).random(ZERO_PERIOD) < 1 / 3, x.shape)
    changed = np.where(scattered, 0, x)
    if x.ndim > 1:
        changed.reshape(-1, x.shape[-1])[1::3] = 0
    return changed


def _coarse(x: Array) -> Array:
    """A dozen values with few bits. Sums of equal values with many would round with a bias."""
    sizes = np.abs(x[np.isfinite(x)]).astype(np.float64)
    step = float(np.exp2(np.round(np.log2(sizes.mean())) - 1)) if sizes.any() else 1.0
    return np.round(x / step) * step


def _with_constant_rows(x: Array) -> Array:
    rows = x.reshape(-1, x.shape[-1] if x.ndim else 1).copy()
    rows[::2] = _coarse(rows[::2, :1])
    return rows.reshape(x.shape)
