"""A rank-one image filter: out[y, x] = Σ image[y + j, x + i] · column[j] · row[i].

It is a pass along the rows with fw taps, then one down the columns with fh taps. A filter of one
tap is only a factor, so each pass has sizes of its own. The border is part of the input, as in
`filter2d`. From the examples of Kernel Tuner.
"""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import images, launch

COLUMN_ITEMS = 8  # rows of output for a thread of the wide column pass
PASSES = {"row": dict(fh=1, fw=17), "column": dict(fh=17, fw=1), "chain": dict(fh=17, fw=17)}

op = Operation(
    sizes={name: dict(h=4096, w=4096, **taps) for name, taps in PASSES.items()},
    smoke_sizes={"chain 512": dict(h=512, w=512, fh=9, fw=9)},
    full_sizes={
        f"{name} {taps} taps": dict(h=4096, w=4096, fh=fh, fw=fw)
        for taps in range(3, 17, 2)
        for name, fh, fw in [("row", 1, taps), ("column", taps, 1)]
    },
    cpu_sizes={"chain 1024": dict(h=1024, w=1024, fh=17, fw=17)},
    edge_sizes=[
        dict(h=1, w=1, fh=4, fw=6),
        dict(h=131, w=260, fh=17, fw=17),
        dict(h=70, w=1030, fh=1, fw=3),
        dict(h=67, w=131, fh=5, fw=1),
    ],
    flops=lambda h, w, fh, fw: 2 * w * ((h + fh - 1) * fw * (fw > 1) + h * fh * (fh > 1)),
    shapes=lambda h, w, fh, fw: dict(
        image=(h + fh - 1, w + fw - 1), row=(fw,), column=(fh,), out=(h, w)
    ),
)


@op.inputs
def inputs(rng: Generator, h: int, w: int, fh: int, fw: int) -> Arrays:
    def weights(taps: int) -> Array:
        return rng.standard_normal(taps, np.float32) if taps > 1 else np.ones(1, np.float32)

    image = rng.standard_normal((h + fh - 1, w + fw - 1), np.float32)
    return dict(image=image, row=weights(fw), column=weights(fh))


@op.reference(out=np.float32)
def reference(xp: ModuleType, image: Array, row: Array, column: Array) -> Arrays:
    across = images.correlate(xp, image, row[None, :])
    return dict(out=images.correlate(xp, across, column[:, None]))


def filters(row: Array, column: Array) -> list[Array]:
    """The two-dimensional filter of each pass."""
    return [row.reshape(1, *row.shape), column.reshape(*column.shape, 1)]


def long_filters(row: Array, column: Array) -> list[Array]:
    """Without one of a single tap. The timed sizes make that 1, so the baselines leave it out."""
    both = filters(row, column)
    return [each for each in both if max(each.shape) > 1] or both[:1]


def passes(
    plan: Plan, out: Buffer, image: Buffer, in_turn: list[Buffer]
) -> Iterator[tuple[Buffer, Buffer, Buffer]]:
    """The output, input and filter of each pass."""
    *earlier, last = in_turn
    for weights in earlier:
        between = plan.scratch((image.shape[0], out.shape[1]), np.float32)
        yield between, image, weights
        image = between
    yield out, image, last


def plain_fits(BX: int, BY: int, ITEMS: int, PADDING: int, fh: int, fw: int) -> bool:
    across = images.plain_tile_fits(BX, BY, PADDING, BY, BX * ITEMS + fw - 1)
    return across and images.plain_tile_fits(BX, BY, PADDING, BY * ITEMS + fh - 1, BX)


@op.cuda(
    "filter_plain.cu",
    tune=dict(
        BX=range(16, 1025, 16),
        BY=images.BLOCK_ROWS,
        ITEMS=range(1, 11),
        PADDING=[0, 1],
        READ_ONLY=[0, 1],
    ),
    where=plain_fits,
)
def plain(
    plan: Plan,
    out: Buffer,
    image: Buffer,
    row: Buffer,
    column: Buffer,
    BX: int,
    BY: int,
    ITEMS: int,
) -> None:
    """The plain kernel of `filter2d` for each pass, with several outputs along the filter."""
    for target, source, weights in passes(plan, out, image, filters(row, column)):
        items = (ITEMS, 1) if weights.shape[0] == 1 else (1, ITEMS)
        images.plain_filter(plan, target, source, weights, (BX, BY), items)


