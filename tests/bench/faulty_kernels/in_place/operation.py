"""A right kernel that crashes if it is ever run on its own results."""

import numpy as np

from kernelsweep import Operation

from ..both import in_c_and_cuda

op = Operation(sizes={"small": dict(n=2**18)}, edge_sizes=[dict(n=3)], domains=dict(x=(1, 1.9)))
op.inputs(lambda rng, n: dict(x=rng.uniform(1, 1.9, n).astype(np.float32)))
op.reference(x=np.float32)(lambda x: dict(x=2 * x))


def twice(plan, x, n, **_):
    plan.launch("twice", x, n, grid=64, block=128)


in_c_and_cuda(op, "double", "double.c", twice)
