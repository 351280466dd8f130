"""What a library's check program reads: inputs, and the values that outputs may take.

The file holds 64-bit integers and bytes. For each operand: the length and the bytes of a block that
is repeated to fill it, then the number of samples, then each sample's position and its lowest and
highest value. Samples with one position are alternatives. Floats are compared as their bits.
"""

import struct
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep.bench.reference import Reference
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.dtypes import as_bits, traits
from kernelsweep.core.error_measure import components, rms
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Array, Arrays, Case
from kernelsweep.declaration.problem import Expected

PERIOD = 65_521  # elements; a prime, so that no two nearby rows are alike
SAMPLES = 2**14


class Repeating(Declared):
    """Large floating inputs repeat their start, so that little has to be stored."""

    def inputs(self, case: Case, seed: int, xp: ModuleType, config: Config) -> Arrays:
        made = super().inputs(case, seed, xp, config)
        return {name: _repeated(each) if _can_repeat(each) else each for name, each in made.items()}

    def __repr__(self) -> str:
        return f"Repeating({super().__repr__()})"


def _can_repeat(array: Array) -> bool:
    return traits(array.dtype).is_floating and array.size > PERIOD


def _repeated(array: Array) -> Array:
    flat = as_bits(array).reshape(-1).copy()
    filled = PERIOD
    while filled < flat.size:
        flat[filled : 2 * filled] = flat[: min(filled, flat.size - filled)]
        filled *= 2
    return flat.view(array.dtype).reshape(array.shape)


def stored_answers(
    session: Session, problem: Problem, config: Config, tolerances: Mapping[str, float]
) -> dict[str, bytes]:
    """In the worker: each operand's part of the file. `config` is for the reference."""
    session.forget()
    reference, to_host = Reference(session.runtime, problem, config), session.runtime.to_host
    expected = reference.answers(inputs := reference.inputs())
    parts = {}
    for name in {**inputs, **expected}:
        block, samples = b"\xff", np.empty((0, 3), "<i8")
        if name in inputs:
            is_short = isinstance(problem.source, Repeating) and _can_repeat(inputs[name])
            block = to_host(inputs[name].reshape(-1)[: PERIOD if is_short else None]).tobytes()
        if name in expected:
            answers = list(map(to_host, expected[name].answers))
            samples = sampled(Expected(expected[name].dtype, answers), tolerances[name])
        counts = struct.pack("<q", len(block)), struct.pack("<q", len(samples))
        parts[name] = counts[0] + block + counts[1] + samples.tobytes()
    return parts


def sampled(expected: Expected, tolerance: float) -> np.ndarray:
    """Both ends of the output, and elements from anywhere between."""
    count, scale = components(expected.answers[0]).size, rms(expected.answers[0], expected.dtype)
    ends = np.arange(min(count, SAMPLES // 8))
    drawn = np.random.default_rng(0).choice(count, min(count, SAMPLES), replace=False)
    positions = np.unique(np.hstack([ends, count - 1 - ends, drawn]))
    dtype = components(np.empty(1, expected.dtype)).dtype
    rows = np.vstack(
        [
            np.column_stack([positions, *bounds])
            for answer in expected.answers
            for bounds in _bounds(components(answer)[positions], dtype, tolerance, scale)
        ]
    )
    return np.unique(rows, axis=0).astype("<i8")


def _bounds(
    values: np.ndarray, dtype: np.dtype[Any], tolerance: float, scale: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64)
        margin = np.where(np.isfinite(wide), tolerance * (np.abs(wide) + scale), 0)
        if not traits(dtype).is_floating:
            exact, slack = values.astype(np.int64), margin.astype(np.int64)
            return [(exact - slack, exact + slack)]
        largest = np.where(np.isinf(wide), np.inf, traits(dtype).largest)
        low, high = (
            _ordered((wide + each).clip(-largest, largest), dtype) for each in (-margin, margin)
        )
        nans = np.abs(_ordered(np.full(1, traits(dtype).largest), dtype)) + 1
        nans += np.isinf(np.array(np.inf).astype(dtype))  # the first bits that are no number
    most, is_nan = 2 ** (8 * dtype.itemsize - 1) - 1, np.isnan(wide)
    signs = (nans, most), (-most, -nans)
    return [(np.where(is_nan, a, low), np.where(is_nan, b, high)) for a, b in signs]


def _ordered(values: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Integers that are in the order of the floats."""
    bits = values.astype(dtype).view(f"i{dtype.itemsize}").astype(np.int64)
    magnitude = bits & (2 ** (8 * dtype.itemsize - 1) - 1)
    return np.where(bits < 0, -magnitude, magnitude)
