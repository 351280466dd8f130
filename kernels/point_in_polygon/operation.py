"""Which points lie in a polygon, by the parity of the edges that a ray to the right crosses.

Edge j joins vertex j to k = j − 1. It counts for (x, y) if exactly one of yⱼ and yₖ exceeds y and
x < xⱼ + (y − yⱼ)(xₖ − xⱼ)/(yₖ − yⱼ). Within 10⁻⁶ of an edge either answer is right. Not every edge
has to be tried, so memory bandwidth bounds it. If a vertex is not finite, every point gets −1.
From the examples of Kernel Tuner.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Buffer, Device, Operation, Plan, ceil_div

from ..families import polygon

MOST_VERTICES = 4096  # 48 of the 64 KiB of constant memory

op = Operation(
    sizes=polygon.SIZES,
    smoke_sizes=polygon.SMOKE_SIZES,
    edge_sizes=polygon.EDGE_SIZES,
    shapes=polygon.shapes,
)
op.inputs(polygon.inputs)
op.reference(inside=np.int32)(polygon.reference)


@op.cuda(
    "plain.cu",
    tune=dict(
        BLOCK=[256, *range(32, 993, 32)],
        TILE=[1, 2, 4, 8, 16, 32],
        UNROLL=[1, 2, 3, 4, 5, 6, 8, 10, 12, 15],
        SLOPES=[0, 1],
        TOGGLE=[0, 1],
        Y_TEST=[0, 1, 2, 3],
    ),
    # Larger bodies spill registers or outgrow the instruction cache, and take long to compile.
    where=lambda BLOCK, TILE, UNROLL: BLOCK * TILE <= 8192 and TILE * UNROLL <= 64,
)
def plain(
    plan: Plan,
    inside: Buffer,
    points: Buffer,
    vertices: Buffer,
    n: int,
    sides: int,
    BLOCK: int,
    TILE: int,
    SLOPES: int,
) -> None:
    """Every point against every edge, with the polygon in constant memory."""
    plan.require(sides <= MOST_VERTICES, f"constant memory holds {MOST_VERTICES} vertices")
    plan.define(MOST_VERTICES=MOST_VERTICES)
    plan.constant("corners", vertices)
    if SLOPES:
        slopes = plan.scratch(sides, np.float32)
        plan.launch("find_slopes", slopes, vertices, sides, grid=ceil_div(sides, 128), block=128)
        plan.constant("slopes", slopes)
    plan.launch("classify", inside, points, n, sides, grid=ceil_div(n, BLOCK * TILE), block=BLOCK)


@op.cuda(
    "polygon_slabs.cu",
    tune=dict(BLOCK=[1024, 512], LOADS=[2, 1, 4], SLABS=[1024, 2048, 4096], RESIDENT=[1, 2]),
    where=lambda BLOCK, RESIDENT, device: device.threads_per_multiprocessor >= BLOCK * RESIDENT,
)
def slabs(
    plan: Plan,
    inside: Buffer,
    points: Buffer,
    vertices: Buffer,
    device: Device,
    BLOCK: int,
    LOADS: int,
    SLABS: int,
    RESIDENT: int,
) -> None:
    """Only the edges of a point's horizontal slab, from an index that is built on every call."""
    shape = dict(block=BLOCK, loads=LOADS, slabs=SLABS, resident=RESIDENT)
    polygon.launch_slabs(plan, inside, points, vertices, device, **shape)


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, inside: Array, points: Array, vertices: Array) -> Callable[[], None]:
    """Fused CuPy expressions of 20 edges each. The slopes are found beforehand, untimed."""
    classify = polygon.prepare_cupy(xp, vertices)
    return lambda: xp.copyto(inside, classify(points))
