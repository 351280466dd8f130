"""The shapes that an operation expects beside its sizes."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.named_arguments import call, location, require_names

Ranges = Mapping[str, Any] | Callable[..., Mapping[str, Any]]
FORMS = "(lowest, highest) with 0 < lowest <= highest, a range, or a list of values"


def check_ranges(ranges: Ranges, dimensions: Collection[str]) -> None:
    if callable(ranges):
        return require_names(ranges, {"rng", "device"})
    if not isinstance(ranges, Mapping):
        raise ValueError("ranges maps dimensions to their values: dict(n=(1, 2**20))")
    for name, values in ranges.items():
        if name not in dimensions:
            raise ValueError(f"ranges: {unknown_name('dimension', name, dimensions)}")
        if not _is_range(values):
            raise ValueError(f"ranges: {name} must be {FORMS}")


def _is_range(values: Any) -> bool:
    if isinstance(values, tuple):
        are_numbers = len(values) == 2 and all(isinstance(each, int | float) for each in values)
        return are_numbers and 0 < values[0] <= values[1] < math.inf
    return isinstance(values, range | list) and len(values) > 0


def draw(
    ranges: Ranges, dimensions: Collection[str], rng: np.random.Generator, device: Device
) -> dict[str, Any]:
    if not callable(ranges):
        return {name: _value(values, rng) for name, values in ranges.items()}
    drawn = call(ranges, {"rng": rng, "device": device})
    if not isinstance(drawn, Mapping):
        raise InputError(f"{location(ranges)}: ranges must return the dimensions in a dict")
    for name in drawn.keys() - set(dimensions):
        raise InputError(f"{location(ranges)}: {unknown_name('dimension', name, dimensions)}")
    return {n: each.item() if isinstance(each, np.generic) else each for n, each in drawn.items()}


def _value(values: Any, rng: np.random.Generator) -> Any:
    """Of numbers in order, each doubling is as likely as any other."""
    if isinstance(values, list):
        return values[rng.integers(len(values))]
    if isinstance(values, tuple):
        low, high = values
        if isinstance(low, float) or isinstance(high, float):
            return low * (high / low) ** rng.random()
        values = range(low, high + 1)
    values = values if values.step > 0 else values[::-1]
    low = max(values[0], 1)
    wanted = low * ((max(values[-1], low) + values.step) / low) ** rng.random()
    return values[min(int((wanted - low) // values.step), len(values) - 1)]
