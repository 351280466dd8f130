"""Atomic accumulation, which is right only if the plan zeroes the counts."""

import numpy as np

from kernelsweep import Operation

from ..both import in_c_and_cuda

op = Operation(sizes={"small": dict(n=2**18)})
op.inputs(lambda rng, n: dict(bins=rng.integers(0, 64, n, np.int32)))
op.reference(counts=np.int32)(lambda xp, bins: dict(counts=xp.bincount(bins, minlength=64)))


def count(plan, counts, bins, n, ZEROES, **_):
    if ZEROES:
        plan.zero(counts)
    plan.launch("count", counts, bins, n, grid=64, block=128)


in_c_and_cuda(op, "atomic", "count.c", count, tune=dict(ZEROES=[1, 0]))
