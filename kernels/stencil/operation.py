"""One step of diffusion: each inner cell of y becomes the mean of that cell of x and its four
neighbours. The outermost rows and columns of y are not written.

From the examples of Kernel Tuner.
"""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import images, launch

op = Operation(
    sizes={"2048x4096": dict(h=2048, w=4096)},
    smoke_sizes={"512x1024": dict(h=512, w=1024)},
    full_sizes={"8192x8192": dict(h=8192, w=8192)},
    edge_sizes=[
        dict(h=h, w=w, copied=False) for h, w in [(1, 1), (2, 8), (3, 4), (35, 131), (70, 1032)]
    ],
    flops=lambda h, w: 5 * max(h - 2, 0) * max(w - 2, 0),
    bytes=lambda h, w: 8 * h * w,
    shapes=lambda h, w: dict(x=(h, w), y=(h, w)),
)


@op.inputs
def inputs(rng: Generator, h: int, w: int, copied: bool = True) -> Arrays:
    """Where y does not start as a copy of x, a kernel that copies the border is caught."""
    x = rng.standard_normal((h, w), np.float32)
    return dict(x=x, y=x.copy() if copied else rng.standard_normal((h, w), np.float32))


def neighbourhood(x: Array) -> tuple[Array, ...]:
    """Five views: the inner cells, and those shifted by one in each direction."""
    return x[1:-1, 1:-1], x[1:-1, :-2], x[1:-1, 2:], x[:-2, 1:-1], x[2:, 1:-1]


@op.reference(y=np.float32)
def reference(x: Array, y: Array) -> Arrays:
    y[1:-1, 1:-1] = sum(neighbourhood(x)) / 5
    return dict(y=y)


def inner_rows(x: Buffer) -> int:
    return max(x.shape[0] - 2, 1)


@op.cuda(
    "plain.cu", tune=dict(BX=range(32, 257, 32), BY=images.BLOCK_ROWS), where=images.block_fits
)
def plain(plan: Plan, x: Buffer, y: Buffer, BX: int, BY: int) -> None:
    """One cell a thread."""
    for target, source in images.bands(inner_rows(x), BY, y, x):
        h, w = source.shape
        plan.launch(
            "diffuse", target, source, h, w, grid=images.tiles(h, w, BY, BX), block=(BX, BY)
        )


@op.cuda(
    "wide.cu",
    tune=dict(BX=[64, 256], BY=[4, 8], ITEMS=[1, 2], AHEAD_KIB=[3072, 1024, 0]),
    where=images.block_fits,
)
def wide(plan: Plan, x: Buffer, y: Buffer, BX: int, BY: int, ITEMS: int, AHEAD_KIB: int) -> None:
    """16-byte accesses, and rows in registers that serve as each other's neighbours."""
    width = images.row_width(x, y)
    for target, source in images.bands(inner_rows(x), BY * ITEMS, y, x):
        grid = images.tiles(inner_rows(source), x.shape[1], BY * ITEMS, BX * width)
        ahead, kernel = launch.read_ahead(source, grid, AHEAD_KIB), f"diffuse<{width}>"
        plan.launch(kernel, target, source, *source.shape, ahead, grid=grid, block=(BX, BY))


@op.opencl("strips.cl", tune=dict(BLOCK=[256], ITEMS=[1, 4, 8]))
def opencl(plan: Plan, x: Buffer, y: Buffer, h: int, w: int, BLOCK: int, ITEMS: int) -> None:
    """A strip of one column for each work-item."""
    plan.launch("diffuse", y, x, h, w, grid=images.tiles(h, w, ITEMS, BLOCK), block=BLOCK)


@op.c(
    "openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=images.CPU_WIDTHS),
    where=launch.threads_fit,
)
def openmp(plan: Plan, x: Buffer, y: Buffer, h: int, w: int, THREADS: int) -> None:
    """A band of rows for each thread, in SIMD lanes."""
    plan.launch("diffuse", y, x, h, w, THREADS)


@cache
def fused_mean(cupy: ModuleType) -> Any:
    cells = "T own, T west, T east, T north, T south"
    return cupy.ElementwiseKernel(cells, "T y", "y = (own + west + east + north + south) * 0.2f")


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, x: Array, y: Array) -> None:
    """One fused CuPy expression over five shifted views."""
    fused_mean(xp)(*neighbourhood(x), y[1:-1, 1:-1])


@op.baseline(on="cpu")
def numpy_views(x: Array, y: Array) -> None:
    """NumPy over five shifted views, adding in place."""
    own, west, *others = neighbourhood(x)
    inner = np.add(own, west, out=y[1:-1, 1:-1])
    for view in others:
        inner += view
    inner *= 0.2
