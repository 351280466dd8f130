"""Noise residuals of photographs, as the search for a camera's sensor pattern uses them."""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Generator, Operation, ceil_div

from . import images

SIZES = {"3000x4000": dict(h=3000, w=4000), "4391x3539": dict(h=4391, w=3539)}
SMOKE_SIZES = {"601x500": dict(h=601, w=500)}
EDGE_SIZES = [dict(h=1, w=1), dict(h=2, w=38), dict(h=131, w=3), dict(h=67, w=1028)]
MEAN_BLOCKS = dict(BX=range(32, 257, 32), BY=images.BLOCK_ROWS)
MOST_VALUES_IN_REGISTERS = 48


def residual(rng: Generator, h: int, w: int) -> Array:
    return rng.standard_normal((h, w), np.float32)


def zero_mean_operation(*long_lines: dict[str, int]) -> Operation:
    """`long_lines` are edge sizes whose lines are longer than a block can keep in registers."""
    op = Operation(
        sizes=SIZES,
        smoke_sizes=SMOKE_SIZES,
        edge_sizes=[*EDGE_SIZES, *long_lines],
        shapes=lambda h, w: dict(x=(h, w)),
        flops=lambda h, w: 2 * h * w,
        bytes=lambda h, w: 8 * h * w,
    )

    @op.inputs
    def inputs(rng: Generator, h: int, w: int) -> Arrays:
        return dict(x=residual(rng, h, w))

    return op


def without_parity_means(xp: ModuleType, lines: Array) -> Array:
    """Each column of `lines`, less the mean of its entries of the same parity."""
    odd = (xp.arange(len(lines)) % 2)[:, None]
    of_odd = lines[1::2].sum(axis=0) / max(len(lines) // 2, 1)
    of_even = lines[::2].sum(axis=0) / ((len(lines) + 1) // 2)
    return lines - xp.where(odd, of_odd, of_even)


def vectors_in_registers(vectors: int, threads: int, width: int) -> int:
    """How many of a line's vectors each of its threads keeps between the sum and the update."""
    return min(ceil_div(vectors, threads), MOST_VALUES_IN_REGISTERS // width)
