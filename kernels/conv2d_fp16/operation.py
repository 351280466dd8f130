"""Half-precision convolution with stride u and zero padding d, as an implicit matrix product.

y[n, p, q, k] = act(s Σ x[n, pu - d + r, qu - d + t, c] w[k, r, t, c] + bias[k]) over r, t and c.
The bias is optional. The arrays are all float16 or all bfloat16, and the accumulators float32. The
kernels are timed with ReLU and cuDNN without it.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan

from ..families.cudnn import ENGINES, FORWARD, convolve
from ..gemm import convolution, mma, numerics, wgmma
from ..gemm.pack import Packer
from ..gemm.problem import Operand, Product, Sizes
from ..gemm.tensor import one_plane, round_up, struct

op = convolution.operation("relu", takes_bias=True)


@op.inputs
def inputs(
    rng: Generator,
    xp: ModuleType,
    factor: float,
    dtype: str = "float16",
    biased: bool = False,
    **dimensions: Any,
) -> Arrays:
    shape = convolution.shape_of(dimensions)
    x, w = (numerics.uniform_halves(rng, xp, *each, dtype=dtype) for each in (shape.x, shape.w))
    bias = dict(bias=numerics.uniform_halves(rng, xp, shape.filters, dtype=dtype)) if biased else {}
    return dict(x=x, w=w, **numerics.scale_input(factor), **bias)


@op.reference(y=convolution.element_type)
def reference(
    xp: ModuleType,
    x: Array,
    w: Array,
    scale: Array,
    activation: str,
    bias: Array = 0,
    **dimensions: Any,
) -> Arrays:
    shape = convolution.shape_of(dimensions)
    y = xp.zeros((shape.windows, shape.filters))
    for row, column, pixels in convolution.tap_views(convolution.pad(xp, x, shape), shape):
        y += convolution.rows_of(pixels) @ w[:, row, column].T
    return dict(y=numerics.activate(xp, scale * y + bias, activation).reshape(shape.y))


def describe(
    plan: Plan,
    x: Buffer,
    w: Buffer,
    y: Buffer,
    scale: Buffer,
    load_bytes: int,
    pack: Packer,
    **values: Any,
) -> Product:
    shape = convolution.shape_of(values)
    if shape.unfolds:
        x, w = (
            convolution.unfolded(plan, x, shape),
            w.reshape(shape.filters, 1, 1, w.size // shape.filters),
        )
    x, w = pack(x), convolution.by_tap(pack(w))
    _, taps, channels = w.shape
    span = round_up(channels, load_bytes // x.dtype.itemsize)
    if shape.unfolds or (shape.taps, shape.stride, shape.padding) == (1, 1, 0):
        problem, windows = "Pointwise", Operand(one_plane(x), along_k=True)
        fields: np.generic = np.void(1)
    else:
        windows, numbers = convolution.windows_over_x(x, shape, span, True)
        problem, fields = "Forward", struct(*numbers)
    return Product(
        problem=problem,
        fields=fields,
        a=windows,
        b=Operand(w, along_k=True),
        out=one_plane(y),
        m=shape.windows,
        n=shape.filters,
        k=taps * span,
        scale=scale,
        bias=values.get("bias"),
        activation=values["activation"],
    )


def measure(**values: Any) -> Sizes:
    shape = convolution.shape_of(values)
    if shape.unfolds:
        return Sizes(shape.windows, shape.filters, shape.taps * shape.channels, b_along_k=True)
    depth, repeats = shape.taps * round_up(shape.channels, 64), max(shape.taps / shape.stride**2, 1)
    return Sizes(shape.windows, shape.filters, depth, b_along_k=True, repeats=repeats)


mma.declare(op, "../gemm/convolution_mma.cu", describe)
wgmma.declare(
    op,
    "../gemm/convolution_wgmma.cu",
    describe,
    convolution.WGMMA_SPACE,
    convolution.worthwhile,
    measure,
)


def apply_activation(xp: ModuleType, y: Array, activation: str) -> None:
    y[...] = numerics.activate(xp, y, activation)


@op.baseline(on="gpu", tune=ENGINES, finish=apply_activation)
def cudnn(
    torch: ModuleType, x: Array, w: Array, y: Array, bias: Array = None, **values: Any
) -> Callable[[], None]:
    """The best of cuDNN's engines, channels last, without the activation. A bias is added
    afterwards, as in PyTorch."""
    forward = convolve(torch, FORWARD, x, w, y, values)

    def with_bias() -> None:
        forward()
        y.add_(bias)

    return forward if bias is None else with_bias
