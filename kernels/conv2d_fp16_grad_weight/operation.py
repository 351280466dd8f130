"""The gradient of the half-precision convolution with respect to its weights, added to a buffer.

dw[k, r, t, c] += s Σ g'[n, p, q, k] x[n, pu - d + r, qu - d + t, c] over n, p and q. g is the
gradient of y. Behind ReLU, g' is g where y > 0 and zero elsewhere; otherwise it is g, as in the
timed sizes. dw is float32 and the others are float16 or bfloat16.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan

from ..families.cudnn import ENGINES, WEIGHT_GRADIENT, convolve
from ..gemm import convolution, mma, numerics, wgmma
from ..gemm.pack import Packer
from ..gemm.problem import Operand, Product
from ..gemm.tensor import one_plane, round_up, struct

op = convolution.operation(
    "identity",
    tolerance=lambda **dimensions: numerics.tolerance(convolution.shape_of(dimensions).windows),
)
WGMMA_SPACE: dict[str, list[Any]] = dict(
    BM=[128, 256],
    BN=[128, 192, 256],
    STAGES=[4, 5, 6],
    CLUSTER_M=[1, 2],
    CLUSTER_N=[1, 2],
    HELD=[0],
    STREAMED=["none"],
    BAND=[8],
    SPLIT_K=[132],
)


@op.inputs
def inputs(
    rng: Generator,
    xp: ModuleType,
    activation: str,
    factor: float,
    dtype: str = "float16",
    **dimensions: Any,
) -> Arrays:
    shape = convolution.shape_of(dimensions)
    # As large as a new gradient, so that a kernel which overwrites it cannot pass.
    earlier = rng.standard_normal(shape.w, np.float32) * np.float32(shape.windows**0.5 / 3)
    return dict(
        x=numerics.uniform_halves(rng, xp, *shape.x, dtype=dtype),
        dw=earlier,
        **numerics.gradient_inputs(rng, xp, shape.y, dtype, activation, dtype),
        **numerics.scale_input(factor),
    )


@op.reference(dw=np.float32)
def reference(
    xp: ModuleType,
    g: Array,
    x: Array,
    dw: Array,
    scale: Array,
    result: Array = None,
    **dimensions: Any,
) -> Arrays:
    shape = convolution.shape_of(dimensions)
    g = convolution.rows_of(numerics.masked(xp, g, result))
    for row, column, pixels in convolution.tap_views(convolution.pad(xp, x, shape), shape):
        dw[:, row, column] += scale * (g.T @ convolution.rows_of(pixels))
    return dict(dw=dw)


def describe(
    plan: Plan,
    g: Buffer,
    x: Buffer,
    dw: Buffer,
    scale: Buffer,
    load_bytes: int,
    pack: Packer,
    result: Buffer | None = None,
    **values: Any,
) -> Product:
    shape = convolution.shape_of(values)
    span = round_up(shape.channels, load_bytes // g.dtype.itemsize)
    windows, fields = convolution.windows_over_x(pack(x), shape, span, False)
    return Product(
        problem="WeightGradient",
        fields=struct(*fields),
        a=Operand(one_plane(pack(g, result)), along_k=False),
        b=windows,
        out=convolution.by_tap(dw),
        m=shape.filters,
        n=shape.taps * span,
        k=shape.windows,
        scale=scale,
        accumulates=True,
    )


mma.declare(op, "../gemm/convolution_mma.cu", describe)
wgmma.declare(op, "../gemm/convolution_wgmma.cu", describe, WGMMA_SPACE)


def rounded_gradient(dtype: str = "float16") -> float:
    """The tolerance for cuDNN, whose gradient has the type of its operands."""
    return {"float16": 5e-3, "bfloat16": 4e-2}[dtype]


@op.baseline(on="gpu", tune=ENGINES, limit=rounded_gradient)
def cudnn(torch: ModuleType, g: Array, x: Array, dw: Array, **values: Any) -> Callable[[], None]:
    """The best of cuDNN's engines, channels last. Its time includes adding its result to dw: one
    more launch over the weights."""
    numerics.require_bare(values["activation"])
    gradient = torch.empty_like(dw, dtype=g.dtype)
    backward = convolve(torch, WEIGHT_GRADIENT, x, gradient, g, values)

    def accumulate() -> None:
        backward()
        dw.add_(gradient)

    return accumulate
