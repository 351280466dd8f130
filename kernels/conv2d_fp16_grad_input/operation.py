"""The gradient of the half-precision convolution with respect to its input.

dx[n, pu - d + r, qu - d + t, c] = s Σ g'[n, p, q, k] w[k, r, t, c] over all p, q, r, t and k that
name that pixel. g is the gradient of y. Behind ReLU, g' is g where y > 0 and zero elsewhere;
otherwise it is g, as in the timed sizes. All are float16 or all bfloat16, summed in float32.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from kernelsweep import Array, Arrays, Buffer, Generator, Plan, ceil_div

from ..families.cudnn import ENGINES, INPUT_GRADIENT, convolve
from ..gemm import convolution, mma, numerics, wgmma
from ..gemm.pack import Packer
from ..gemm.problem import Operand, Product, Sizes
from ..gemm.tensor import divisor, one_plane, round_up, struct

op = convolution.operation("identity")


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
    gradient = numerics.gradient_inputs(rng, xp, shape.y, dtype, activation, dtype)
    return dict(
        w=numerics.uniform_halves(rng, xp, *shape.w, dtype=dtype),
        **gradient,
        **numerics.scale_input(factor),
    )


@op.reference(dx=convolution.element_type)
def reference(
    xp: ModuleType, g: Array, w: Array, scale: Array, result: Array = None, **dimensions: Any
) -> Arrays:
    shape = convolution.shape_of(dimensions)
    g = convolution.rows_of(numerics.masked(xp, g, result))
    padded = convolution.pad(xp, xp.zeros(shape.x), shape)
    for row, column, pixels in convolution.tap_views(padded, shape):
        pixels += (g @ w[:, row, column]).reshape(pixels.shape)
    return dict(dx=scale * convolution.interior(padded, shape))


def describe(
    plan: Plan,
    g: Buffer,
    w: Buffer,
    dx: Buffer,
    scale: Buffer,
    load_bytes: int,
    pack: Packer,
    tile_n: int,
    result: Buffer | None = None,
    **values: Any,
) -> Product:
    """One product for each phase of the stride, side by side: see `InputGradient`."""
    shape = convolution.shape_of(values)
    stride = shape.stride
    down, across = (ceil_div(side, stride) for side in shape.image)
    first_y, first_x = (ceil_div(shape.padding - taps + 1, stride) for taps in shape.window)
    last = first_y + down - shape.y[1], first_x + across - shape.y[2]
    tap_span = round_up(shape.filters, load_bytes // g.dtype.itemsize)
    phase_span = round_up(shape.channels, tile_n)
    fields = struct(
        *convolution.window_fields(shape, (down, across), tap_span, 1, (first_y, first_x)),
        *divisor(phase_span),
        *divisor(stride),
        *(shape.padding, *shape.image),
    )
    return Product(
        problem="InputGradient",
        fields=fields,
        a=Operand(pack(g, result), True, ((first_y, first_x), last)),
        b=Operand(convolution.by_tap(pack(w)), along_k=False),
        out=one_plane(dx),
        m=shape.batch * down * across,
        n=stride**2 * phase_span,
        k=shape.taps * tap_span,
        scale=scale,
        scatters=stride > 1,
    )


def measure(BN: int, **values: Any) -> Sizes:
    """Of a phase with its share of the taps, side by side with the others."""
    shape, phases = convolution.shape_of(values), values["stride"] ** 2
    down, across = (ceil_div(side, shape.stride) for side in shape.image)
    depth = ceil_div(shape.taps * ceil_div(shape.filters, 64), phases) * 64
    columns = phases * round_up(shape.channels, BN)
    return Sizes(shape.batch * down * across, columns, depth, repeats=shape.taps / phases)


mma.declare(op, "../gemm/convolution_mma.cu", describe)
wgmma.declare(
    op,
    "../gemm/convolution_wgmma.cu",
    describe,
    convolution.WGMMA_SPACE,
    convolution.worthwhile,
    measure,
)


@op.baseline(on="gpu", tune=ENGINES)
def cudnn(torch: ModuleType, g: Array, w: Array, dx: Array, **values: Any) -> Callable[[], None]:
    """The best of cuDNN's engines, channels last."""
    numerics.require_bare(values["activation"])
    return convolve(torch, INPUT_GRADIENT, dx, w, g, values)
