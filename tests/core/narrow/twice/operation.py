"""Twice a vector, in the types that NumPy lacks."""

from kernelsweep import Operation

TYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]

op = Operation(
    sizes={name: dict(n=2**16, dtype=name) for name in TYPES},
    edge_sizes=[dict(n=7, dtype=name) for name in TYPES],
    shapes=lambda n: dict(x=(n,), y=(n,)),
)
op.inputs(lambda rng, n, dtype: dict(x=rng.standard_normal(n).astype(dtype)))
op.reference(y=lambda dtype: dtype)(lambda x: dict(y=2 * x))


@op.c("twice.c", tune=dict(FACTOR=[2, 2.125]), where=lambda dtype: dtype == "bfloat16")
def in_c(plan, y, x, n):
    plan.launch("twice", y, x, n)


@op.python(tune=dict(SCALE=[2, 4]))
def tensors(torch, x, SCALE):
    return (SCALE * x.float()).to(x.dtype)


@op.baseline(on="cpu")
def numpy(x):
    return x + x
