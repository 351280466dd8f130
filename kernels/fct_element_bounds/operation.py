"""Bounds of a tracer in each triangle of an ocean mesh. For each level l < counts[e] - 1,
bounds[e, l] is the maximum of `upper` and the minimum of `lower` over the three corners. For
counts[e] <= l < levels - 1 it is (-M, M), with M the type's largest finite value. The two other
levels keep their values. Corners are numbered from 1.

Step a2 of the flux-corrected transport in FESOM2, as ported by ESiWACE (fesom2-accelerate).
"""

from collections.abc import Callable
from operator import itemgetter
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Generator, Operation, Plan, Shapes

from ..families import ocean
from ..families.fusion import fused


def needed_bytes(corners: Array, counts: Array, levels: int, real: str) -> int:
    pairs = counts.size * (levels - 2) + ocean.gathered_layers(counts, corners)
    return 16 * counts.size + 2 * np.dtype(real).itemsize * pairs


def shapes(nodes: int, elements: int, levels: int) -> Shapes:
    return dict(
        upper=(nodes, levels),
        lower=(nodes, levels),
        corners=(elements, 3),
        counts=(elements,),
        bounds=(elements, levels, 2),
    )


op = Operation(**ocean.SIZES, bytes=needed_bytes, limit=0, shapes=shapes)


@op.inputs
def inputs(
    rng: Generator, nodes: int, elements: int, levels: int, real: str, faulty: bool = False
) -> Arrays:
    return dict(
        upper=ocean.field(rng, (nodes, levels), real),
        lower=ocean.field(rng, (nodes, levels), real),
        corners=ocean.connectivity(rng, nodes, (elements, 3), faulty),
        counts=ocean.level_counts(rng, elements, levels, faulty),
        # Noise shows any write to an entry that must be kept.
        bounds=ocean.field(rng, (elements, levels, 2), real),
    )


@op.reference(bounds=ocean.real_type)
def reference(
    xp: ModuleType,
    upper: Array,
    lower: Array,
    corners: Array,
    counts: Array,
    bounds: Array,
    real: str,
) -> Arrays:
    levels, largest = upper.shape[1], float(np.finfo(real).max)
    filled = ~ocean.layers(xp, counts + 1, levels)
    filled[:, -1] = False
    rows = xp.clip(corners, 1, len(upper)) - 1
    extremes = xp.stack([upper[rows].max(axis=1), lower[rows].min(axis=1)], axis=-1)
    bounds = xp.where(filled[..., None], xp.asarray([-largest, largest]), bounds)
    bounds = xp.where(ocean.layers(xp, counts, levels)[..., None], extremes, bounds)
    return dict(bounds=ocean.or_nan(xp, bounds, counts, ocean.are_within(corners, 1, len(upper))))


OPERANDS = itemgetter("bounds", "upper", "lower", "corners", "counts", "nodes")


@op.cuda(
    "plain.cu", tune=dict(ocean.PLAIN_SPACE, STORE_WIDTH=[1, 2]), where=ocean.block_fits_column
)
def plain(plan: Plan, BLOCK: int, **values: Any) -> None:
    """A block for each triangle."""
    ocean.launch_by_column(plan, "extremes", *OPERANDS(values), block=BLOCK)


@op.cuda("flat.cu", tune=dict(BLOCK=[256, 128, 512], SLICE_BYTES=ocean.SLICE_BYTES))
def flat(plan: Plan, BLOCK: int, SLICE_BYTES: int, **values: Any) -> None:
    """Each thread gathers 16 bytes. Levels are taken in slices whose node values fit in L2."""
    ocean.launch_by_run(plan, "extremes", *OPERANDS(values), block=BLOCK, slice_bytes=SLICE_BYTES)


def update_bounds(
    xp: ModuleType,
    is_layer: Array,
    is_filled: Array,
    largest: Array,
    high: Array,
    low: Array,
    *corners: Array,
) -> None:
    a, b, c, d, e, f = corners
    high[...] = xp.where(
        is_layer, xp.maximum(xp.maximum(a, b), c), xp.where(is_filled, -largest, high)
    )
    low[...] = xp.where(
        is_layer, xp.minimum(xp.minimum(d, e), f), xp.where(is_filled, largest, low)
    )


@op.baseline(on="gpu")
def cupy_gather(
    xp: ModuleType, upper: Array, lower: Array, corners: Array, counts: Array, bounds: Array
) -> Callable[[], None]:
    """Gathers of whole columns, then `where`. The masks and 0-based corners are made untimed."""
    levels, largest = upper.shape[1], np.finfo(upper.dtype).max
    is_layer, is_filled = ocean.layers(xp, counts, levels), ~ocean.layers(xp, counts + 1, levels)
    is_filled[:, -1] = False
    rows = xp.ascontiguousarray(corners.T - 1)

    def call() -> None:
        gathered = *upper.take(rows, axis=0), *lower.take(rows, axis=0)
        fused(xp, update_bounds)(
            is_layer, is_filled, largest, bounds[..., 0], bounds[..., 1], *gathered
        )

    return call
