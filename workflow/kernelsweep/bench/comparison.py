"""One output against its answer: by the usual error, by that of small elements, or as
`numpy.allclose` does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsweep.backends.runtime import Deviation, Region, Runtime
from kernelsweep.bench import findings
from kernelsweep.core import error_measure
from kernelsweep.core.dtypes import copied, finfo, traits
from kernelsweep.core.errors import WrongResult
from kernelsweep.core.poison import Poison
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import Expected

RTOL = 1e-5  # NumPy's default
TOLERANCE_WITHOUT_ATOL = 0.01  # of the usual error, which is at least 0.5 for an all-zero output
ROUNDING = 16  # epsilons
CHUNK = 2**16


@dataclass(frozen=True)
class Written:
    """An output after calls on some of its copies."""

    region: Region
    copies: range
    start: Array | Poison | None  # what it held before them, if that is known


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
        noise = ROUNDING * float(finfo(start.dtype).eps) if traits(start.dtype).is_floating else 0
        if undone > noise:
            return min(TOLERANCE_WITHOUT_ATOL, undone / 2)
    if answer.any() and everywhere(lambda wanted: passes(0, wanted), answer):
        return TOLERANCE_WITHOUT_ATOL
    return np.inf


class Comparison:
    """The answers for one output, on the device. `scale` stands beside |ref| in the error, and
    messages name the first `shown` answers."""

    def __init__(
        self,
        runtime: Runtime,
        given: Expected,
        scale: float | None = None,
        shown: int | None = None,
    ) -> None:
        self._runtime, self._shown = runtime, shown
        answers = [copied(runtime.xp, each, always=False) for each in given.answers]
        self.expected = Expected(given.dtype, answers)
        self.scale = runtime.scale(self.expected) if scale is None else scale

    def worst(self, written: Written, tolerance: float, scale: float | None = None) -> Deviation:
        scale = self.scale if scale is None else scale
        return self._runtime.deviation(
            written.region, self.expected, scale, tolerance, written.copies
        )

    def check(self, written: Written, tolerance: float) -> tuple[float, float]:
        """The usual error and its tolerance. Raises if the output is wrong."""
        worst = self.worst(written, tolerance)
        if worst.error <= tolerance:
            return worst.error, tolerance
        reason = f"error {worst.error:.3g}, limit {tolerance:g}"
        wrong = self._fault(written, worst, self.scale, tolerance, reason)
        wrong.error, wrong.error_limit = worst.error, tolerance
        raise wrong

    def check_small(self, written: Written, tolerance: float, floor: float) -> float:
        """The error with `floor` in place of the rms. Raises if that is over the tolerance."""
        worst = self.worst(written, tolerance, floor)
        if worst.error <= tolerance:
            return worst.error
        reason = f"small beside the others, but off by {worst.error:.3g} of itself"
        raise self._fault(written, worst, floor, tolerance, f"{reason}, limit {tolerance:.3g}")

    def _fault(
        self, written: Written, worst: Deviation, scale: float, tolerance: float, reason: str
    ) -> WrongResult:
        to_host, buffer, start = self._runtime.to_host, written.region.buffer, written.start
        got, *answers = map(to_host, (written.region.array(worst.copy), *self.expected.answers))
        start = start if isinstance(start, Poison | None) else to_host(start)
        errors = error_measure.errors_in_chunks(got, answers, scale)
        return WrongResult(
            f"{self._place(buffer, worst.position)} "
            f"{findings.mismatch(got, answers[: self._shown], worst.position)} ({reason})"
            + findings.survey(buffer, got, errors, answers[: self._shown], tolerance, start)
        )

    def _place(self, buffer: Buffer, position: int) -> str:
        return findings.element(buffer, position)


class Allclose(Comparison):
    """The output must be within `atol`, and even so may not be all zero or unwritten. `start` is
    what it holds before the call."""

    def __init__(self, runtime: Runtime, given: Expected, start: Array, atol: float) -> None:
        super().__init__(runtime, given)
        self._atol, self._backstop = atol, backstop(start, given.answers[0], atol)

    def check(self, written: Written, tolerance: float) -> tuple[float, float]:
        """The tolerance that is given does not apply, and zero is returned for it."""
        atol, scale, tolerance = self._atol, self.scale, self._backstop
        worst = usual = self.worst(written, tolerance)
        rtol = RTOL if traits(self.expected.dtype).is_floating or atol >= 1 else 0.0
        reason = f"atol={atol:g} would pass an all-zero or unwritten output, so the limit is"
        reason += f" an error of {tolerance:.3g}"
        if usual.error <= tolerance:
            if usual.error <= rtol and usual.error * self.scale <= atol:
                return usual.error, 0.0
            # On this scale, an error within RTOL is numpy.allclose.
            scale, tolerance, reason = atol / RTOL, rtol, f"atol={atol:g}"
            if (worst := self.worst(written, tolerance, scale)).error <= tolerance:
                return usual.error, 0.0
        wrong = self._fault(written, worst, scale, tolerance, reason)
        wrong.error = usual.error
        raise wrong

    def _place(self, buffer: Buffer, position: int) -> str:
        return f"element {position} of {buffer.name}"
