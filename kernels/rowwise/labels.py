"""The inputs that the cross-entropy and its gradient share."""

from types import ModuleType
from typing import Any

from kernelsweep import Arrays, Generator

from . import family

DEFAULTS = dict(reduction="mean", ignore_index=-100)
EDGE_SIZES: list[dict[str, Any]] = [
    dict(R=21, D=264, values="huge", reduction="sum"),
    dict(R=9, D=4096, values="masked", dtype="float32", ignore_index=5),
    dict(R=5, D=40, values="ignored"),
    dict(R=9, D=40, values="stray"),
    dict(R=40_000, D=3, dtype="float16"),
]


def inputs(
    rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, ignore_index: int, values: str
) -> Arrays:
    t = rng.integers(1 if values == "masked" else D, size=R)  # column 0 is never masked
    t[3::10] = ignore_index
    if values == "ignored":
        t[:] = ignore_index
    elif values == "stray":
        t[:2] = -1, D
    return dict(x=family.logits(rng, xp, R, D, dtype, values), t=t)
