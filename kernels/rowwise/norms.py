"""The inputs that RMS normalization and its gradient share."""

from types import ModuleType
from typing import Any

from kernelsweep import Arrays, Generator

from ..families import sampling

DEFAULTS = dict(epsilon=1e-6)
EDGE_SIZES: list[dict[str, Any]] = [
    dict(R=21, D=264, values="extreme", dtype="float16"),
    dict(R=530, D=2048, epsilon=0.25),
]


def inputs(rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, values: str) -> Arrays:
    x = sampling.normal(rng, xp, R, D)
    if values == "extreme":
        x[0::4] *= 4000  # the squares overflow float16
        x[1::4] *= 1e-3  # ε matters
        x[2::4] = 0
    return dict(x=x.astype(dtype), w=sampling.normal(rng, xp, D).astype(dtype))
