"""How far rounding alone can move the answers to some inputs. No kernel is accused of that much.

The reference is run again on inputs that are moved a little, up and down. The first difference of
its answers is their condition. The second cancels that, and leaves the rounding noise of the
reference's own formula, whatever precision it computes in.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from kernelsweep.core.dtypes import by_value, finfo, traits
from kernelsweep.core.error_measure import components
from kernelsweep.core.errors import TrialError
from kernelsweep.declaration.domains import Domain
from kernelsweep.declaration.operation import Array, Arrays

# Gives the first answer for each output, on the host, from arrays that stand in for some inputs.
Answer = Callable[[Arrays], Arrays]

DOUBLE_ROUNDOFF = 2.0**-53
DOUBLE_STEP = 2.0**-32  # its square is lost in the roundoff
ROUNDOFFS = 16  # how far a right kernel's intermediate values may be off
SCRAMBLE = 1e5 * (5**0.5 - 1) / 2


class Sensitivity:
    def __init__(
        self, answer: Answer, inputs: Arrays, domains: Mapping[str, Domain], is_double: bool
    ) -> None:
        """The inputs are on the host. `is_double` is false for a reference that is a kernel."""
        self._answer, self._is_double = answer, is_double
        self._floating = {name: a for name, a in inputs.items() if traits(a.dtype).is_floating}
        self._movable = [name for name in self._floating if domains[name].is_continuous]
        types = [_computed_in(a) if is_double else a.dtype for a in self._floating.values()]
        self._roundoff = max((float(finfo(each).eps) / 2 for each in types), default=0.0)

    @cached_property
    def in_own_precision(self) -> Arrays:
        """The answers in the precision of a kernel. Raises if the reference does."""
        return self._answer({name: by_value(_as_computed, a) for name, a in self._floating.items()})

    @cached_property
    def neighbours(self) -> list[Arrays]:
        """Where rounding decides between two answers, these have the other."""
        return self._moved(ROUNDOFFS * self._roundoff)

    def amplification(self, name: str, answer: Array) -> Array:
        """For each component of an output: its change, over a relative one that causes it."""
        if not self._around:
            return np.zeros(components(answer).shape)
        step, roundoff = self._differences
        up, down, middle = map(components, (*(each[name] for each in self._around), answer))
        with np.errstate(all="ignore"):
            moved = np.abs(up - down) / (2 * step) + np.abs(up + down - 2 * middle) / roundoff
        return np.where(np.isfinite(moved), moved, 0)

    @property
    def _differences(self) -> tuple[float, float]:
        if self._is_double:
            return DOUBLE_STEP, DOUBLE_ROUNDOFF
        return ROUNDOFFS * self._roundoff, self._roundoff

    @cached_property
    def _around(self) -> list[Arrays]:
        return self._moved(self._differences[0])

    def _moved(self, step: float) -> list[Arrays]:
        """Nothing if no input can move, or if the reference does not answer."""
        values = {name: by_value(_as_computed, self._floating[name]) for name in self._movable}
        shares = {name: by_value(_share, self._floating[name]) for name in self._movable}
        try:
            return [
                self._answer({n: values[n] * (1 + by * each) for n, each in shares.items()})
                for by in ((step, -step) if shares else ())
            ]
        except TrialError as fault:
            if fault.spoils_worker:
                raise
            return []


def _computed_in(array: Array) -> np.dtype[Any]:
    """Kernels and libraries add float16 up in float32."""
    return np.promote_types(array.dtype, np.float32)


def _as_computed(array: Array) -> Array:
    return array.astype(_computed_in(array))


def _share(array: Array) -> Array:
    """From -1 to 1, as if at random, but the same for equal values, so that ties stay ties."""
    with np.errstate(all="ignore"):
        fraction, exponent = np.frexp(np.nan_to_num(np.abs(array).astype(np.float64), posinf=0))
    return 2 * ((fraction + exponent) * SCRAMBLE % 1) - 1
