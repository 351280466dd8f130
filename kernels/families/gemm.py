"""What the half-precision matrix product, its gradients and the scaled product share."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Device, Operation, Plan

from . import ladder, products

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
# Sums of 32 products are rounded to 11 bits at every term: about 7e-4 of the typical result.
# The worst of millions lies six deviations out, and ReLU shrinks the typical result by root 2.
HALF_SUM_LIMIT = 1e-2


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


def operation(activation: str, limit: Callable[..., float]) -> Operation:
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
        flops=flops,
        unit="tensor_fp16",
        limit=limit,
    )


def apply_activation(xp: ModuleType, c: Array, activation: str) -> None:
    """Completes a baseline for the check: libraries are timed without the activation."""
    c[...] = ladder.activate(xp, c, activation)


def product(
    out: Buffer,
    left: Buffer,
    right: Buffer,
    scale: Buffer,
    *,
    transpose_left: bool = False,
    transpose_right: bool = False,
    relu: bool = False,
) -> products.Product:
    """out = act(scale op(left) op(right)), for operands that are packed."""
    a = products.Operand(products.one_plane(left), along_k=not transpose_left)
    b = products.Operand(products.one_plane(right), along_k=transpose_right)
    return products.Product(
        problem=f"Matrix<{a.along_k:d}, {b.along_k:d}>",
        fields=np.void(1),
        a=a,
        b=b,
        out=products.one_plane(out),
        m=out.shape[0],
        n=out.shape[1],
        k=left.shape[0 if transpose_left else 1],
        scale=scale,
        relu=relu,
    )


def add_ladder(op: Operation, describe: ladder.Describe) -> None:
    @op.cuda(
        "gemm/matrix_half2.cu",
        tune=dict(BM=[128, 64], BN=[128], TM=[8, 4]),
        limit=HALF_SUM_LIMIT,
        unit="fp16",
    )
    def packed_half2(plan: Plan, device: Device, **values: Any) -> None:
        """Tiles in shared memory and `half2` arithmetic on the CUDA cores."""
        bm, bn = values["BM"], values["BN"]
        described = describe(plan, **values)
        order = products.schedule(described, (bm, bn), band=8, at_once=device.multiprocessors)
        products.launch_tiles(plan, described, order, threads=bm // values["TM"] * bn // 8)

    ladder.add_mma(op, "gemm/matrix_mma.cu", describe)
    ladder.add_wgmma(op, "gemm/matrix_wgmma.cu", describe, WGMMA_SPACE, worthwhile)
