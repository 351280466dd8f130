"""Hold an output against its reference, by the usual error or as `numpy.allclose` does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernelsweep.backends.runtime import Deviation, Region, Runtime
from kernelsweep.core import error_measure
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import WrongResult
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import Expected

RTOL = 1e-5  # NumPy's default
TOLERANCE_WITHOUT_ATOL = 0.01  # of the usual error, which is at least 0.5 for an all-zero output
ROUNDING = 16  # epsilons
CHUNK = 2**16


def everywhere(holds: Callable[..., Any], *arrays: Array) -> bool:
    """In chunks, since the first one nearly always says no."""
    flat = [array.reshape(-1) for array in arrays]
    starts = range(0, flat[0].size, CHUNK)
    return all(np.all(holds(*(each[at : at + CHUNK] for each in flat))) for at in starts)


def backstop(start: Array, answer: Array, atol: float) -> float:
    """The tolerance of the usual error, for an output that `atol` is too wide for. The flat arrays
    are on the host, and `start` is what the output holds before the call."""

    def passes(got: Array, wanted: Array) -> Array:
        return np.isclose(got, wanted, atol=atol, equal_nan=True)

    if everywhere(passes, start, answer):
        # An update in place may be small beside the values: it must be at least half done.
        scale = error_measure.rms(answer, start.dtype)
        undone, _ = error_measure.worst_error(start, [answer], scale)
        noise = (
            ROUNDING * float(np.finfo(start.dtype).eps) if traits(start.dtype).is_floating else 0
        )
        if undone > noise:
            return min(TOLERANCE_WITHOUT_ATOL, undone / 2)
    if answer.any() and everywhere(lambda wanted: passes(0, wanted), answer):
        return TOLERANCE_WITHOUT_ATOL
    return np.inf


class OutputCheck:
    """The reference of one output, on the device. With `atol`, the output must be within that, and
    even so may not be all zero or unwritten; `start` is what it holds before the call."""

    def __init__(self, runtime: Runtime, given: Expected, start: Array, atol: float | None) -> None:
        self._runtime, self._atol = runtime, atol
        self.expected = Expected(given.dtype, [runtime.xp.asarray(each) for each in given.answers])
        self._rms = runtime.scale(self.expected)
        self._backstop = np.inf if atol is None else backstop(start, given.answers[0], atol)

    def check(
        self, region: Region, tolerances: Mapping[str, float], copies: int
    ) -> tuple[float, float]:
        """The usual error and its tolerance, which is zero with `atol`. Raises if it is wrong."""
        if self._atol is not None:
            return self._check_close(region, self._atol, copies), 0.0
        tolerance = tolerances[region.buffer.name]
        worst = self._runtime.deviation(region, self.expected, self._rms, tolerance, copies)
        if worst.error <= tolerance:
            return worst.error, tolerance
        wrong = WrongResult(
            f"{element(region.buffer, worst.position)} {self._mismatch(region, worst)} "
            f"(error {worst.error:.3g}, limit {tolerance:g})"
        )
        wrong.error, wrong.error_limit = worst.error, tolerance
        raise wrong

    def _check_close(self, region: Region, atol: float, copies: int) -> float:
        runtime, expected, tolerance = self._runtime, self.expected, self._backstop
        worst = usual = runtime.deviation(region, expected, self._rms, tolerance, copies)
        rtol = RTOL if traits(expected.dtype).is_floating or atol >= 1 else 0.0
        reason = f"atol={atol:g} would pass an all-zero or unwritten output, so the limit is"
        reason += f" an error of {tolerance:.3g}"
        if usual.error <= tolerance:
            if usual.error <= rtol and usual.error * self._rms <= atol:
                return usual.error
            # On this scale, an error within RTOL is numpy.allclose.
            worst = runtime.deviation(region, expected, atol / RTOL, rtol, copies)
            if worst.error <= rtol:
                return usual.error
            reason = f"atol={atol:g}"
        place = f"element {worst.position} of {region.buffer.name}"
        wrong = WrongResult(f"{place} {self._mismatch(region, worst)} ({reason})")
        wrong.error = usual.error
        raise wrong

    def _mismatch(self, region: Region, worst: Deviation) -> str:
        at = slice(worst.position, worst.position + 1)
        got, *wanted = (
            str(self._runtime.to_host(array.reshape(-1)[at])[0])
            for array in (region.array(worst.copy), *self.expected.answers)
        )
        return f"is {got}, expected {' or '.join(dict.fromkeys(wanted))}"


def element(buffer: Buffer, position: int) -> str:
    index = np.unravel_index(position, buffer.shape)
    return f"{buffer.name}[{', '.join(map(str, index))}]" if index else buffer.name


def same_bytes(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)
