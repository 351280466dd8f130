"""Compress the table of links that `hit_table` writes. `ends` is the inclusive prefix sum of the
hits' degrees. The segment that ends at ends[i] receives the partners of hit i, earlier and later,
in ascending order in `columns`, and i in `rows`.

From the Netherlands eScience Center's GPU code for KM3NeT.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import hits

op = Operation(**hits.TABLE_SIZES, shapes=hits.shapes)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int, window: int, spacing: float) -> Arrays:
    table = hits.table_of(xp, xp.asarray(hits.draw(rng, n, spacing)), window)["table"]
    return dict(table=table, ends=hits.graph_of(xp, hits.stored_slabs(table), n)["ends"])


@op.reference(rows=np.int32, columns=np.int32)
def reference(xp: ModuleType, table: Array, n: int) -> Arrays:
    graph = hits.graph_of(xp, hits.stored_slabs(table), n)
    return dict(rows=graph["rows"], columns=graph["columns"])


@op.cuda(
    "plain.cu", tune=dict(BLOCK=[256, *range(32, 1025, 32)], UNROLL=[1, 2, 3, 4], STAGED=[0, 1])
)
def plain(
    plan: Plan,
    rows: Buffer,
    columns: Buffer,
    table: Buffer,
    ends: Buffer,
    n: int,
    window: int,
    BLOCK: int,
) -> None:
    """A thread walks up its hit's diagonal and then down its column."""
    blocks = ceil_div(n, BLOCK)
    plan.launch(
        "compress", rows, columns, table, ends, n, window, rows.size, grid=blocks, block=BLOCK
    )


@op.cuda("scatter.cu", tune=dict(BLOCK=[256, 512], LOADS=[1, 2], STRIPES=[128, 8], TOGETHER=[4, 2]))
def scatter(
    plan: Plan,
    rows: Buffer,
    columns: Buffer,
    table: Buffer,
    ends: Buffer,
    n: int,
    BLOCK: int,
    LOADS: int,
    STRIPES: int,
) -> None:
    """One streaming read hands each link to both of its hits; the segments are then sorted."""
    partners, taken = plan.scratch(columns.size, np.int32), plan.state(n, np.int32)
    blocks = STRIPES * ceil_div(table.size, 16 * LOADS * BLOCK * STRIPES)
    plan.launch(
        "scatter",
        rows,
        partners,
        taken,
        table,
        ends,
        n,
        table.size,
        rows.size,
        grid=blocks,
        block=BLOCK,
    )
    blocks = ceil_div(max(columns.size, n), BLOCK)
    plan.launch(
        "order", columns, taken, rows, partners, ends, n, columns.size, grid=blocks, block=BLOCK
    )


@op.baseline(on="gpu", capture=False)
def cupy_nonzero(xp: ModuleType, table: Array, n: int) -> Arrays:
    """CuPy's `nonzero`, then a sort."""
    return reference(xp, table, n)
