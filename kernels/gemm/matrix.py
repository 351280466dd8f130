"""The matrix product, its gradients and the scaled product: sizes, spaces, and matrix.cuh."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Operation, Shapes

from . import half2, mma, numerics, wgmma
from .problem import Describe, Operand, Product
from .tensor import one_plane

SQUARES = {str(side): dict(m=side, n=side, k=side) for side in (1024, 2048, 4096, 8192)}
SMOKE_SIZES = {"768": dict(m=768, n=768, k=768)}
WGMMA_SPACE: dict[str, list[Any]] = dict(
    BM=[128, 64],
    BN=[256, 128, 64],
    STAGES=[4, 5, 6, 8],
    CLUSTER_M=[2, 1],
    CLUSTER_N=[1],
    HELD=[4, 0],
    STREAMED=["none", "out", "b"],
    BAND=[8, 1],
    SPLIT_K=[1, 4],
)


def worthwhile(
    BM: int, BN: int, HELD: int, STREAMED: str, BAND: int, SPLIT_K: int, m: int, **_: Any
) -> bool:
    """B is read once only if a single cluster covers all rows. A block with one tile has no later
    one to hold results for, and none to share L2 with; small tiles are there to fill the GPU so."""
    area = BM * BN
    streams_well = STREAMED != "b" or m <= 2 * BM
    for_one_tile = HELD == 0 and BAND == 1 and SPLIT_K == 1 and STREAMED != "out"
    for_many = HELD > 0 and BAND > 1 and area > 64 * 128
    return streams_well and area >= 64 * 128 and (for_one_tile or for_many)


def flops(m: int, n: int, k: int) -> int:
    return 2 * m * n * k


def shapes(m: int, n: int, k: int) -> Shapes:
    a, b, c = (m, k), (k, n), (m, n)
    return dict(a=a, da=a, b=b, db=b, c=c, g=c, result=c, scale=(1,))


def operation(activation: str, tolerance: Callable[..., float]) -> Operation:
    """`activation` is that of the timed sizes; the edge sizes have both."""
    return Operation(
        sizes={
            **SQUARES,
            "4096x11008x4096": dict(m=4096, n=11008, k=4096),
            "128x8192x8192": dict(m=128, n=8192, k=8192),
        },
        smoke_sizes=SMOKE_SIZES,
        edge_sizes=[
            dict(m=1, n=1, k=1, activation="identity"),
            dict(m=67, n=5, k=131, activation="relu"),
            dict(m=264, n=520, k=328, activation="identity"),
            dict(m=1000, n=1001, k=1003, activation="relu"),
        ],
        defaults=dict(activation=activation, factor=0.75),
        any_alignment=True,
        shapes=shapes,
        flops=flops,
        unit="tensor_fp16",
        limit=tolerance,
    )


def apply_activation(xp: ModuleType, c: Array, activation: str) -> None:
    """Completes a baseline for the check: libraries are timed without the activation."""
    c[...] = numerics.activate(xp, c, activation)


def product(
    out: Buffer,
    left: Buffer,
    right: Buffer,
    scale: Buffer,
    *,
    transpose_left: bool = False,
    transpose_right: bool = False,
    relu: bool = False,
) -> Product:
    """out = act(scale op(left) op(right)), for operands that are packed."""
    a = Operand(one_plane(left), along_k=not transpose_left)
    b = Operand(one_plane(right), along_k=transpose_right)
    return Product(
        problem=f"Matrix<{a.along_k:d}, {b.along_k:d}>",
        fields=np.void(1),
        a=a,
        b=b,
        out=one_plane(out),
        m=out.shape[0],
        n=out.shape[1],
        k=left.shape[0 if transpose_left else 1],
        scale=scale,
        relu=relu,
    )


def declare_implementations(op: Operation, describe: Describe) -> None:
    half2.declare(op, describe)
    mma.declare(op, "../gemm/matrix_mma.cu", describe)
    wgmma.declare(op, "../gemm/matrix_wgmma.cu", describe, WGMMA_SPACE, worthwhile)
