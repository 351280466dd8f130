"""The error of a result: max |got - ref| / (|ref| + rms(ref)).

NaN and each infinity match only themselves; any other pair with one of them has an infinite error.
An integer that differs at all has an error above zero. Complex numbers count as their two parts.
backends/inspect.cu computes the same on a GPU.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelsweep.core.dtypes import traits

CHUNK = 2**15  # small enough for the temporaries to stay in cache
SMALLEST_ERROR = 1e-300


def components(array: Any) -> Any:
    flat = array.reshape(-1)
    return flat.view(flat.real.dtype) if traits(flat.dtype).parts > 1 else flat


def rms(reference: NDArray[Any], dtype: np.dtype[Any]) -> float:
    def sizes() -> Iterator[NDArray[np.float64]]:
        for start in range(0, flat.size, CHUNK):
            own = np.abs(flat[start : start + CHUNK].astype(np.float64, copy=False))
            # Values of the largest size mark entries and measure nothing: one would swamp the rms.
            yield own[own < sentinel]

    flat, sentinel = components(reference), traits(dtype).largest
    if not (largest := max((float(each.max(initial=0)) for each in sizes()), default=0.0)):
        return 0.0
    total, count = np.sum([(np.square(each / largest).sum(), each.size) for each in sizes()], 0)
    return largest * float(np.sqrt(total / count))


def worst_error(
    got: NDArray[Any], answers: Sequence[NDArray[Any]], scale: float
) -> tuple[float, int]:
    """The largest error, each element against its nearest answer, and its first position."""
    worst, position = 0.0, 0
    for start, errors in errors_in_chunks(got, answers, scale):
        if errors[at := int(errors.argmax())] > worst:
            worst, position = float(errors[at]), start + at
    return worst, position


def errors_in_chunks(
    got: NDArray[Any], answers: Sequence[NDArray[Any]], scale: float
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """The error of each element against its nearest answer, after the position of the first."""
    values, options = components(got), [components(answer) for answer in answers]
    parts = traits(got.dtype).parts
    for start in range(0, values.size, CHUNK):
        chunk = slice(start, start + CHUNK)
        errors = _errors(values[chunk], options[0][chunk], scale)
        for option in options[1:]:
            np.minimum(errors, _errors(values[chunk], option[chunk], scale), out=errors)
        yield start // parts, errors.reshape(-1, parts).max(axis=1) if parts > 1 else errors


def _errors(got: NDArray[Any], reference: NDArray[Any], scale: float) -> NDArray[np.float64]:
    wide = reference.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        errors = np.abs(got - wide) / (np.abs(wide) + scale)
    if not traits(got.dtype).is_floating:
        return np.where(got == reference, 0.0, np.fmax(errors, SMALLEST_ERROR))
    if not np.isfinite(errors.max()):
        right = (got == wide) | (np.isnan(got) & np.isnan(wide))
        errors = np.where(right, 0.0, np.where(np.isnan(errors), np.inf, errors))
    return errors
