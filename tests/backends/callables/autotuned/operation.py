"""A sum by an autotuned Triton kernel, one of whose configurations is wrong."""

import numpy as np

from kernelsweep import Operation

op = Operation(
    sizes={"large": dict(n=2**24)},
    smoke_sizes={"small": dict(n=3000)},
    edge_sizes=[dict(n=2049)],
    shapes=lambda n: dict(x=(n,), total=(1,)),
)
op.inputs(lambda rng, n: dict(x=rng.integers(1, 9, n, np.int32)))
op.reference(total=np.int32)(lambda x: dict(total=x.sum(keepdims=True)))


@op.python(on="gpu")
def summed(torch, total, x):
    from .kernel import add_up

    return lambda: add_up(total, x)


@op.baseline(on="gpu")
def library(torch, x):
    return x.sum(dtype=torch.int32)
