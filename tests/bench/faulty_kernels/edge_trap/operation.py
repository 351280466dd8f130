"""The far faster configuration needs a multiple of four. The bytes are overstated."""

import numpy as np

from kernelsweep import Operation

from ..both import in_c_and_cuda

op = Operation(sizes={"even": dict(n=2**16)}, edge_sizes=[dict(n=7)], bytes=lambda: 1e15)
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=2 * x))


def twice(plan, y, x, n, **_):
    plan.launch("twice", y, x, n, grid=8, block=128)


in_c_and_cuda(op, "fours", "fours.c", twice, tune=dict(CAREFUL=[1, 0]))
