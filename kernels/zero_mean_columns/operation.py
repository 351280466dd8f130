"""Remove column artefacts from an image, in place: from x[i, j] subtract the mean of x[k, j] over
all k with the parity of i.

From Ben van Werkhoven's prnu and the examples of Kernel Tuner.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Plan, ceil_div

from ..families import images, sensor

op = sensor.zero_mean_operation(dict(h=20_001, w=12), dict(h=20_000, w=3))


@op.reference(x=np.float32)
def reference(xp: ModuleType, x: Array) -> Arrays:
    return dict(x=sensor.without_parity_means(xp, x))


@op.cuda("plain.cu", tune=sensor.MEAN_BLOCKS, where=images.block_fits)
def plain(plan: Plan, x: Buffer, h: int, w: int, BX: int, BY: int) -> None:
    """BY threads pass twice over the even or the odd rows of a column: to sum, and to subtract."""
    plan.launch("zero_mean", x, h, w, grid=(ceil_div(w, BX), 2), block=(BX, BY))


@op.cuda("resident.cu", tune=dict(COLUMNS=[16, 8, 32], BLOCK=[1024, 256, 384, 512, 768]))
def resident(plan: Plan, x: Buffer, h: int, w: int, COLUMNS: int, BLOCK: int) -> None:
    """A block keeps the even or the odd rows of a narrow strip in registers: one read."""
    width = images.row_width(x)
    kept = sensor.vectors_in_registers(ceil_div(h, 2), BLOCK * width // COLUMNS, width)
    grid = ceil_div(w, COLUMNS), 2
    plan.launch(f"zero_mean<{width}, {kept}>", x, h, w, grid=grid, block=BLOCK)


@op.cuda(
    "clustered.cu",
    tune=dict(COLUMNS=[32, 64], BLOCK=[256, 512], BLOCKS=[8, 4]),
    arch="sm_90",
)
def clustered(plan: Plan, x: Buffer, h: int, w: int, COLUMNS: int, BLOCK: int, BLOCKS: int) -> None:
    """A cluster of blocks keeps a wider strip, so fewer memory sectors are split between strips."""
    width = images.row_width(x)
    rows, threads = ceil_div(h, 2), BLOCKS * BLOCK * width // COLUMNS
    kept, share = sensor.vectors_in_registers(rows, threads, width), ceil_div(rows, threads)
    grid = BLOCKS * ceil_div(w, COLUMNS), 2
    kernel = f"zero_mean<{width}, {kept}, {share}, {w}>"
    plan.launch(kernel, x, h, grid=grid, block=BLOCK, cluster=BLOCKS)


@op.baseline(on="gpu")
def cupy_mean(x: Array, h: int) -> None:
    """Mean and subtraction on the two strided views."""
    for parity in range(min(h, 2)):
        x[parity::2] -= x[parity::2].mean(axis=0)
