"""The transpose of an h × w matrix: out[j, i] = x[i, j].

From B. van Werkhoven's prnu and tuning_kernels.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import cublas, images, launch

op = Operation(
    sizes={"8192x4096": dict(h=8192, w=4096), "4391x3539": dict(h=4391, w=3539)},
    smoke_sizes={"1024x512": dict(h=1024, w=512)},
    full_sizes={"3000x4000": dict(h=3000, w=4000)},
    cpu_sizes={"3000x4000": dict(h=3000, w=4000)},
    edge_sizes=[dict(h=h, w=w) for h, w in [(1, 1), (1, 300), (131, 67), (66, 130), (260, 132)]],
    limit=0.0,  # values are only moved
    shapes=lambda h, w: dict(x=(h, w), out=(w, h)),
)


@op.inputs
def inputs(rng: Generator, h: int, w: int) -> Arrays:
    return dict(x=rng.standard_normal((h, w), np.float32))


@op.reference(out=np.float32)
def reference(x: Array) -> Arrays:
    return dict(out=x.T)


@op.cuda(
    "plain.cu", tune=dict(BX=range(32, 257, 32), BY=images.BLOCK_ROWS), where=images.block_fits
)
def plain(plan: Plan, x: Buffer, out: Buffer, h: int, w: int, BX: int, BY: int) -> None:
    """One element a thread: reads coalesce and writes scatter."""
    plan.launch("transpose", out, x, h, w, grid=images.tiles(h, w, BY, BX), block=(BX, BY))


def tile_fits(BX: int, BY: int, TX: int, TY: int) -> bool:
    side = BX * TX
    in_shared = side * (side + 1) <= images.STATIC_SHARED_FLOATS
    return images.block_fits(BX, BY) and side == BY * TY and in_shared


@op.cuda(
    "tiled.cu",
    tune=dict(BX=[32, 16, 64], BY=images.BLOCK_ROWS, TX=[1, 2, 4, 8], TY=[1, 2, 4, 8]),
    where=tile_fits,
)
def tiled(plan: Plan, x: Buffer, out: Buffer, h: int, w: int, BX: int, BY: int, TX: int) -> None:
    """A square tile is transposed in shared memory, so that writes coalesce too."""
    grid = images.tiles(h, w, BX * TX, BX * TX)
    plan.launch("transpose", out, x, h, w, grid=grid, block=(BX, BY))


def wide_fits(BLOCK: int, TILE_H: int, TILE_W: int, WRITE_ORDER: int, AHEAD_KIB: int) -> bool:
    squares = TILE_H * TILE_W // 16
    return BLOCK <= squares <= min(2 * BLOCK, 512) and not (WRITE_ORDER and AHEAD_KIB)


@op.cuda(
    "wide.cu",
    tune=dict(
        BLOCK=[256, 128, 512],
        TILE_H=[64, 128],
        TILE_W=[64, 32, 128],
        WRITE_ORDER=[1, 0],
        AHEAD_KIB=[0, 2048],
    ),
    where=wide_fits,
)
def wide(
    plan: Plan,
    x: Buffer,
    out: Buffer,
    BLOCK: int,
    TILE_H: int,
    TILE_W: int,
    WRITE_ORDER: int,
    AHEAD_KIB: int,
) -> None:
    """16-byte accesses throughout, with blocks in the order of the input or of the output."""
    h, w = x.shape
    grid = images.tiles(w, h, TILE_W, TILE_H) if WRITE_ORDER else images.tiles(h, w, TILE_H, TILE_W)
    arguments = (out, x, h, w, launch.read_ahead(x, grid, AHEAD_KIB))
    plan.launch(f"transpose<{images.row_width(x, out)}>", *arguments, grid=grid, block=BLOCK)


def skewed_fits(BLOCK: int, TILE_H: int, TILE_W: int, ALIGN: int) -> bool:
    return (TILE_H + ALIGN) % (BLOCK // 32) == 0 and 4 * BLOCK <= TILE_H * TILE_W <= 8 * BLOCK


@op.cuda(
    "skewed.cu",
    tune=dict(
        BLOCK=[512, 256],
        TILE_H=[64, 96, 32],
        TILE_W=[32, 64],
        ALIGN=[16, 8],
        AHEAD_KIB=[3072, 2048, 0],
    ),
    where=skewed_fits,
)
def skewed(
    plan: Plan,
    x: Buffer,
    out: Buffer,
    BLOCK: int,
    TILE_H: int,
    TILE_W: int,
    ALIGN: int,
    AHEAD_KIB: int,
) -> None:
    """Tiles with ragged ends, so that writes are aligned even where the rows are not."""
    h, w = x.shape
    grid = images.tiles(h + ALIGN - 1, w, TILE_H, TILE_W)
    ahead = launch.read_ahead(x, grid, AHEAD_KIB)
    plan.launch("transpose", out, x, h, w, ahead, grid=grid, block=BLOCK)


@op.c(
    "openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=images.CPU_WIDTHS, TILE=[32, 16, 64]),
    where=launch.threads_fit,
)
def openmp(plan: Plan, x: Buffer, out: Buffer, h: int, w: int, THREADS: int) -> None:
    """Tiles that fit the cache, made of squares that are transposed in SIMD registers."""
    plan.launch("transpose", out, x, h, w, THREADS)


@op.baseline(on="gpu")
def cublas_geam(x: Array, out: Array) -> None:
    """cuBLAS's `geam`."""
    cublas.geam(out, x)


@op.baseline
def library_copy(xp: ModuleType, x: Array, out: Array) -> None:
    """A copy of the transposed view, by CuPy on a GPU and by NumPy on a CPU."""
    xp.copyto(out, x.T)
