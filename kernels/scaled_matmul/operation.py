"""The product of float32 matrices of any magnitude on float16 tensor cores: C = act(A B).

Each operand X is multiplied by σ = 2^⌊log₂(65504 h / max|X|)⌋, or by 1 if it is all zeros, and is
then rounded to float16; h is the headroom. The float32 result is divided by both factors. All of it
runs on the device and is timed. NaN and infinity reach just the results that depend on them.
"""

from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..families import cublas
from ..gemm import matrix, mma, numerics
from ..gemm.problem import Product
from ..gemm.tensor import divisor, struct

LARGEST_HALF = 65504
SCALING_THREADS = 512
PACK = 8  # halves in 16 bytes

op = Operation(
    sizes={label: matrix.SQUARES[label] for label in ("1024", "2048", "4096")},
    smoke_sizes=matrix.SMOKE_SIZES,
    edge_sizes=[
        dict(m=1, n=1, k=1),
        dict(m=67, n=45, k=131, magnitudes="1e-12 1e-12", activation="relu"),
        dict(m=264, n=136, k=328, magnitudes="1e12 1e12", headroom=0.1),
        dict(m=67, n=45, k=131, magnitudes="1e-36 1e12"),
        dict(m=67, n=45, k=131, magnitudes="1e-18 1e-18"),
        dict(m=67, n=45, k=131, magnitudes="0 1"),
        dict(m=67, n=45, k=131, magnitudes="1e12 1", non_finite=True),
        dict(m=67, n=45, k=131, non_finite=True, activation="relu"),
    ],
    defaults=dict(magnitudes="1 1", non_finite=False, headroom=0.5, activation="identity"),
    any_alignment=True,
    domains=dict(a="one scale", b="one scale"),  # by definition, each has one factor
    flops=matrix.flops,
    unit="tensor_fp16",
    # Rounding both operands to 11 bits leaves about 3e-4 of the typical result. The worst of
    # millions lies six deviations out, and ReLU shrinks the typical result by root 2.
    limit=3e-3,
    shapes=matrix.shapes,
)


@op.inputs
def inputs(rng: Generator, m: int, n: int, k: int, magnitudes: str, non_finite: bool) -> Arrays:
    a, b = (
        (rng.random(shape, np.float32) * 2 - 1) * np.float32(magnitude)
        for shape, magnitude in zip([(m, k), (k, n)], magnitudes.split(), strict=True)
    )
    if non_finite:
        a[0, -1], a[-1, 0], b[k // 2, n // 2] = np.nan, np.inf, -np.inf
    return dict(a=a, b=b)


@op.reference(c=np.float32)
def reference(xp: ModuleType, a: Array, b: Array, activation: str) -> Arrays:
    return dict(c=numerics.activate(xp, a @ b, activation))


def describe(
    plan: Plan,
    a: Buffer,
    b: Buffer,
    c: Buffer,
    device: Device,
    headroom: float,
    activation: str,
    **_: Any,
) -> Product:
    resident = device.multiprocessors * device.threads_per_multiprocessor // SCALING_THREADS
    blocks = min(ceil_div(max(a.size, b.size), SCALING_THREADS * PACK), resident // 2)
    largest, scale = plan.scratch((2, blocks), np.float32), plan.scratch(1, np.float32)
    a_half, a_rows = half_copy(plan, a)
    b_half, b_rows = half_copy(plan, b)
    grid: dict[str, Any] = dict(grid=(blocks, 2), block=SCALING_THREADS)
    plan.launch("find_largest", largest, a, a.size, b, b.size, **grid)
    operands = a_half, a, a_rows, b_half, b, b_rows
    overlap = device.capability >= 90
    plan.launch("scale_and_cast", *operands, scale, largest, headroom, **grid, overlap=overlap)
    return matrix.product(c, a_half, b_half, scale=scale, activation=activation)


def half_copy(plan: Plan, operand: Buffer) -> tuple[Buffer, np.generic]:
    """Room for the matrix with padded rows, and its `Rows`."""
    rows, columns = operand.shape
    packs = ceil_div(columns, PACK)
    copy = plan.scratch((rows, packs * PACK), np.float16)
    return copy, struct(*divisor(packs), columns, rows * packs)


mma.declare(op, "mma.cu", describe)
matrix.declare_wgmma(op, "wgmma.cu", describe)


@op.baseline(on="gpu", finish=matrix.apply_activation, unit="fp32")
def cublas_fp32(a: Array, b: Array, c: Array) -> None:
    """`cublasGemmEx` in float32 proper."""
    cublas.gemm(c, a, b)


@op.baseline(on="gpu", finish=matrix.apply_activation)
def cupy_scaling(xp: ModuleType, a: Array, b: Array, c: Array, headroom: float) -> None:
    """The same scaling and casts in CuPy, then cuBLAS in float16 with the scale on the device."""
    factors, halves = [], []
    for operand in (a, b):
        # Row by row first: CuPy's reduction of a whole array may use a single block.
        largest = xp.maximum(operand.max(axis=1), -operand.min(axis=1)).max()
        exponent = xp.floor(xp.log2(np.float32(LARGEST_HALF * headroom) / largest))
        factors.append(xp.where(largest > 0, xp.exp2(exponent), np.float32(1)))
        halves.append(xp.multiply(operand, factors[-1], out=xp.empty(operand.shape, np.float16)))
    cublas.gemm(c, *halves, alpha=xp.reciprocal(factors[0] * factors[1]))


@op.baseline(on="gpu", finish=matrix.apply_activation, rival=False)
def cublas_tf32(a: Array, b: Array, c: Array) -> None:
    """`cublasGemmEx` with TF32, which keeps as many bits of each operand. It is not ranked because
    it does other work: it needs no maxima, no scaling and no float16 copies."""
    cublas.gemm(c, a, b, tf32=True)
