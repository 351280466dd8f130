"""Rotate and scale an image by nearest-neighbour resampling, from float32 to bytes.

With u = (x − W′/2)/s and v = (y − H′/2)/s, pixel (y, x) is the truncated source value in row
⌊v·cos α − u·sin α + H/2⌋ and column ⌊u·cos α + v·sin α + W/2⌋, or 0 outside the source. Within
0.001 of a texel's edge either neighbour is right. Values are clamped to 0 to 255, and NaN gives 0.
From the examples of Kernel Tuner, after PyCUDA.
"""

import cmath
import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, OneOf, Operation, Plan, Shapes, ceil_div

EDGE_TOLERANCE = 1e-3
ROW_MULTIPLE = 8  # the rows of a texture are multiples of 32 bytes

Shape = tuple[int, int]


def square(side: int, **others: object) -> dict[str, object]:
    return dict(height=side, width=side, source_height=side, source_width=side, **others)


def padded_shape(height: int, width: int) -> tuple[int, int]:
    return height, ceil_div(width, ROW_MULTIPLE) * ROW_MULTIPLE


def shapes(height: int, width: int, source_height: int, source_width: int) -> Shapes:
    return dict(source=padded_shape(source_height, source_width), image=(height, width))


op = Operation(
    sizes={"1024": square(1024), "1024-flat": square(1024, fill="flat")},
    smoke_sizes={"512": square(512)},
    full_sizes={"4096": square(4096)},
    edge_sizes=[
        square(1),
        square(64, angle=0.0, scale=1.0),
        dict(height=67, width=131, source_height=45, source_width=29, scale=1.7),
        dict(height=33, width=250, source_height=301, source_width=203, angle=-2.5),
    ],
    defaults=dict(angle=20.0, scale=0.5),
    shapes=shapes,
)


@op.inputs
def inputs(rng: Generator, source_height: int, source_width: int, fill: str = "noise") -> Arrays:
    padded = padded_shape(source_height, source_width)
    if fill == "flat":
        return dict(source=np.full(padded, 128, np.float32))
    return dict(source=255 * rng.random(padded, np.float32))


@op.reference(image=np.uint8)
def reference(
    xp: ModuleType,
    source: Array,
    height: int,
    width: int,
    source_width: int,
    angle: float,
    scale: float,
) -> Arrays:
    source = source[:, :source_width]
    x, y = xp.arange(width, dtype=float), xp.arange(height, dtype=float)[:, None]
    u, v = (x - width / 2) / scale, (y - height / 2) / scale
    p = u * math.cos(angle) + v * math.sin(angle) + source_width / 2
    q = v * math.cos(angle) - u * math.sin(angle) + len(source) / 2
    bordered = xp.pad(xp.fmin(xp.fmax(source, 0), 255), 1).astype(np.uint8)

    def texels(coordinate: Array, side: int) -> list[Array]:
        nudged = (coordinate + nudge for nudge in (EDGE_TOLERANCE, -EDGE_TOLERANCE))
        return [(xp.clip(each, -1, side) + 1).astype(np.int32) for each in nudged]

    rows, columns = texels(q, len(source)), texels(p, source_width)
    return dict(image=OneOf(*(bordered[row, column] for row in rows for column in columns)))


def launch_resample(
    plan: Plan,
    image: Buffer,
    source: Buffer,
    source_width: int,
    turn: complex,
    pixels: int,
    block: Shape,
) -> None:
    height, width = image.shape
    plan.launch(
        f"resample<{pixels}>",
        *(image, plan.texture(source, width=source_width)),
        *(height, width, source.shape[0], source_width, turn.real, turn.imag),
        grid=(ceil_div(width, block[0] * pixels), ceil_div(height, block[1])),
        block=block,
    )


@op.cuda("rotate.cu", tune=dict(BLOCK_X=[16, 32], BLOCK_Y=[16, 32]))
def plain(
    plan: Plan,
    image: Buffer,
    source: Buffer,
    source_width: int,
    angle: float,
    scale: float,
    BLOCK_X: int,
    BLOCK_Y: int,
) -> None:
    """One pixel a thread, fetched through a texture object."""
    turn = cmath.rect(1 / scale, angle)
    launch_resample(plan, image, source, source_width, turn, 1, (BLOCK_X, BLOCK_Y))


@op.cuda("rotate.cu", tune=dict(BLOCK_X=[8, 4, 16, 32], BLOCK_Y=[16, 8, 32], PIXELS=[4, 8, 16]))
def packed(
    plan: Plan,
    image: Buffer,
    source: Buffer,
    source_width: int,
    angle: float,
    scale: float,
    BLOCK_X: int,
    BLOCK_Y: int,
    PIXELS: int,
) -> None:
    """Several fetches in flight for each thread, and one wide store."""
    turn, pixels = cmath.rect(1 / scale, angle), math.gcd(PIXELS, image.shape[1])
    launch_resample(plan, image, source, source_width, turn, pixels, (BLOCK_X, BLOCK_Y))


@op.baseline(on="gpu")
def cupyx_affine(
    xp: ModuleType, image: Array, source: Array, source_width: int, angle: float, scale: float
) -> Callable[[], None]:
    """`affine_transform` of cupyx with order 0, then a cast, since it would round the values."""
    from cupyx.scipy.ndimage import affine_transform

    source = xp.ascontiguousarray(source[:, :source_width])
    turn = cmath.rect(1 / scale, angle)
    linear = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]])
    # It takes the nearest texel, not the one below: hence the half.
    offset = np.divide(source.shape, 2) - linear @ np.divide(image.shape, 2) - 0.5
    matrix = xp.asarray(np.column_stack([linear, offset]))
    sampled = xp.empty(image.shape, np.float32)

    def resample() -> None:
        affine_transform(
            source, matrix, output_shape=image.shape, output=sampled, order=0, mode="grid-constant"
        )
        xp.copyto(image, sampled, casting="unsafe")

    return resample
