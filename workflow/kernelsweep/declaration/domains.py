"""The values that an input may hold. Hard values stay inside them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import unknown_name
from kernelsweep.core.named_arguments import call

Stated = str | tuple[float, float] | range
DeclaredDomain = Stated | Callable[..., Stated]


@dataclass(frozen=True)
class Domain:
    words: str
    holds: Callable[[Any], Any]  # for each element of an array
    is_continuous: bool = True  # whether a value has neighbours that are allowed too
    is_fixed: bool = False
    has_one_scale: bool = False  # its parts cannot be scaled apart
    is_indices: bool = False
    ends: tuple[Any, Any] = (-np.inf, np.inf)  # where, apart from zero, `holds` changes

    @property
    def rules_out_values(self) -> bool:
        return self.holds is not _anything

    def bit_patterns(self, dtype: np.dtype[Any]) -> list[tuple[int, int]]:
        """The first and last that it allows with the top bit clear, and with it set: in either
        half, values are in the order of their patterns. Empty if ranges cannot describe it."""
        is_real = traits(dtype).inspected_as is not None and dtype.isnative
        if not is_real or (self.is_indices and traits(dtype).is_floating):
            return []
        word, count = f"u{dtype.itemsize}", 256**dtype.itemsize
        with np.errstate(all="ignore"):
            ends = [int(np.array(end).astype(dtype).view(word)) for end in self.ends]
            near = {(at + step) % count for at in (0, count // 2, *ends) for step in (-1, 0, 1)}
            patterns = np.array(sorted(near), word)
            allowed = patterns[self.holds(patterns.view(dtype))].tolist()
        halves = ([each for each in allowed if (each < count // 2) is low] for low in (True, False))
        return [(half[0], half[-1]) for half in halves if half]


def _anything(array: Any) -> Any:
    return np.ones(array.shape, bool)


def _is_index(start: int, stop: int, x: Any) -> Any:
    return (x >= start) & (x < stop) & (x == np.floor(x))


NAMED = {
    "any": Domain("anything", _anything),
    "finite": Domain("finite", np.isfinite),
    "positive": Domain("positive and finite", lambda x: np.isfinite(x) & (x > 0)),
    "nonnegative": Domain("finite and not negative", lambda x: np.isfinite(x) & (x >= 0)),
    "signs": Domain("1 or -1", lambda x: np.abs(x) == 1, is_continuous=False, ends=(-1, 1)),
    # For kernels that quantise a whole array with one factor.
    "one scale": Domain("of one scale", _anything, has_one_scale=True),
    # For values that depend on each other, such as sorted ones.
    "as drawn": Domain("as drawn", _anything, False, is_fixed=True),
}


def domain_of(declared: DeclaredDomain, dimensions: Mapping[str, Any]) -> Domain:
    stated: Any = call(declared, dimensions) if callable(declared) else declared
    match stated:
        case str(name) if name in NAMED:
            return NAMED[name]
        case str(name):
            raise ValueError(unknown_name("domain", name, NAMED))
        case range(start=start, stop=stop, step=1):
            words = f"a whole number from {start} to {stop - 1}"
            holds = partial(_is_index, start, stop)
            return Domain(words, holds, is_continuous=False, is_indices=True, ends=(start, stop))
        case [low, high] if isinstance(low, Real) and isinstance(high, Real) and not high < low:
            return Domain(
                f"from {low} to {high}", lambda x: (x >= low) & (x <= high), ends=(low, high)
            )
    raise ValueError(
        'a domain is a name such as "positive", a pair (lowest, highest), a range of indices, '
        "or a function of the dimensions that gives one of these"
    )
