"""What an operation tells a main loop: its operands, and its `Problem` (see problem.cuh)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernelsweep import Buffer, Unavailable

LONGEST_AXIS = 2**31 - 2**16  # positions have 32 bits, also those of a last, partial tile

Corners = tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True)
class Operand:
    """`tensor` is [rows, planes, columns], or images [count, height, width, channels] whose
    windows start between two `corners`, `stride` apart."""

    tensor: Buffer
    along_k: bool
    corners: Corners | None = None
    stride: int = 1


@dataclass(frozen=True, kw_only=True)
class Product:
    """out[m, n] = act(scale * the sum over k of a[m, k] b[n, k]), as problem.cuh explains."""

    problem: str  # the C++ type
    fields: np.generic  # its value
    a: Operand
    b: Operand
    out: Buffer  # [rows, planes, columns]
    m: int
    n: int
    k: int
    scale: Buffer
    relu: bool = False
    accumulates: bool = False
    scatters: bool = False  # neighbouring rows of a tile lie apart in `out`

    def __post_init__(self) -> None:
        if (longest := max(self.m, self.n, self.k)) > LONGEST_AXIS:
            raise Unavailable(
                f"the product has a side of {longest:,}; the limit is {LONGEST_AXIS:,}"
            )


# Records the launches that prepare the operands, and returns the product that is left to do.
# Beside the plan, it receives the operation's arrays and dimensions, `tile_n`, and `load_width`:
# the most neighbouring elements that one load takes.
Describe = Callable[..., Product]
