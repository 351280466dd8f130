"""The half-precision matrix product with float32 accumulation: C = act(s A B).

A is m by k and B is k by n, both float16. C is float32, s is a number in device memory, and act is
ReLU or the identity. The kernels and cuBLASLt are timed with ReLU, and cuBLAS without it.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan, ceil_div

from ..families import cublas, cublaslt
from ..gemm import matrix, numerics
from ..gemm.pack import Packer
from ..gemm.problem import Product

op = matrix.operation("relu", tolerance=lambda k: numerics.tolerance(k))


@op.inputs
def inputs(rng: Generator, xp: ModuleType, m: int, n: int, k: int, factor: float) -> Arrays:
    a, b = numerics.uniform_halves(rng, xp, m, k), numerics.uniform_halves(rng, xp, k, n)
    return dict(a=a, b=b, **numerics.scale_input(factor))


@op.reference(c=np.float32)
def reference(xp: ModuleType, a: Array, b: Array, scale: Array, activation: str) -> Arrays:
    return dict(c=numerics.activate(xp, scale * (a @ b), activation))


def describe(
    plan: Plan,
    a: Buffer,
    b: Buffer,
    c: Buffer,
    scale: Buffer,
    activation: str,
    pack: Packer,
    **_: Any,
) -> Product:
    a, b = pack(a), pack(b)
    return matrix.product(c, a, b, scale=scale, activation=activation)


matrix.declare_implementations(op, describe)  # ../gemm/README.md is the map of the kernels


@op.python(tune=dict(BM=[128, 64], BN=[128, 256, 64], STAGES=[3, 4]), on="gpu", arch="sm_80")
def triton(
    torch: ModuleType,
    a: Array,
    b: Array,
    c: Array,
    scale: Array,
    activation: str,
    BM: int,
    BN: int,
    STAGES: int,
) -> None:
    """A tile for each Triton program, in groups of rows."""
    from .triton_product import product

    (m, k), n, BK = a.shape, b.shape[1], 64
    launch = product[(ceil_div(m, BM) * ceil_div(n, BN),)]
    shape = dict(BM=BM, BN=BN, BK=BK, num_warps=8 if BM == 128 else 4, num_stages=STAGES)
    launch(c, a, b, scale, m, n, k, activation == "relu", k % BK == 0, **shape)


@op.baseline(on="gpu", finish=matrix.apply_activation)
def cublas_gemm(a: Array, b: Array, c: Array, factor: float) -> None:
    """`cublasGemmEx` with the same types and layout, without the activation."""
    cublas.gemm(c, a, b, alpha=factor)


@op.baseline(on="gpu", tune=cublaslt.ALGORITHMS)
def cublaslt_matmul(
    a: Array, b: Array, c: Array, activation: str, factor: float, ALGORITHM: int
) -> Callable[[], None]:
    """The best of cuBLASLt's first eight algorithms, with the activation in its epilogue."""
    return cublaslt.matmul(c, a, b, ALGORITHM, alpha=factor, activation=activation)
