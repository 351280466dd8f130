"""A half-precision product whose Triton kernel has 48 configurations for `triton.autotune`."""

import itertools
from types import ModuleType

import numpy as np
import triton
import triton.language as tl

from kernelsweep import Array, Arrays, Generator, Operation

TILES = (128, 256), (256, 128), (128, 128), (64, 256), (128, 64), (64, 128)
CONFIGS = [
    triton.Config(dict(BM=rows, BN=columns, BK=depth), num_warps=warps, num_stages=stages)
    for (rows, columns), depth, stages, warps in itertools.product(TILES, (64, 32), (3, 4), (8, 4))
]

op = Operation(sizes={"4096": dict(n=4096)})


@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def product(
    c: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    n: int,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    group, place = tl.program_id(0) // (8 * n // BN), tl.program_id(0) % (8 * n // BN)
    rows = (8 * group + place % 8) * BM + tl.arange(0, BM)[:, None]
    columns = place // 8 * BN + tl.arange(0, BN)[None, :]
    a += rows * n + tl.arange(0, BK)[None, :]
    b += tl.arange(0, BK)[:, None] * n + columns
    accumulator = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, n, BK):
        accumulator = tl.dot(tl.load(a), tl.load(b), accumulator)
        a += BK
        b += BK * n
    tl.store(c + rows * n + columns, accumulator.to(tl.float16))


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int) -> Arrays:
    a, b = xp.asarray(rng.standard_normal((2, n, n), np.float32)).astype(np.float16)
    return dict(a=a, b=b)


@op.reference(c=np.float16)
def reference(a: Array, b: Array) -> Arrays:
    return dict(c=a @ b)


@op.python(on="gpu")
def kernel(torch: ModuleType, c: Array, a: Array, b: Array, n: int) -> None:
    product[lambda tile: (n // tile["BM"] * n // tile["BN"],)](c, a, b, n)
