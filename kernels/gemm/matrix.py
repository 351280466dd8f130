"""The matrix product, its gradients and the scaled product: sizes, spaces, and matrix.cuh."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Device, Generator, Operation, Shapes, ceil_div

from . import half2, mma, numerics, wgmma
from .problem import Describe, Operand, Product
from .tensor import BK, one_plane

SQUARES = {str(side): dict(m=side, n=side, k=side) for side in (1024, 2048, 4096, 8192)}
SMOKE_SIZES = {"768": dict(m=768, n=768, k=768)}
HIDDEN_SIZES = (768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192)
VOCABULARIES, MOST_LOGIT_ROWS = (32_000, 50_257, 50_304, 128_256), 4096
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


def features(
    m: int, n: int, k: int, BM: int, BN: int, CLUSTER_M: int, SPLIT_K: int, device: Device
) -> dict[str, float]:
    """What the time of `wgmma` follows: its waves of tiles, and their steps along k."""
    tiles, at_once = (
        ceil_div(m, BM * CLUSTER_M) * ceil_div(n, BN),
        device.multiprocessors // CLUSTER_M,
    )
    whole, left_over = divmod(tiles, at_once)
    last = bool(left_over) / min(SPLIT_K, at_once // max(left_over, 1))
    waves, steps = ceil_div(tiles, at_once), ceil_div(k, BK)
    packed = m * k * bool(k % 8) + k * n * bool(n % 8)
    return dict(waves=waves, steps=(whole + last) * steps, work=tiles * steps, packed=packed)


def flops(m: int, n: int, k: int) -> int:
    return 2 * m * n * k


def shapes(m: int, n: int, k: int) -> Shapes:
    a, b, c = (m, k), (k, n), (m, n)
    return dict(a=a, da=a, b=b, db=b, c=c, g=c, result=c, scale=(1,))


def drawn_shape(rng: Generator) -> dict[str, int]:
    """Half are layers of transformers, and a tenth have dimensions of any alignment."""
    kind, sides = rng.random(), 2 ** rng.uniform(3, 13, 3)
    if kind < 0.1:
        return dict(zip("mnk", sides.astype(int), strict=True))
    if kind < 0.5:
        return dict(zip("mnk", (sides / 8).round().astype(int) * 8, strict=True))
    hidden, tokens = rng.choice(HIDDEN_SIZES), 2 ** rng.uniform(0, 14)
    tokens = 2 ** round(np.log2(tokens)) if rng.random() < 0.5 else round(tokens)
    if kind < 0.55:
        return dict(m=min(tokens, MOST_LOGIT_ROWS), n=rng.choice(VOCABULARIES), k=hidden)
    wide, narrow = rng.permutation([hidden, hidden * rng.choice([1, 3, 4])])
    return dict(m=tokens, n=wide, k=narrow)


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
        ranges=drawn_shape,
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
    wgmma.declare(op, "../gemm/matrix_wgmma.cu", describe, WGMMA_SPACE, worthwhile, features)
