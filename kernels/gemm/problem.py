"""What an operation tells a main loop: its operands, and its `Problem` (see problem.cuh)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelsweep import Buffer, Plan, Unavailable, ceil_div

from ..families import launch
from .tensor import ROW_BYTES

LONGEST_AXIS = 2**31 - 2**16  # positions have 32 bits, also those of a last, partial tile

Corners = tuple[tuple[int, int], tuple[int, int]]


class Sizes(NamedTuple):
    """What the time of a product depends on."""

    m: int
    n: int
    k: int
    a_along_k: bool = True
    b_along_k: bool = False
    itemsize: int = 2
    out_itemsize: int = 2
    repeats: float = 1  # how often each element of A's tensor occurs in A, as in windows

    @property
    def a_pitch(self) -> int:
        return (self.k if self.a_along_k else self.m) * self.itemsize

    @property
    def b_pitch(self) -> int:
        return (self.k if self.b_along_k else self.n) * self.itemsize

    @property
    def nbytes(self) -> float:
        read = (self.m / self.repeats + self.n) * self.k * self.itemsize
        return read + self.m * self.n * self.out_itemsize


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
    """out[m, n] = act(scale * the sum over k of a[m, k] b[n, k] + bias): see problem.cuh."""

    problem: str  # the C++ type
    fields: np.generic  # its value
    a: Operand
    b: Operand
    out: Buffer  # [rows, planes, columns]
    m: int
    n: int
    k: int
    scale: Buffer | None = None  # one number; beside `column_scales`, one for each row
    column_scales: Buffer | None = None
    bias: Buffer | None = None
    activation: str = "identity"
    accumulates: bool = False
    scatters: bool = False  # neighbouring rows of a tile lie apart in `out`

    def __post_init__(self) -> None:
        if (longest := max(self.m, self.n, self.k)) > LONGEST_AXIS:
            raise Unavailable(
                f"the product has a side of {longest:,}; the limit is {LONGEST_AXIS:,}"
            )

    @property
    def steps(self) -> int:
        return ceil_div(self.k * self.a.tensor.dtype.itemsize, ROW_BYTES)

    @property
    def sizes(self) -> Sizes:
        layout = (
            self.a.along_k,
            self.b.along_k,
            self.a.tensor.dtype.itemsize,
            self.out.dtype.itemsize,
        )
        return Sizes(self.m, self.n, self.k, *layout, self.m * self.k / self.a.tensor.size)

    @property
    def finish(self) -> tuple[Buffer | None, ...]:
        """The arguments of `Finish`."""
        return self.scale, self.column_scales, self.bias

    def define(self, plan: Plan) -> None:
        """The macros of element.cuh and finish.cuh."""
        launch.define_element(plan, self.a.tensor.dtype)
        scaling = "ROW_AND_COLUMN_SCALES" if self.column_scales else "ONE_SCALE"
        plan.define(SCALING=scaling if self.scale else "UNSCALED", BIASED=int(bool(self.bias)))
        plan.define(ACTIVATION=self.activation.upper())


# Records the launches that prepare the operands, and returns the product that is left to do.
# Beside the plan, it receives the operation's arrays and dimensions, a `Packer` as `pack`,
# `tile_n`, and `load_bytes`: the most neighbouring bytes that one load takes.
Describe = Callable[..., Product]
# Gives the product's sizes without a plan, from the dimensions and anything else, all by name.
Measure = Callable[..., Sizes]
