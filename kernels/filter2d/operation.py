"""A two-dimensional image filter: out[y, x] = Σ image[y + j, x + i] · weights[j, i].

The filter is not flipped, and the border is part of the input: an h × w output needs an image of
(h + fh − 1) × (w + fw − 1). From the examples of Kernel Tuner.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import images, launch

op = Operation(
    sizes={"4096": dict(h=4096, w=4096)},
    smoke_sizes={"256": dict(h=256, w=256, fh=9, fw=9)},
    cpu_sizes={"512": dict(h=512, w=512)},
    edge_sizes=[
        dict(h=1, w=1),
        dict(h=67, w=260),
        dict(h=35, w=131),
        dict(h=130, w=70, fh=4, fw=7),
    ],
    defaults=dict(fh=17, fw=17),
    flops=lambda h, w, fh, fw: 2 * h * w * fh * fw,
    shapes=lambda h, w, fh, fw: dict(image=(h + fh - 1, w + fw - 1), weights=(fh, fw), out=(h, w)),
)


@op.inputs
def inputs(rng: Generator, h: int, w: int, fh: int, fw: int) -> Arrays:
    return dict(
        image=rng.standard_normal((h + fh - 1, w + fw - 1), np.float32),
        weights=rng.standard_normal((fh, fw), np.float32),
    )


@op.reference(out=np.float32)
def reference(xp: ModuleType, image: Array, weights: Array) -> Arrays:
    return dict(out=images.correlate(xp, image, weights))


def plain_fits(BX: int, BY: int, TX: int, TY: int, PADDING: int, fh: int, fw: int) -> bool:
    return images.plain_tile_fits(BX, BY, PADDING, BY * TY + fh - 1, BX * TX + fw - 1)


@op.cuda(
    "filter_plain.cu",
    tune=dict(
        BX=range(16, 129, 16),
        BY=images.BLOCK_ROWS,
        TX=[1, 2, 4],
        TY=[1, 2, 4],
        PADDING=[0, 1],
        READ_ONLY=[0, 1],
    ),
    where=plain_fits,
)
def plain(
    plan: Plan, out: Buffer, image: Buffer, weights: Buffer, BX: int, BY: int, TX: int, TY: int
) -> None:
    """A tile of the image in shared memory and the filter in constant memory."""
    images.plain_filter(plan, out, image, weights, (BX, BY), (TX, TY))


@op.cuda(
    "sliding.cu",
    tune=dict(RUN=[32, 16], WARPS_ACROSS=[4, 2, 1], WARPS_DOWN=[1, 2], UNROLL=[1, 2]),
    arch="sm_80",
)
def sliding(
    plan: Plan,
    out: Buffer,
    image: Buffer,
    weights: Buffer,
    RUN: int,
    WARPS_ACROSS: int,
    WARPS_DOWN: int,
) -> None:
    """The filter slides over a run of pixels in registers, so that nearly all is multiply-add."""
    fh, fw = weights.shape
    plan.define(FH=fh, FW=fw)
    plan.constant("weights", weights)
    kernel, threads = f"filter<{images.row_width(out, image)}>", 32 * WARPS_ACROSS * WARPS_DOWN
    for target, source in images.bands(out.shape[0], 32 * WARPS_DOWN, out, image):
        h, w = target.shape
        grid = images.tiles(h, w, 32 * WARPS_DOWN, RUN * WARPS_ACROSS)
        plan.launch(kernel, target, source, h, w, grid=grid, block=threads)


@op.opencl(
    "tiled.cl",
    tune=dict(BX=[32, 64], BY=[4], TY=[8, 16]),
    where=lambda BX, device: device.kind == "gpu" or BX == 32,  # PoCL builds slowly
)
def opencl(
    plan: Plan, out: Buffer, image: Buffer, weights: Buffer, BX: int, BY: int, TY: int
) -> None:
    """A tile of the image in local memory, and a strip of one column for each work-item."""
    (h, w), (fh, fw) = out.shape, weights.shape
    plan.define(FH=fh, FW=fw)
    grid = images.tiles(h, w, BY * TY, BX)
    plan.launch("filter", out, image, weights, h, w, grid=grid, block=(BX, BY))


@op.c(
    "filter_openmp.c",
    tune=dict(THREADS=launch.CPU_THREADS, WIDTH=images.CPU_WIDTHS, VECTORS=[4, 8]),
    where=launch.threads_fit,
)
def openmp(plan: Plan, out: Buffer, image: Buffer, weights: Buffer, THREADS: int) -> None:
    """Rows are shared among threads; a run of outputs stays in SIMD registers."""
    plan.launch("filter", out, image, weights, *out.shape, *weights.shape, THREADS)


@op.baseline(on="gpu")
def cudnn(torch: ModuleType, image: Array, weights: Array) -> Array:
    """PyTorch's `conv2d`, with TF32 off."""
    return images.cudnn_correlate(torch, image, weights)


@op.baseline(on="gpu")
def cupy_correlate(image: Array, weights: Array) -> Array:
    """`cupyx.scipy.ndimage.correlate`."""
    from cupyx.scipy import ndimage

    return images.library_correlate(ndimage, image, weights)


@op.baseline(on="cpu")
def scipy_fft(image: Array, weights: Array) -> Array:
    """`scipy.signal.fftconvolve`, which beats SciPy's direct sums at these filter sizes."""
    from scipy import signal

    return signal.fftconvolve(image, weights[::-1, ::-1], mode="valid")
