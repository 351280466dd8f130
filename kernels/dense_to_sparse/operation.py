"""Compress the table of links that `hit_table` writes. `ends` is the inclusive prefix sum of the
hits' degrees. The segment that ends at ends[i] receives the partners of hit i, earlier and later,
in ascending order in `columns`, and i in `rows`.

From the Netherlands eScience Center's GPU code for KM3NeT.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import hits

FAR_LINKS = dict(n=33_001, window=40, spacing=3)  # in rows that several blocks share

op = Operation(
    **hits.TABLE_SIZES | dict(edge_sizes=[*hits.EDGE_SIZES, FAR_LINKS]),  # type: ignore[arg-type]
    shapes=hits.shapes,
)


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


@op.cuda("scatter.cu", tune=dict(BLOCK=[256, 512], LOADS=[2, 4], NEAR=[32, 16]))
def scatter(
    plan: Plan,
    rows: Buffer,
    columns: Buffer,
    table: Buffer,
    ends: Buffer,
    BLOCK: int,
    LOADS: int,
    NEAR: int,
) -> None:
    """One streaming read hands each far link to both of its hits, which read the near ones."""
    window, n = table.shape
    partners, taken = plan.scratch(rows.size, np.int32), plan.state(n, np.int32)
    shared = partners, taken, table, ends, n, rows.size
    if window > NEAR:
        grid = window - NEAR, ceil_div(n, 16 * LOADS * BLOCK)
        plan.launch("scatter", *shared, table.size, grid=grid, block=BLOCK)
    plan.launch(
        "merge",
        rows,
        columns,
        *shared,
        window,
        grid=ceil_div(n, BLOCK),
        block=BLOCK,
        overlap=window > NEAR,
    )


@op.baseline(on="gpu")
def cupy_sort(xp: ModuleType, table: Array, n: int) -> Callable[[], Arrays]:
    """In CuPy, a search of the table's prefix sum, then a sort."""
    return hits.link_lister(xp, lambda: hits.stored_slabs(table), n)
