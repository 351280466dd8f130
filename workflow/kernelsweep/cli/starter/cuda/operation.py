"""A vector times a number: y[i] = factor * x[i].

Each function below receives what it names: a dimension, an array or a tuning parameter.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

op = Operation(
    sizes={"1M": dict(n=2**20), "16M": dict(n=2**24)},
    edge_sizes=[dict(n=1), dict(n=1025)],  # checked, not timed
    defaults=dict(factor=1.5),
    shapes=lambda n: dict(x=(n,), y=(n,)),
    flops=lambda n: n,
)


@op.inputs
def inputs(rng: Generator, n: int) -> Arrays:
    return dict(x=rng.standard_normal(n, np.float32))


@op.reference(y=np.float32)
def reference(x: Array, factor: float) -> Arrays:
    """Floating inputs arrive as float64."""
    return dict(y=factor * x)


@op.cuda("plain.cu", tune=dict(BLOCK=[256, 128, 512], ITEMS=[1, 2, 4]))
def plain(plan: Plan, y: Buffer, x: Buffer, factor: float, n: int, BLOCK: int, ITEMS: int) -> None:
    """A few elements a thread."""
    plan.launch("scale", y, x, factor, n, grid=ceil_div(n, BLOCK * ITEMS), block=BLOCK)


@op.c("openmp.c", tune=dict(WIDTH=[8, 4, 16]))
def openmp(plan: Plan, y: Buffer, x: Buffer, factor: float, n: int) -> None:
    """The same on a CPU, in SIMD lanes."""
    plan.launch("scale", y, x, np.float32(factor), n)


@op.baseline
def library(xp: ModuleType, y: Array, x: Array, factor: float) -> None:
    """CuPy on a GPU, NumPy on a CPU."""
    xp.multiply(x, factor, out=y)
