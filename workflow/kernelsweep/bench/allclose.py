"""Compare as `numpy.allclose` does, but pass no output that is all zero or unwritten."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelsweep.backends.region import Region
from kernelsweep.backends.runtime import Runtime
from kernelsweep.core import error_measure
from kernelsweep.core.errors import WrongResult
from kernelsweep.declaration.operation import Array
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
        noise = ROUNDING * float(np.finfo(start.dtype).eps) if start.dtype.kind in "fc" else 0
        if undone > noise:
            return min(TOLERANCE_WITHOUT_ATOL, undone / 2)
    if answer.any() and everywhere(lambda wanted: passes(0, wanted), answer):
        return TOLERANCE_WITHOUT_ATOL
    return np.inf


def compare(
    runtime: Runtime,
    region: Region,
    expected: Expected,
    rms: float,
    atol: float,
    tolerance: float,
    copies: int,
) -> float:
    """The usual error. The output must be within `atol`, and that error within `tolerance`."""
    worst = usual = runtime.deviation(region, expected, rms, tolerance, copies)
    rtol = RTOL if expected.dtype.kind in "fc" or atol >= 1 else 0.0
    reason = f"atol={atol:g} would pass an all-zero or unwritten output, so the limit is"
    reason += f" an error of {tolerance:.3g}"
    if usual.error <= tolerance:
        if usual.error <= rtol and usual.error * rms <= atol:
            return usual.error
        # On this scale, an error within RTOL is numpy.allclose.
        worst = runtime.deviation(region, expected, atol / RTOL, rtol, copies)
        if worst.error <= rtol:
            return usual.error
        reason = f"atol={atol:g}"
    at = slice(worst.position, worst.position + 1)
    got, wanted = (
        runtime.to_host(array.reshape(-1)[at])[0]
        for array in (region.array(worst.copy), expected.answers[0])
    )
    place = f"element {worst.position} of {region.buffer.name}"
    wrong = WrongResult(f"{place} is {got!s}, expected {wanted!s} ({reason})")
    wrong.error = usual.error
    raise wrong
