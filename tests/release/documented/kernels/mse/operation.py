"""Mean squared error between two vectors."""

import numpy as np

from kernelsweep import Operation

op = Operation(
    sizes={"1M": dict(n=2**20), "64M": dict(n=2**26)},
    edge_sizes=[dict(n=1), dict(n=1025)],
    flops=lambda n: 3 * n,
)


@op.inputs
def inputs(rng, n):
    return dict(x=rng.random(n, np.float32), y=rng.random(n, np.float32))


@op.reference(loss=np.float32)
def reference(xp, x, y):
    return dict(loss=xp.mean((x - y) ** 2))


@op.cuda("mse.cu", tune=dict(BLOCK=[256, 512, 1024], BLOCKS=[256, 1024]))
def single_launch(plan, x, y, loss, n, BLOCK, BLOCKS):
    """Each block sums a strided share, and the last to finish adds those up."""
    partials, arrivals = plan.scratch(BLOCKS, np.float32), plan.state(1, np.uint32)
    plan.launch("mse", loss, partials, arrivals, x, y, n, grid=BLOCKS, block=BLOCK)


@op.baseline
def library(xp, x, y):
    return xp.mean(xp.square(x - y))
