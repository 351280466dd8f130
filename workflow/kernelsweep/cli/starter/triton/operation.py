"""A vector times a number: y[i] = factor * x[i].

Each function below receives what it names: a dimension, an array or a tuning parameter.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Generator, Operation, ceil_div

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


@op.python(tune=dict(BLOCK=[1024, 2048, 4096], WARPS=[4, 8]), on="gpu")
def blocks(
    torch: ModuleType, y: Array, x: Array, factor: float, n: int, BLOCK: int, WARPS: int
) -> None:
    """A block of elements for each program. It names `torch`, so its arrays are tensors."""
    from .kernel import scale  # here, so that this file loads without Triton too

    scale[(ceil_div(n, BLOCK),)](y, x, factor, n, BLOCK=BLOCK, num_warps=WARPS)


@op.baseline
def library(xp: ModuleType, y: Array, x: Array, factor: float) -> None:
    """CuPy on a GPU, NumPy on a CPU."""
    xp.multiply(x, factor, out=y)
