"""Limit the flux along each edge (a, b) of an ocean mesh, in place. With D the larger level count
of the triangles beside the edge, each flux at a level l < D - 1 is multiplied by
min(1, plus[a, l], minus[b, l]) if it is at least 0, and otherwise by
min(1, minus[a, l], plus[b, l]). Nodes and triangles are numbered from 1; a second side of 0 marks
the boundary.

Step b3 (horizontal) of the flux-corrected transport in FESOM2, as ported by ESiWACE
(fesom2-accelerate).
"""

from collections.abc import Callable
from operator import itemgetter
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Generator, Operation, Plan, Shapes

from ..families import ocean
from ..families.fusion import fused


def edge_counts(sides: Array, counts: Array) -> Array:
    return (counts[sides.clip(1, counts.size) - 1] * (sides > 0)).max(axis=1)


def needed_bytes(ends: Array, sides: Array, counts: Array, real: str) -> int:
    beside = edge_counts(sides, counts)
    pairs = int((beside - 1).sum()) + ocean.gathered_layers(beside, ends)
    return 16 * len(sides) + 4 * counts.size + 2 * np.dtype(real).itemsize * pairs


def shapes(nodes: int, elements: int, edges: int, levels: int) -> Shapes:
    return dict(
        flux=(edges, levels),
        plus=(nodes, levels),
        minus=(nodes, levels),
        ends=(edges, 2),
        sides=(edges, 2),
        counts=(elements,),
    )


op = Operation(**ocean.SIZES, bytes=needed_bytes, shapes=shapes)


@op.inputs
def inputs(
    rng: Generator,
    nodes: int,
    elements: int,
    edges: int,
    levels: int,
    real: str,
    faulty: bool = False,
) -> Arrays:
    sides = ocean.connectivity(rng, elements, (edges, 2), faulty)
    sides[:, 1] = rng.integers(0, elements + 1, edges)
    sides[0, 1] = 0  # so that every mesh has a boundary
    return dict(
        flux=ocean.field(rng, (edges, levels), real),
        plus=ocean.field(rng, (nodes, levels), real),
        minus=ocean.field(rng, (nodes, levels), real),
        ends=ocean.connectivity(rng, nodes, (edges, 2), faulty),
        sides=sides,
        counts=ocean.level_counts(rng, elements, levels, faulty),
    )


@op.reference(flux=ocean.real_type)
def reference(
    xp: ModuleType, flux: Array, plus: Array, minus: Array, ends: Array, sides: Array, counts: Array
) -> Arrays:
    a, b = xp.clip(ends.T, 1, len(plus)) - 1
    factor = xp.where(flux >= 0, xp.minimum(plus[a], minus[b]), xp.minimum(minus[a], plus[b]))
    beside = edge_counts(sides, counts)
    flux = xp.where(ocean.layers(xp, beside, flux.shape[1]), flux * xp.minimum(factor, 1.0), flux)
    in_mesh = ocean.are_within(ends, 1, len(plus)) & ocean.are_within(sides, 0, counts.size)
    return dict(flux=ocean.or_nan(xp, flux, beside, in_mesh))


OPERANDS = itemgetter("flux", "plus", "minus", "ends", "sides", "counts", "nodes", "elements")


@op.cuda("plain.cu", tune=ocean.PLAIN_SPACE, where=ocean.block_fits_column)
def plain(plan: Plan, BLOCK: int, **values: Any) -> None:
    """A block for each edge."""
    ocean.launch_by_column(plan, "limit", *OPERANDS(values), block=BLOCK)


@op.cuda("flat.cu", tune=dict(BLOCK=[256, 128, 512], SLICE_BYTES=ocean.SLICE_BYTES))
def flat(plan: Plan, BLOCK: int, SLICE_BYTES: int, **values: Any) -> None:
    """Each thread updates 16 bytes. Levels are taken in slices whose node values fit in L2."""
    ocean.launch_by_run(plan, "limit", *OPERANDS(values), block=BLOCK, slice_bytes=SLICE_BYTES)


def limit_flux(
    xp: ModuleType,
    is_layer: Array,
    plus_a: Array,
    plus_b: Array,
    minus_a: Array,
    minus_b: Array,
    flux: Array,
) -> None:
    factor = xp.where(flux >= 0, xp.minimum(plus_a, minus_b), xp.minimum(minus_a, plus_b))
    flux[...] = xp.where(is_layer, flux * xp.minimum(factor, 1), flux)


@op.baseline(on="gpu")
def cupy_gather(
    xp: ModuleType, flux: Array, plus: Array, minus: Array, ends: Array, sides: Array, counts: Array
) -> Callable[[], None]:
    """Gathers of whole columns, then `where`. The mask and 0-based ends are made untimed."""
    is_layer = ocean.layers(xp, edge_counts(sides, counts), flux.shape[1])
    rows = xp.ascontiguousarray(ends.T - 1)
    limit = fused(xp, limit_flux)
    return lambda: limit(is_layer, *plus.take(rows, axis=0), *minus.take(rows, axis=0), flux)
