"""The scaled float8 matrix product: C[i, j] = sa[i] sb[j] Σ A[i, k] B[j, k].

A [m, k] and B [n, k] are e4m3, the scales float32, and C bfloat16. The tensor cores keep only about
14 bits of a float8 sum, so every 128 products are added into float32.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, Unavailable

from ..families import sampling
from ..gemm import matrix, mma, tiled, wgmma
from ..gemm.pack import Packer
from ..gemm.problem import Product, Sizes
from ..gemm.tensor import round_up

LARGEST = 448
WGMMA_SPACE: dict[str, list[Any]] = dict(
    matrix.WGMMA_SPACE,
    BM=[128, 256, 64],
    BN=[192, 128, 160, 64],
    STAGES=[5, 4, 6, 8],
    HELD=[0, 4],
    STREAMED=["none", "b"],
    BAND=[8],
    SPLIT_K=[1, 4],
)


def drawn_shape(rng: Generator) -> dict[str, int]:
    shape = matrix.drawn_shape(rng)
    return dict(shape, k=round_up(shape["k"], 16))


op = Operation(
    sizes={
        "4096": matrix.SQUARES["4096"],
        "8192": matrix.SQUARES["8192"],
        "4096x7168x2048": dict(m=4096, n=7168, k=2048),
        "64x7168x16384": dict(m=64, n=7168, k=16384),
    },
    smoke_sizes=matrix.SMOKE_SIZES,
    edge_sizes=[
        dict(m=1, n=1, k=16),
        dict(m=67, n=5, k=131),
        dict(m=29, n=264, k=336),  # for the configurations that need few rows
        dict(m=264, n=520, k=336),
        dict(m=67, n=136, k=6160),  # long enough to be split
    ],
    ranges=drawn_shape,
    any_alignment=True,
    shapes=lambda m, n, k: dict(a=(m, k), b=(n, k), sa=(m,), sb=(n,), c=(m, n)),
    flops=matrix.flops,
    unit="tensor_fp8",
)


def quantized(rng: Generator, xp: ModuleType, rows: int, k: int) -> tuple[Array, Array]:
    """CuPy cannot round to float8, so each value's bits are looked up among the midpoints."""
    values = sampling.normal(rng, xp, rows, k)
    sizes = xp.abs(values)
    scales = sizes.max(axis=1) / LARGEST if k else xp.ones(rows, np.float32)
    sizes /= scales[:, None]
    finite = np.arange(0x7F, dtype=np.uint8).view("float8_e4m3fn").astype(np.float32)
    bits = xp.searchsorted(xp.asarray(finite[:-1] + finite[1:]) / 2, sizes).astype(np.uint8)
    bits |= (values < 0).view(np.uint8) << 7
    return bits.view("float8_e4m3fn"), scales


@op.inputs
def inputs(rng: Generator, xp: ModuleType, m: int, n: int, k: int) -> Arrays:
    (a, sa), (b, sb) = quantized(rng, xp, m, k), quantized(rng, xp, n, k)
    return dict(a=a, b=b, sa=sa, sb=sb)


@op.reference(c="bfloat16")
def reference(a: Array, b: Array, sa: Array, sb: Array) -> Arrays:
    return dict(c=a @ b.T * sa[:, None] * sb)


def describe(
    plan: Plan, a: Buffer, b: Buffer, sa: Buffer, sb: Buffer, c: Buffer, pack: Packer, **_: Any
) -> Product:
    a, b = pack(a), pack(b)
    return matrix.product(c, a, b, transpose_b=True, scale=sa, column_scales=sb)


def worthwhile(
    BM: int, BN: int, CLUSTER_M: int, HELD: int, STREAMED: str, SPLIT_K: int, m: int, **_: Any
) -> bool:
    """The float32 totals take as many registers again. Small tiles serve few rows."""
    if BM == 64:
        return BN <= 128 and (CLUSTER_M, HELD) == (1, 0) and (STREAMED == "none" or m <= BM)
    holds_well = (HELD > 0) == (BM * BN <= 128 * 128)
    is_plain = STREAMED == "none" and (SPLIT_K == 1 or BM * BN == 128 * 128)
    return BN >= 128 and holds_well and is_plain


def measure(m: int, n: int, k: int, **_: Any) -> Sizes:
    return Sizes(m, n, k, b_along_k=True, itemsize=1)


tiled.declare(op, describe)  # ../gemm/README.md is the map of the kernels
mma.declare(
    op,
    "../gemm/matrix_mma.cu",
    describe,
    arch="sm_89",
    space=dict(mma.SPACE, BM=[128], BN=[128], WARP_N=[32]),
)
wgmma.declare(op, "../gemm/matrix_wgmma.cu", describe, WGMMA_SPACE, worthwhile, measure)


@op.baseline(on="gpu")
def torch_scaled_mm(
    torch: ModuleType, a: Array, b: Array, sa: Array, sb: Array, n: int, k: int, device: Device
) -> Callable[[], Array]:
    """`torch._scaled_mm` without fast accumulation."""
    if n % 16 or k % 16 or device.capability < 89:
        raise Unavailable("PyTorch's float8 product needs sm_89, and n and k in multiples of 16")
    operands = a, b.t(), sa[:, None], sb[None]
    return lambda: torch._scaled_mm(*operands, out_dtype=torch.bfloat16, use_fast_accum=False)
