"""Which hits in a neutrino telescope may have one cause. Hits (x, y, z, t) are sorted by t, in
metres of light travel. table[j, i] is 1 if hit i + j + 1 exists and its time gap to hit i is
strictly less than their distance, and 0 otherwise, for j < window. forward[i] sums column i.
Writing the zeros is part of the work.

The quadratic difference criterion of the Netherlands eScience Center's GPU code for KM3NeT.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..families import hits as family

op = Operation(**family.TABLE_SIZES, domains=family.DOMAINS, shapes=family.shapes)


@op.inputs
def inputs(rng: Generator, n: int, spacing: float) -> Arrays:
    return dict(hits=family.draw(rng, n, spacing))


@op.reference(table=np.uint8, forward=np.int32)
def reference(xp: ModuleType, hits: Array, window: int) -> Arrays:
    return family.table_of(xp, hits, window)


@op.cuda(
    "plain.cu",
    tune=dict(
        BLOCK=[256, *range(32, 1025, 32)],
        ITEMS=[1, 2, 4, 8, 16],
        UNROLL=[1, 2, 3, 4, 5, 6, 10, 12, 15],
    ),
    where=lambda BLOCK, ITEMS: BLOCK * ITEMS <= 8192,  # registers
)
def plain(
    plan: Plan,
    table: Buffer,
    forward: Buffer,
    hits: Buffer,
    n: int,
    window: int,
    BLOCK: int,
    ITEMS: int,
) -> None:
    """Every pair in the window is tested, from hits staged in shared memory."""
    plan.zero(table)
    blocks, staged = ceil_div(n, BLOCK * ITEMS), BLOCK * ITEMS + window
    plan.launch(
        "fill_table", table, forward, hits, n, window, grid=blocks, block=BLOCK, shared=16 * staged
    )


@op.cuda("pruned.cu", tune=dict(BLOCK=[256, 64, 128, 512]))
def pruned(
    plan: Plan,
    table: Buffer,
    forward: Buffer,
    hits: Buffer,
    n: int,
    window: int,
    device: Device,
    BLOCK: int,
) -> None:
    """Times are sorted, so the tests stop once a gap exceeds any distance in the bounding box."""
    plan.zero(table)
    box = family.bounding_box(plan, hits, device)
    plan.launch(
        "fill_table", table, forward, hits, box, n, window, grid=ceil_div(n, BLOCK), block=BLOCK
    )


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, hits: Array, window: int) -> Arrays:
    """A fused CuPy expression over sliding windows, in float32, then a sum."""
    return family.table_of(xp, hits, window)
