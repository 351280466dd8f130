"""A vector times a number."""

import numpy as np

from kernelsweep import Operation

op = Operation(
    sizes={"1k": dict(n=1024), "4k": dict(n=4096)},
    edge_sizes=[dict(n=7)],
    defaults=dict(factor=1.5),
    flops=lambda n: n,
)
op.metric("elements_per_us", "n / time_us", higher_is_better=True)


@op.inputs
def inputs(rng, n):
    return dict(x=rng.standard_normal(n, np.float32))


@op.reference(y=np.float32)
def reference(x, factor):
    return dict(y=x * factor)


@op.c("scale.c", tune=dict(CHUNK=[16, 64]))
def chunked(plan, y, x, factor, n):
    """One thread, a chunk at a time."""
    plan.launch("scale", y, x, np.float32(factor), n)


@op.baseline
def library(y, x, factor):
    """NumPy."""
    np.multiply(x, factor, out=y)
