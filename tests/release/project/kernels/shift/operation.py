"""A vector plus a number."""

import numpy as np

from kernelsweep import Operation

op = Operation(
    sizes={"1k": dict(n=1024), "4k": dict(n=4096)},
    edge_sizes=[dict(n=7)],
    defaults=dict(offset=1.5),
    flops=lambda n: n,
)
op.metric("elements_per_us", "n / time_us", higher_is_better=True)


@op.inputs
def inputs(rng, n):
    return dict(x=rng.standard_normal(n, np.float32))


@op.reference(y=np.float32)
def reference(x, offset):
    return dict(y=x + offset)


@op.c("shift.c", tune=dict(CHUNK=[16, 64, 3]))
def chunked(plan, y, x, offset, n):
    """One thread, a chunk at a time."""
    plan.launch("shift", y, x, np.float32(offset), n)


@op.baseline
def library(y, x, offset):
    """NumPy."""
    np.add(x, offset, out=y)
