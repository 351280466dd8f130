"""The overlap of two point clouds in float64: Σᵢ Σⱼ exp(−‖Aᵢ − Bⱼ‖² / (aᵢ + bⱼ)).

It is NaN unless all values are finite and the scales a and b positive. It registers particles in
localisation microscopy. From the examples of Kernel Tuner.
"""

from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

# The least degree that keeps exp within 2e-14 between the entries of a table of 2^bits.
DEGREES = {4: 5, 6: 4, 8: 3}
REFERENCE_PAIRS = 2**23  # at a time

op = Operation(
    sizes={"2000": dict(m=2000, n=2000)},
    smoke_sizes={"500": dict(m=500, n=500)},
    full_sizes={"16000": dict(m=16_000, n=16_000)},
    edge_sizes=[
        dict(m=1, n=1),
        dict(m=33, n=1025),
        dict(m=1031, n=7, spread=0.1),
        dict(m=3, n=70_001, spread=0.1),
        dict(m=257, n=255, spread=1e6),
    ],
    # An exponential and a division count as one each, though they take some 25 instructions.
    flops=lambda m, n: 9 * m * n,
    unit="fp64",
    shapes=lambda m, n: dict(A=(2, m), B=(2, n), a=(m,), b=(n,), overlap=()),
)


@op.inputs
def inputs(rng: Generator, m: int, n: int, spread: float = 1.0) -> Arrays:
    points = rng.normal(0, spread, (2, max(m, n)))
    return dict(
        A=points[:, :m],
        B=points[:, :n] + rng.normal(0, 1e-5, (2, n)),
        a=np.abs(rng.normal(0, 0.01, m)),
        b=np.abs(rng.normal(0, 0.01, n)),
    )


@op.reference(overlap=np.float64)
def reference(xp: ModuleType, A: Array, B: Array, a: Array, b: Array) -> Arrays:
    if (
        not all(xp.isfinite(each).all() for each in (A, B, a, b))
        or (a <= 0).any()
        or (b <= 0).any()
    ):
        return dict(overlap=np.nan)
    rows = ceil_div(REFERENCE_PAIRS, b.size)
    parts = (np.s_[start : start + rows, None] for start in range(0, a.size, rows))
    terms = (term(xp, A[0][i], A[1][i], a[i], B[0], B[1], b) for i in parts)
    return dict(overlap=sum(each.sum() for each in terms))


def term(xp: ModuleType, ax: Array, ay: Array, a: Array, bx: Array, by: Array, b: Array) -> Array:
    dx, dy = ax - bx, ay - by
    return xp.exp(-(dx * dx + dy * dy) / (a + b))


def block_fits(BLOCK_X: int, BLOCK_Y: int, TILE_X: int, TILE_Y: int, SHARED: int) -> bool:
    staged_bytes = 24 * (BLOCK_X * TILE_X + BLOCK_Y * TILE_Y)
    return BLOCK_X * BLOCK_Y <= 1024 and SHARED * staged_bytes < 47 * 1024


@op.cuda(
    "plain.cu",
    tune=dict(
        BLOCK_X=[256, 32, 64, 128, 512],
        BLOCK_Y=[1, 2, 4, 8, 16, 32],
        TILE_X=[1, 2, 4, 8],
        TILE_Y=[1, 2, 4, 8],
        SHARED=[0, 1],
        FINISH_BLOCK=range(1024, 0, -32),
    ),
    where=block_fits,
)
def plain(
    plan: Plan,
    overlap: Buffer,
    A: Buffer,
    B: Buffer,
    a: Buffer,
    b: Buffer,
    BLOCK_X: int,
    BLOCK_Y: int,
    TILE_X: int,
    TILE_Y: int,
    FINISH_BLOCK: int,
) -> None:
    """Two stages tuned as one: a partial sum for each tile of pairs, then one block adds them."""
    blocks = ceil_div(a.size, BLOCK_X * TILE_X) * ceil_div(b.size, BLOCK_Y * TILE_Y)
    partials = plan.scratch(blocks, np.float64)
    arguments = (partials, A, B, a, b, a.size, b.size)
    plan.launch("partial_sums", *arguments, grid=blocks, block=(BLOCK_X, BLOCK_Y))
    plan.launch("add_partials", overlap, partials, partials.size, block=FINISH_BLOCK)


def exponential_tables(bits: int) -> tuple[Array, Array]:
    """2^(k/2^bits) for each entry k, and the coefficients of 2^(f/2^bits) for |f| ≤ 1/2."""
    step = np.log(2) / 2**bits
    # Fitting exp − 1 keeps the rounding of the fit itself out of the constant term.
    fit = Chebyshev.interpolate(lambda f: np.expm1(f * step), DEGREES[bits], domain=[-0.5, 0.5])
    return np.exp2(np.arange(2**bits) / 2**bits), (fit.convert(kind=Polynomial) + 1).coef


@cache
def fused_source(TABLE_BITS: int) -> str:
    powers, polynomial = (", ".join(map(float.hex, t)) for t in exponential_tables(TABLE_BITS))
    return f"""\
constexpr int DEGREE = {DEGREES[TABLE_BITS]};
__device__ const double POWERS[] = {{{powers}}};
__device__ constexpr double POLYNOMIAL[] = {{{polynomial}}};

#include "fused.cu"
"""


@op.cuda(
    fused_source,
    tune=dict(BLOCK=[256, 512], TILE=[2, 1, 4], UNROLL=[4], TABLE_BITS=[8, 6, 4], RESIDENT=[1, 2]),
)
def fused(
    plan: Plan,
    overlap: Buffer,
    A: Buffer,
    B: Buffer,
    a: Buffer,
    b: Buffer,
    device: Device,
    BLOCK: int,
    TILE: int,
    RESIDENT: int,
) -> None:
    """One launch, with a short division and an exponential from a generated table."""
    m, n = a.size, b.size
    tiles = ceil_div(m, BLOCK * TILE)
    share = ceil_div(n, max(RESIDENT * device.multiprocessors // tiles, 1))
    blocks = tiles * ceil_div(n, share)
    partials, arrivals = plan.scratch(blocks, np.float64), plan.state(1, np.uint32)
    arguments = (overlap, A, B, a, b, partials, arrivals, m, n, share)
    plan.launch("overlap_of", *arguments, grid=blocks, block=BLOCK)


@cache
def fused_term(xp: ModuleType) -> Callable[..., Array]:
    return xp.fuse(kernel_name="term")(lambda ax, ay, a, bx, by, b: term(xp, ax, ay, a, bx, by, b))


@op.baseline(on="gpu")
def cupy_broadcast(xp: ModuleType, A: Array, B: Array, a: Array, b: Array) -> Array:
    """All terms from one fused CuPy expression, then their sum."""
    return fused_term(xp)(A[0, :, None], A[1, :, None], a[:, None], B[0], B[1], b).sum()
