"""What the operations on row-major float32 images and matrices share."""

import math
from collections.abc import Iterator
from types import ModuleType

from kernelsweep import Array, Buffer, Plan, ceil_div

from . import launch

BLOCK_ROWS = [8, 1, 2, 4, 16, 32]
CPU_WIDTHS = [8, 4, 16]
BAND_TILES = 127 * 512  # below a grid's limit in y, and such that each band stays aligned
STATIC_SHARED_FLOATS = 48 * 1024 // 4


def block_fits(BX: int, BY: int) -> bool:
    return 32 <= BX * BY <= 1024


def tiles(h: int, w: int, tile_h: int, tile_w: int) -> tuple[int, int]:
    """The grid that covers h rows of w columns."""
    return ceil_div(w, tile_w), ceil_div(h, tile_h)


def bands(rows: int, tile_h: int, *images: Buffer) -> Iterator[list[Buffer]]:
    """The parts of these for each launch that computes some of `rows` rows. There is one, unless
    they are too tall for a grid. An image with more rows keeps that border in each part."""
    step = BAND_TILES * tile_h
    for top in range(0, rows, step):
        yield [image[top : top + step + image.shape[0] - rows] for image in images]


def row_width(*images: Buffer) -> int:
    """The most floats, up to four, that one access can move in every row of these."""
    return math.gcd(launch.vector_width(4, *images), *(image.shape[1] for image in images))


def correlate(xp: ModuleType, image: Array, weights: Array) -> Array:
    """The filter, not flipped, at each place where it lies wholly inside the image."""
    fh, fw = weights.shape
    h, w = image.shape[0] - fh + 1, image.shape[1] - fw + 1
    out = xp.zeros((h, w), image.dtype)
    for j in range(fh):
        for i in range(fw):
            out += image[j : j + h, i : i + w] * weights[j, i]
    return out


def library_correlate(ndimage: ModuleType, image: Array, weights: Array) -> Array:
    """`correlate` of SciPy or CuPy, which keeps the image's shape: a view of the inner part."""
    fh, fw = weights.shape
    h, w = image.shape[0] - fh + 1, image.shape[1] - fw + 1
    whole = ndimage.correlate(image, weights, mode="constant")
    return whole[fh // 2 : fh // 2 + h, fw // 2 : fw // 2 + w]


def cudnn_correlate(torch: ModuleType, image: Array, weights: Array) -> Array:
    """In float32 proper, with the fastest algorithm that cuDNN finds."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        return torch.nn.functional.conv2d(image[None, None], weights[None, None])[0, 0]


def plain_tile_fits(BX: int, BY: int, PADDING: int, rows: int, columns: int) -> bool:
    """For filter_plain.cu, whose tile has `rows` and `columns` with its border."""
    pitch = columns + (BX - columns) % 32 * PADDING
    needs_padding = BX % 32 != 0
    return (
        block_fits(BX, BY)
        and (needs_padding or not PADDING)
        and rows * pitch <= STATIC_SHARED_FLOATS
    )


def plain_filter(
    plan: Plan,
    out: Buffer,
    image: Buffer,
    weights: Buffer,
    block: tuple[int, int],
    items: tuple[int, int],
) -> None:
    """Launch filter_plain.cu. `block` and `items` are across, then down."""
    (fh, fw), tile = weights.shape, (block[1] * items[1], block[0] * items[0])
    plan.define(WEIGHTS=max(weights.size, plan.defines.get("WEIGHTS", 0)))
    plan.constant("weights", weights)
    kernel = f"filter<{fh}, {fw}, {items[0]}, {items[1]}>"
    for target, source in bands(out.shape[0], tile[0], out, image):
        h, w = target.shape
        plan.launch(kernel, target, source, h, w, grid=tiles(h, w, *tile), block=block)
