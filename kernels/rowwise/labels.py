"""What the cross-entropy and its gradient share: their inputs, and the launch of labels.cuh."""

from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Arrays, Buffer, Device, Generator, Plan, ceil_div

from . import family

THREADS, ROWS_OF_A_BLOCK = 1024, 16384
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


def reduce(
    plan: Plan, result: Buffer, terms: Buffer, t: Buffer, ignore_index: int, reduction: str,
    device: Device,
) -> None:  # fmt: skip
    """`terms` has a number for each row, or is a single one."""
    blocks = min(ceil_div(t.size, ROWS_OF_A_BLOCK), device.multiprocessors)
    partials, arrivals = plan.scratch(2 * blocks, np.float64), plan.state(1, np.uint32)
    plan.launch(
        "over_labels",
        *(result, terms, bool(terms.shape), t, t.size, ignore_index, reduction == "mean"),
        *(partials, arrivals),
        grid=blocks,
        block=THREADS,
        overlap=bool(plan.launches) and device.capability >= 90,
    )
