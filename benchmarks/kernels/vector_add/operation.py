"""A sweep whose cost is verification: a short kernel on large arrays."""

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

op = Operation(sizes={"80M": dict(n=80_000_000)})


@op.inputs
def inputs(rng: Generator, n: int) -> Arrays:
    return dict(a=rng.standard_normal(n, np.float32), b=rng.standard_normal(n, np.float32))


@op.reference(c=np.float32)
def reference(a: Array, b: Array) -> Arrays:
    return dict(c=a + b)


@op.cuda("kernel.cu", tune=dict(block_size_x=range(128, 1025, 64)))
def kernel(plan: Plan, c: Buffer, a: Buffer, b: Buffer, n: int, block_size_x: int) -> None:
    plan.launch("vector_add", c, a, b, n, grid=ceil_div(n, block_size_x), block=block_size_x)
