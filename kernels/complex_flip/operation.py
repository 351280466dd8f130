"""Two real images made complex, the second turned by half a circle, ready for a cross-correlation
by FFT: x_complex[i, j] = (x[i, j], 0) and y_flipped[i, j] = (y[h-1-i, w-1-j], 0).

From Ben van Werkhoven's prnu, which identifies cameras by their sensor noise.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import images, sensor

op = Operation(
    sizes=sensor.SIZES,
    smoke_sizes=sensor.SMOKE_SIZES,
    edge_sizes=sensor.EDGE_SIZES,
    limit=0,
    shapes=lambda h, w: dict(x=(h, w), y=(h, w), x_complex=(h, w, 2), y_flipped=(h, w, 2)),
)


@op.inputs
def inputs(rng: Generator, h: int, w: int) -> Arrays:
    return dict(x=sensor.residual(rng, h, w), y=sensor.residual(rng, h, w))


@op.reference(x_complex=np.float32, y_flipped=np.float32)
def reference(xp: ModuleType, x: Array, y: Array) -> Arrays:
    zeros = xp.zeros_like(x)
    return dict(
        x_complex=xp.stack([x, zeros], axis=-1), y_flipped=xp.stack([y[::-1, ::-1], zeros], axis=-1)
    )


@op.cuda(
    "plain.cu", tune=dict(BX=range(32, 1025, 32), BY=images.BLOCK_ROWS), where=images.block_fits
)
def plain(
    plan: Plan,
    x: Buffer,
    y: Buffer,
    x_complex: Buffer,
    y_flipped: Buffer,
    h: int,
    w: int,
    BX: int,
    BY: int,
) -> None:
    """One pixel of each image a thread."""
    grid = images.tiles(h, w, BY, BX)
    plan.launch("complex_flip", x_complex, y_flipped, x, y, h, w, grid=grid, block=(BX, BY))


@op.cuda("flat.cu", tune=dict(BLOCK=[256, 128, 512, 1024], PAIRS=[1, 2, 4], STREAMING=[0, 1]))
def flat(
    plan: Plan, x: Buffer, y: Buffer, x_complex: Buffer, y_flipped: Buffer, BLOCK: int, PAIRS: int
) -> None:
    """The half turn reverses the flat array, so every 16-byte store is aligned at any width."""
    blocks = ceil_div(x.size, 2 * PAIRS * BLOCK)
    plan.launch("complex_flip", x_complex, y_flipped, x, y, x.size, grid=blocks, block=BLOCK)


@op.baseline(on="gpu")
def cupy_cast(x: Array, y: Array, x_complex: Array, y_flipped: Array) -> None:
    """Casts to complex64, the second from a reversed view."""
    x_complex.view(np.complex64).ravel()[:] = x.ravel()
    y_flipped.view(np.complex64).ravel()[:] = y.ravel()[::-1]
