"""The number of links of each hit in a neutrino telescope, from the table that `hit_table` writes.
In place, `degrees` starts as the number of links to later hits, and gains those to earlier ones:
degrees[i] += the sum of table[j, i - j - 1] over j < min(window, i).

From the Netherlands eScience Center's GPU code for KM3NeT.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import hits

op = Operation(**hits.TABLE_SIZES, bytes=lambda n, window: n * window + 8 * n, shapes=hits.shapes)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int, window: int, spacing: float) -> Arrays:
    made = hits.table_of(xp, xp.asarray(hits.draw(rng, n, spacing)), window)
    return dict(table=made["table"], degrees=made["forward"])


@op.reference(degrees=np.int32)
def reference(table: Array, degrees: Array, n: int, window: int) -> Arrays:
    for offset in range(1, min(window + 1, n)):
        degrees[offset:] += table[offset - 1, :-offset]
    return dict(degrees=degrees)


@op.cuda("plain.cu", tune=dict(BLOCK=[256, 32, 64, 128, 512, 1024]))
def plain(plan: Plan, degrees: Buffer, table: Buffer, n: int, window: int, BLOCK: int) -> None:
    """A thread walks its hit's diagonal, a byte at a time."""
    plan.launch("add_earlier", degrees, table, n, window, grid=ceil_div(n, BLOCK), block=BLOCK)


@op.cuda("packed.cu", tune=dict(BLOCK=[256, 128, 512], ROWS=[8, 4, 16]))
def packed(
    plan: Plan, degrees: Buffer, table: Buffer, n: int, window: int, BLOCK: int, ROWS: int
) -> None:
    """Diagonals are columns of a narrower table; 16 are summed at once in packed bytes."""
    grid = ceil_div(n + 31, 16 * BLOCK), 32, ceil_div(window, 32 * ROWS)
    plan.launch("add_earlier", degrees, table, n, window, grid=grid, block=BLOCK)


@op.baseline(on="gpu")
def cupy_sum(table: Array, degrees: Array, n: int, window: int) -> None:
    """One CuPy sum, over a view whose columns are the diagonals."""
    diagonals = table.ravel()[: window * (n - 1)].reshape(window, n - 1)
    degrees[1:] += diagonals.sum(axis=0, dtype=np.int32)
