"""Bounds of a tracer at each node of an ocean mesh. For each level l < counts[n] - 1:
upper[n, l] = max(low_order[n, l], tracer[n, l]), and lower[n, l] is their minimum.
Deeper entries keep their values.

Step a1 of the flux-corrected transport in FESOM2, as ported by ESiWACE (fesom2-accelerate).
"""

from collections.abc import Callable
from operator import itemgetter
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, Shapes

from ..families import ocean
from ..families.fusion import fused


def needed_bytes(counts: Array, real: str) -> int:
    return 4 * counts.size + 4 * np.dtype(real).itemsize * int((counts - 1).sum())


def shapes(nodes: int, levels: int) -> Shapes:
    fields = dict.fromkeys(("low_order", "tracer", "upper", "lower"), (nodes, levels))
    return dict(fields, counts=(nodes,))


op = Operation(**ocean.SIZES, bytes=needed_bytes, limit=0, shapes=shapes)


@op.inputs
def inputs(rng: Generator, nodes: int, levels: int, real: str, faulty: bool = False) -> Arrays:
    # The outputs start as noise, which shows any write to an entry that must be kept.
    names = "low_order", "tracer", "upper", "lower"
    fields = {name: ocean.field(rng, (nodes, levels), real) for name in names}
    return dict(fields, counts=ocean.level_counts(rng, nodes, levels, faulty))


@op.reference(upper=ocean.real_type, lower=ocean.real_type)
def reference(
    xp: ModuleType, low_order: Array, tracer: Array, upper: Array, lower: Array, counts: Array
) -> Arrays:
    layers = ocean.layers(xp, counts, tracer.shape[1])
    upper = xp.where(layers, xp.maximum(low_order, tracer), upper)
    lower = xp.where(layers, xp.minimum(low_order, tracer), lower)
    return dict(upper=ocean.or_nan(xp, upper, counts), lower=ocean.or_nan(xp, lower, counts))


OPERANDS = itemgetter("upper", "lower", "low_order", "tracer", "counts")


@op.cuda("plain.cu", tune=ocean.PLAIN_SPACE, where=ocean.block_fits_column)
def plain(plan: Plan, BLOCK: int, **arrays: Buffer) -> None:
    """A block for each node."""
    ocean.launch_by_column(plan, "bounds", *OPERANDS(arrays), block=BLOCK)


@op.cuda("flat.cu", tune=dict(BLOCK=[256, 128, 512], SLICE_BYTES=ocean.SLICE_BYTES))
def flat(plan: Plan, BLOCK: int, SLICE_BYTES: int, **arrays: Buffer) -> None:
    """16 bytes of levels a thread, so that a warp spans several nodes. Writes whole sectors."""
    ocean.launch_by_run(plan, "bounds", *OPERANDS(arrays), block=BLOCK, slice_bytes=SLICE_BYTES)


def bounded(
    xp: ModuleType, level: Array, count: Array, a: Array, b: Array, upper: Array, lower: Array
) -> None:
    is_layer = level < count - 1
    upper[...] = xp.where(is_layer, xp.maximum(a, b), upper)
    lower[...] = xp.where(is_layer, xp.minimum(a, b), lower)


@op.baseline(on="gpu")
def cupy_fused(
    xp: ModuleType, low_order: Array, tracer: Array, upper: Array, lower: Array, counts: Array
) -> Callable[[], None]:
    """One fused CuPy expression with `where`."""
    level = xp.arange(tracer.shape[1], dtype=np.int32)
    return lambda: fused(xp, bounded)(level, counts[:, None], low_order, tracer, upper, lower)
