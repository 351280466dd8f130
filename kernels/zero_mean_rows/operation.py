"""Remove row artefacts from an image, in place: from x[i, j] subtract the mean of x[i, k] over
all k with the parity of j.

From Ben van Werkhoven's prnu and the examples of Kernel Tuner.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Plan, ceil_div

from ..families import images, sensor

op = sensor.zero_mean_operation(dict(h=3, w=70_001), dict(h=2, w=70_004))


@op.reference(x=np.float32)
def reference(xp: ModuleType, x: Array) -> Arrays:
    return dict(x=sensor.without_parity_means(xp, x.T).T)


@op.cuda("plain.cu", tune=sensor.MEAN_BLOCKS, where=images.block_fits)
def plain(plan: Plan, x: Buffer, h: int, w: int, BX: int, BY: int) -> None:
    """BX threads pass over a row twice: to sum it, and to subtract."""
    plan.launch("zero_mean", x, h, w, grid=ceil_div(h, BY), block=(BX, BY))


@op.cuda("resident.cu", tune=dict(BLOCK=[256, 128, 192, 384, 512, 1024]))
def resident(plan: Plan, x: Buffer, h: int, w: int, BLOCK: int) -> None:
    """A block keeps its row in registers, so the image is read once."""
    width = images.row_width(x)
    kept = sensor.vectors_in_registers(w // width, BLOCK, width)
    plan.launch(f"zero_mean<{width}, {kept}>", x, w, grid=h, block=BLOCK)


@op.baseline(on="gpu")
def cupy_mean(x: Array, w: int) -> None:
    """Mean and subtraction on the two strided views."""
    for parity in range(min(w, 2)):
        x[:, parity::2] -= x[:, parity::2].mean(axis=1, keepdims=True)
