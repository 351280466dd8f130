"""A triangle mesh with a column of levels under each node, element and edge.

Connectivity is 1-based, as in the Fortran model. A column with a level count of n has n - 1 layers.
A column becomes NaN throughout if its count does not fit the levels, or a number the mesh.
"""

import math
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Generator, Plan, ceil_div

MESH = dict(nodes=127_000, elements=245_000, edges=372_000)
C_TYPES = {"float32": "float", "float64": "double"}


def _sizes(levels: int, **mesh: int) -> dict[str, dict[str, Any]]:
    return {f"{levels}-{real}": dict(mesh, levels=levels, real=real) for real in C_TYPES}


SIZES: dict[str, Any] = dict(
    sizes=_sizes(48, **MESH),
    full_sizes=_sizes(256, **MESH),
    smoke_sizes={"small": dict(nodes=2000, elements=3900, edges=5900, levels=48, real="float32")},
    edge_sizes=[
        dict(nodes=1, elements=1, edges=1, levels=4, real="float32"),
        dict(nodes=53, elements=101, edges=157, levels=47, real="float32"),
        dict(nodes=53, elements=101, edges=157, levels=48, real="float32"),
        dict(nodes=53, elements=101, edges=157, levels=108, real="float64"),
        dict(nodes=23, elements=61, edges=97, levels=12, real="float32", faulty=True),
        dict(nodes=19, elements=31, edges=43, levels=301, real="float64"),
    ],
)
PLAIN_SPACE = dict(BLOCK=range(32, 1025, 32), ITEMS=[1, 2, 4], INDEX=["int", "unsigned"])
SLICE_BYTES = [384, 128, 64]  # under a node; 128 is a line of the cache, and 64 a burst of memory


def real_type(real: str) -> str:
    return real


def block_fits_column(BLOCK: int, ITEMS: int, levels: int) -> bool:
    return max(levels, 32) >= BLOCK * ITEMS


def field(rng: Generator, shape: tuple[int, ...], real: str) -> Array:
    return rng.standard_normal(shape, np.dtype(real))


def level_counts(rng: Generator, columns: int, levels: int, faulty: bool) -> Array:
    return rng.integers(*(-1, levels + 3) if faulty else (3, levels), columns, np.int32)


def connectivity(rng: Generator, rows: int, shape: tuple[int, ...], faulty: bool) -> Array:
    return rng.integers(1 - 2 * faulty, rows + 1 + 2 * faulty, shape, np.int32)


def are_within(numbers: Array, lowest: int, highest: int) -> Array:
    """For each row."""
    return ((numbers >= lowest) & (numbers <= highest)).all(axis=1)


def or_nan(xp: ModuleType, columns: Array, counts: Array, in_mesh: Array = True) -> Array:
    is_valid = in_mesh & are_within(counts[:, None], 0, columns.shape[1] + 1)
    return xp.where(is_valid.reshape(-1, *[1] * (columns.ndim - 1)), columns, np.nan)


def layers(xp: ModuleType, counts: Array, levels: int) -> Array:
    """Which entries of each column are layers."""
    return xp.arange(levels, dtype=np.int32) < counts[:, None] - 1


def gathered_layers(counts: Array, nodes: Array) -> int:
    """How many entries of a nodal field some column reads, when each reads a row of `nodes`.

    A layer that several columns gather counts once: a cache can serve the others.
    """
    deepest = np.zeros(int(nodes.max()) + 1, counts.dtype)
    np.maximum.at(deepest, nodes.ravel(), (counts - 1).repeat(nodes.shape[1]))
    return int(deepest.sum())


def launch_by_column(
    plan: Plan, kernel: str, columns: Buffer, *arguments: Buffer | int, block: int
) -> None:
    """A block for each row of `columns`, which is the kernel's first argument."""
    count, levels = columns.shape[:2]
    plan.require(columns.size < 2**31, "indices have 32 bits")
    name = f"{kernel}<{C_TYPES[columns.dtype.name]}>"
    plan.launch(name, columns, *arguments, levels, grid=count, block=block)


def launch_by_run(
    plan: Plan, kernel: str, columns: Buffer, *arguments: Buffer | int, block: int, slice_bytes: int
) -> None:
    """A thread for each 16 bytes of a node's levels, or for fewer if their number demands it.

    The grid covers `slice_bytes` under every node before it goes deeper.
    """
    count, levels = columns.shape[:2]
    plan.require(columns.size < 2**31, "indices have 32 bits")
    run = math.gcd(levels, 16 // columns.dtype.itemsize)
    together = min(slice_bytes // columns.dtype.itemsize, levels)
    plan.define(REAL=C_TYPES[columns.dtype.name], LEVELS=levels, RUN=run, SLICE=together)
    grid = ceil_div(count * together // run, block), ceil_div(levels, together)
    plan.launch(kernel, columns, *arguments, count, grid=grid, block=block)
