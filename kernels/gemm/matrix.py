"""The matrix product, its gradients and the scaled product: sizes, spaces, and matrix.cuh."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Buffer, Generator, Operation, Shapes

from . import half2, mma, numerics, sliced, tiled, wgmma
from .problem import Describe, Measure, Operand, Product, Sizes
from .tensor import one_plane

SQUARES = {str(side): dict(m=side, n=side, k=side) for side in (1024, 2048, 4096, 8192)}
SMOKE_SIZES = {"768": dict(m=768, n=768, k=768)}
HIDDEN_SIZES = (768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192)
VOCABULARIES, MOST_LOGIT_ROWS = (32_000, 50_257, 50_304, 128_256), 4096
WGMMA_SPACE: dict[str, list[Any]] = dict(
    BM=[128, 64, 192],
    BN=[256, 128, 64, 192, 96, 160, 224],
    STAGES=[4, 5, 6, 8],
    CLUSTER_M=[2, 1],
    CLUSTER_N=[1],
    HELD=[4, 0],
    STREAMED=["none", "out", "b"],
    BAND=[8, 1],
    SPLIT_K=[1, 16],
)


def worthwhile(BM: int, BN: int, m: int, **others: Any) -> bool:
    """B is read once only if a single cluster covers all rows. A block with one tile has no later
    one to hold results for, and none to share L2 with. Low tiles are there to fill the GPU with few
    rows, and widths between the powers of two to fill its last wave."""
    cluster, held, streamed = others["CLUSTER_M"], others["HELD"], others["STREAMED"]
    is_usual = BM <= 128 and BN in (64, 128, 256)
    if (streamed == "b" and m > BM * cluster) or (others["SPLIT_K"] == 1 and not is_usual):
        return False
    if streamed == "out" and BM * BN < 128 * 128:
        return False
    if BM == 64:
        return (held, others["BAND"]) == (0, 8) and BN in ((64, 128), (64, 96, 128, 192, 256))[
            cluster == 1
        ]
    if others["BAND"] == 1:
        return (
            BM == 128 and BN in (128, 256) and (held, streamed, others["SPLIT_K"]) == (0, "none", 1)
        )
    return (held == 0) == (BM == 192)  # three consumers have no registers to hold results in


def measure(m: int, n: int, k: int, **_: Any) -> Sizes:
    """Of A B with a float32 result."""
    return Sizes(m, n, k, out_itemsize=4)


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
            dict(m=131, n=136, k=4104, activation="relu"),  # long enough to be split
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
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    **finish: Any,
) -> Product:
    """Of op(left) and op(right), which are packed. `finish` holds fields of `Product`."""
    a = Operand(one_plane(left), along_k=not transpose_a)
    b = Operand(one_plane(right), along_k=transpose_b)
    output = "float" if out.dtype == np.float32 else "Half"
    return Product(
        problem=f"Matrix<{a.along_k:d}, {b.along_k:d}, {output}>",
        fields=np.void(1),
        a=a,
        b=b,
        out=one_plane(out),
        m=out.shape[0],
        n=out.shape[1],
        k=left.shape[0 if transpose_a else 1],
        **finish,
    )


def declare_wgmma(
    op: Operation, source: str, describe: Describe, measure: Measure = measure
) -> None:
    wgmma.declare(op, source, describe, WGMMA_SPACE, worthwhile, measure)


def declare_implementations(op: Operation, describe: Describe, measure: Measure = measure) -> None:
    half2.declare(op, describe)
    tiled.declare(op, describe)
    sliced.declare(op, describe, measure)
    mma.declare(op, "../gemm/matrix_mma.cu", describe)
    declare_wgmma(op, "../gemm/matrix_wgmma.cu", describe, measure)