@op.cuda(
    "wide.cu",
    tune=dict(BX=[32, 64, 128], BY=[4, 2, 8], ROW_ITEMS=[1, 2], AHEAD_KIB=[1024, 2048, 0]),
    where=lambda BX, BY: 128 <= BX * BY <= 256,
)
def wide(
    plan: Plan,
    out: Buffer,
    image: Buffer,
    row: Buffer,
    column: Buffer,
    BX: int,
    BY: int,
    ROW_ITEMS: int,
    AHEAD_KIB: int,
) -> None:
    """16-byte loads straight into registers, for four columns of several rows a thread."""
    plan.define(FH=column.size, FW=row.size, COLUMN_ITEMS=COLUMN_ITEMS)
    factor = column if column.size == 1 else row if row.size == 1 else None
    for target, source, weights in passes(plan, out, image, long_filters(row, column)):
        name, items = ("row", ROW_ITEMS) if weights.shape[0] == 1 else ("column", COLUMN_ITEMS)
        kernel = f"{name}_pass<{images.row_width(target, source)}>"
        for written, read in images.bands(target.shape[0], BY * items, target, source):
            h, w = written.shape
            grid = images.tiles(h, w, BY * items, BX * 4)
            ahead = launch.read_ahead(read, grid, AHEAD_KIB)
            plan.launch(
                kernel, written, read, weights, factor, h, w, ahead, grid=grid, block=(BX, BY)
            )


def fused_fits(BX: int, BY: int, ITEMS: int, fh: int, fw: int) -> bool:
    floats = (BY * ITEMS + fh - 1) * 4 * (BX + ceil_div(fw - 1, 4))
    return 128 <= BX * BY <= 512 and floats <= images.STATIC_SHARED_FLOATS


@op.cuda(
    "fused.cu",
    tune=dict(BX=[16, 32], BY=[8, 16, 4], ITEMS=[8, 4, 2]),
    where=fused_fits,
    arch="sm_80",
)
def fused(
    plan: Plan,
    out: Buffer,
    image: Buffer,
    row: Buffer,
    column: Buffer,
    BX: int,
    BY: int,
    ITEMS: int,
) -> None:
    """Both passes in one launch. The intermediate image stays in shared memory."""
    plan.define(FH=column.size, FW=row.size)
    kernel = f"both_passes<{images.row_width(out, image)}>"
    for target, source in images.bands(out.shape[0], BY * ITEMS, out, image):
        h, w = target.shape
        grid = images.tiles(h, w, BY * ITEMS, BX * 4)
        plan.launch(kernel, target, source, row, column, h, w, grid=grid, block=(BX, BY))


@op.c(
    "filter_openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=images.CPU_WIDTHS, VECTORS=[4, 8]),
    where=launch.threads_fit,
)
def openmp(
    plan: Plan, out: Buffer, image: Buffer, row: Buffer, column: Buffer, THREADS: int
) -> None:
    """The OpenMP function of `filter2d` for each pass."""
    for target, source, weights in passes(plan, out, image, filters(row, column)):
        plan.launch("filter", target, source, weights, *target.shape, *weights.shape, THREADS)


@op.baseline(on="gpu")
def cudnn(torch: ModuleType, image: Array, row: Array, column: Array) -> Array:
    """PyTorch's `conv2d` for each pass, with TF32 off."""
    for weights in long_filters(row, column):
        image = images.cudnn_correlate(torch, image, weights)
    return image


@op.baseline
def ndimage_correlate(xp: ModuleType, image: Array, row: Array, column: Array) -> Array:
    """`ndimage.correlate` for each pass: CuPy's on a GPU, and SciPy's on a CPU."""
    ndimage = import_module("scipy.ndimage" if xp is np else "cupyx.scipy.ndimage")
    for weights in long_filters(row, column):
        image = images.library_correlate(ndimage, image, weights)
    return image
