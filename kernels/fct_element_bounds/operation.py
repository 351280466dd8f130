"""Bounds of a tracer in each triangle of an ocean mesh. For each level l < counts[e] - 1,
bounds[e, l] is the maximum of `upper` and the minimum of `lower` over the three corners. For
counts[e] <= l < levels - 1 it is (-M, M), with M the type's largest finite value. The two other
levels keep their values. Corners are numbered from 1.

Step a2 of the flux-corrected transport in FESOM2, as ported by ESiWACE (fesom2-accelerate).
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import ocean
from ..families.fusion import fused


def needed_bytes(counts: Array, levels: int, real: str) -> int:
    """A node counts once for each triangle that gathers it, though the cache may serve some."""
    values = 8 * int((counts - 1).sum()) + 2 * int((levels - 1 - counts).sum())
    return 16 * counts.size + np.dtype(real).itemsize * values


op = Operation(**ocean.SIZES, bytes=needed_bytes, limit=0)


@op.inputs
def inputs(rng: Generator, nodes: int, elements: int, levels: int, real: str) -> Arrays:
    return dict(
        upper=ocean.field(rng, (nodes, levels), real),
        lower=ocean.field(rng, (nodes, levels), real),
        corners=ocean.connectivity(rng, nodes, (elements, 3)),
        counts=ocean.level_counts(rng, elements, levels),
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
    extremes = xp.stack([upper[corners - 1].max(axis=1), lower[corners - 1].min(axis=1)], axis=-1)
    bounds = xp.where(filled[..., None], xp.asarray([-largest, largest]), bounds)
    return dict(bounds=xp.where(ocean.layers(xp, counts, levels)[..., None], extremes, bounds))


@op.cuda(
    "plain.cu", tune=dict(ocean.PLAIN_SPACE, STORE_WIDTH=[1, 2]), where=ocean.block_fits_column
)
def plain(
    plan: Plan,
    bounds: Buffer,
    upper: Buffer,
    lower: Buffer,
    corners: Buffer,
    counts: Buffer,
    BLOCK: int,
) -> None:
    """A block for each triangle."""
    ocean.launch_by_column(plan, "extremes", bounds, upper, lower, corners, counts, block=BLOCK)


@op.cuda("flat.cu", tune=dict(BLOCK=[256, 128, 512, 1024], LOAD_BYTES=[8, 16], STREAMING=[1, 0]))
def flat(
    plan: Plan,
    bounds: Buffer,
    upper: Buffer,
    lower: Buffer,
    corners: Buffer,
    counts: Buffer,
    BLOCK: int,
    LOAD_BYTES: int,
) -> None:
    """A vector of levels a thread; streaming stores leave the cache to the gathered nodes."""
    arrays = bounds, upper, lower, corners, counts
    ocean.launch_by_vector(plan, "extremes", *arrays, block=BLOCK, widest=LOAD_BYTES)


def update_bound(
    xp: ModuleType, is_layer: Array, is_filled: Array, extreme: Array, fill: Array, bound: Array
) -> None:
    bound[...] = xp.where(is_layer, extreme, xp.where(is_filled, fill, bound))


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
        sides = (upper, xp.maximum, -largest), (lower, xp.minimum, largest)
        for side, (field, choose, fill) in enumerate(sides):
            a, b, c = field.take(rows, axis=0)
            extreme = choose(choose(a, b), c)
            fused(xp, update_bound)(is_layer, is_filled, extreme, fill, bounds[..., side])

    return call
