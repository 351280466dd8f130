"""The gradient of C = act(s A B) with respect to B: dB = s Aᵀ G'.

G is the float16 gradient of C. Behind ReLU, G' is G where C > 0 and zero elsewhere; otherwise it is
G, as in the timed sizes. No operand is transposed in memory, and the result is float32.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan

from ..families import cublas, cublaslt
from ..gemm import matrix, numerics
from ..gemm.pack import Packer
from ..gemm.problem import Product, Sizes

op = matrix.operation("identity", tolerance=lambda m: numerics.tolerance(m))


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, m: int, n: int, k: int, activation: str, factor: float
) -> Arrays:
    gradient = numerics.gradient_inputs(rng, xp, (m, n), "float32", activation)
    a = numerics.uniform_halves(rng, xp, m, k)
    return dict(a=a, **gradient, **numerics.scale_input(factor))


@op.reference(db=np.float32)
def reference(xp: ModuleType, g: Array, a: Array, scale: Array, result: Array = None) -> Arrays:
    g = numerics.masked(xp, g, result)
    return dict(db=scale * (a.T @ g))


def describe(
    plan: Plan,
    g: Buffer,
    a: Buffer,
    db: Buffer,
    scale: Buffer,
    pack: Packer,
    result: Buffer | None = None,
    **_: Any,
) -> Product:
    g, a = pack(g, mask=result), pack(a)
    return matrix.product(db, a, g, transpose_a=True, scale=scale)


def measure(m: int, n: int, k: int, **_: Any) -> Sizes:
    return Sizes(k, n, m, a_along_k=False, out_itemsize=4)


matrix.declare_implementations(op, describe, measure)


@op.baseline(on="gpu")
def cublas_gemm(g: Array, a: Array, db: Array, activation: str, factor: float) -> None:
    """`cublasGemmEx` with the same types and layout."""
    numerics.require_bare(activation)
    cublas.gemm(db, a, g, transpose_a=True, alpha=factor)


@op.baseline(on="gpu", tune=cublaslt.ALGORITHMS)
def cublaslt_matmul(
    g: Array, a: Array, db: Array, activation: str, factor: float, ALGORITHM: int
) -> Callable[[], None]:
    """The best of cuBLASLt's first eight algorithms."""
    numerics.require_bare(activation)
    return cublaslt.matmul(db, a, g, ALGORITHM, transpose_a=True, alpha=factor)
