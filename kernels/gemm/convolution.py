"""The convolution and its gradients: sizes, references, and convolution.cuh's fields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from kernelsweep import Array, Buffer, Generator, Operation, Plan, Unavailable, ceil_div

from .problem import Operand
from .tensor import divisor, extents, round_up, struct

Pair = tuple[int, int]

FEW_CHANNELS, LONGEST_UNFOLDED = 8, 2048  # with more of either, windows are not written out
UNFOLD_THREADS, UNFOLD_TURNS, PACK = 256, 8, 8
FIRST_LAYERS = (192, 256), (32, 64), (3, 7)  # images, filters and windows

WGMMA_SPACE: dict[str, list[Any]] = dict(
    BM=[128, 256, 192, 64],
    BN=[128, 256, 64],
    STAGES=[4, 5, 6, 8],
    CLUSTER_M=[1, 2],
    CLUSTER_N=[1],
    HELD=[4, 0],
    STREAMED=["none"],
    BAND=[1],
    SPLIT_K=[1],
)


def worthwhile(BM: int, BN: int, CLUSTER_M: int, HELD: int, **_: Any) -> bool:
    """Only two consumers have registers to hold results in. Low tiles are for small batches."""
    return (CLUSTER_M == 1 or BM * BN >= 128 * 256) and (HELD == 0 or BM in (128, 256))


@dataclass(frozen=True)
class Shape:
    batch: int
    image: Pair
    channels: int
    filters: int
    window: Pair
    stride: int
    padding: int

    @property
    def x(self) -> tuple[int, int, int, int]:
        return self.batch, *self.image, self.channels

    @property
    def w(self) -> tuple[int, int, int, int]:
        return self.filters, *self.window, self.channels

    @property
    def y(self) -> tuple[int, int, int, int]:
        down, across = (
            max((side + 2 * self.padding - taps) // self.stride + 1, 0)
            for side, taps in zip(self.image, self.window, strict=True)
        )
        return self.batch, down, across, self.filters

    @property
    def taps(self) -> int:
        return self.window[0] * self.window[1]

    @property
    def unfolds(self) -> bool:
        return self.channels <= FEW_CHANNELS and 1 < self.taps <= LONGEST_UNFOLDED // self.channels

    @property
    def windows(self) -> int:
        return self.batch * self.y[1] * self.y[2]


def size(
    batch: int,
    image: int | Pair,
    channels: int,
    filters: int,
    window: int | Pair,
    stride: int,
    padding: int,
    **others: Any,
) -> dict[str, Any]:
    """Dimensions. An image or a window is a side, or a height and a width."""
    height, width = (image, image) if isinstance(image, int) else image
    rows, columns = (window, window) if isinstance(window, int) else window
    return dict(
        batch=batch, height=height, width=width, channels=channels, filters=filters,
        window_height=rows, window_width=columns, stride=stride, padding=padding, **others,
    )  # fmt: skip


def drawn_shape(rng: Generator) -> dict[str, Any]:
    """A layer of a residual network: the first, or one of those in which the channels double as
    the image halves."""
    batch = 1 << int(rng.integers(8))
    if rng.random() < 0.05:
        image, filters, window = (int(rng.choice(each)) for each in FIRST_LAYERS)
        return size(batch, image, 3, filters, window, 2, window // 2)
    level, window = int(rng.integers(5)), int(rng.choice([1, 3]))
    image = int(rng.choice([7, 8])) << level
    channels, filters = (max(1024 >> level + int(each), 32) for each in rng.integers(3, size=2))
    channels, filters = (each * (2 if window == 1 else 1) for each in (channels, filters))
    stride = 2 if rng.random() < 0.2 else 1
    return size(batch, image, channels, filters, window, stride, window // 2)


def shape_of(values: dict[str, Any]) -> Shape:
    return Shape(
        values["batch"],
        (values["height"], values["width"]),
        values["channels"],
        values["filters"],
        (values["window_height"], values["window_width"]),
        values["stride"],
        values["padding"],
    )


def flops(**dimensions: Any) -> int:
    shape = shape_of(dimensions)
    return 2 * shape.windows * shape.filters * shape.taps * shape.channels


def shapes(**dimensions: Any) -> dict[str, tuple[int, ...]]:
    shape = shape_of(dimensions)
    x, w, y = shape.x, shape.w, shape.y
    return dict(x=x, dx=x, w=w, dw=w, y=y, g=y, result=y, scale=(1,), bias=(shape.filters,))


def element_type(dtype: str = "float16") -> str:
    return dtype


def operation(
    activation: str, tolerance: Callable[..., float] | None = None, takes_bias: bool = False
) -> Operation:
    """`activation` is that of the timed sizes; the edge sizes have both, and both types."""
    relu: dict[str, Any] = dict(activation="relu", factor=0.75)
    identity: dict[str, Any] = dict(activation="identity", factor=-1.5)
    with_bias, without = (dict(biased=each) if takes_bias else {} for each in (True, False))
    return Operation(
        sizes={
            "3x3": size(64, 56, 128, 128, 3, 1, 1),
            "3x3-stride-2": size(64, 56, 128, 256, 3, 2, 1),
            "1x1": size(64, 14, 1024, 256, 1, 1, 0),
        },
        smoke_sizes={"small": size(8, 28, 64, 64, 3, 1, 1)},
        edge_sizes=[
            size(1, 1, 1, 1, 1, 1, 0, **identity, **without, dtype="float16"),
            size(3, (7, 11), 137, 72, 1, 1, 0, **relu, **with_bias),
            size(2, 31, 3, 10, 7, 2, 3, **relu),
            size(3, (13, 20), 72, 136, (3, 2), 1, 1, **identity, **with_bias, dtype="bfloat16"),
            size(2, (17, 9), 136, 40, (2, 5), 3, 2, **relu),  # no tap reaches some rows
        ],
        ranges=drawn_shape,
        defaults=dict(activation=activation, factor=1.0),
        any_alignment=True,
        flops=flops,
        shapes=shapes,
        unit="tensor_fp16",
        limit=tolerance,
    )


def pad(xp: ModuleType, x: Array, shape: Shape) -> Array:
    height, width = (side + 2 * shape.padding for side in shape.image)
    padded = xp.zeros((shape.batch, height, width, shape.channels), x.dtype)
    interior(padded, shape)[...] = x
    return padded


def interior(padded: Array, shape: Shape) -> Array:
    rows, columns = (slice(shape.padding, shape.padding + side) for side in shape.image)
    return padded[:, rows, columns]


def tap_views(padded: Array, shape: Shape) -> Iterator[tuple[int, int, Array]]:
    """For each tap, its row and column in the window and the pixels that it meets."""
    _, down, across, _ = shape.y
    for row in range(shape.window[0]):
        for column in range(shape.window[1]):
            reached = padded[:, row :: shape.stride, column :: shape.stride]
            yield row, column, reached[:, :down, :across]


def rows_of(tensor: Array) -> Array:
    return tensor.reshape(-1, tensor.shape[-1])


def by_tap(weights: Buffer) -> Buffer:
    filters, rows, columns, channels = weights.shape
    return weights.reshape(filters, rows * columns, channels)


def window_fields(shape: Shape, count: Pair, tap_span: int, stride: int, first: Pair) -> list[int]:
    """The fields of `Windows`."""
    if not shape.windows:
        raise Unavailable("the window must be at most as large as the padded image")
    divided = (*count, tap_span, shape.window[1])
    divisors = [field for value in divided for field in divisor(value)]
    return [*divisors, shape.window[0], shape.batch, stride, *first]


def windows_over_x(
    x: Buffer, shape: Shape, tap_span: int, along_k: bool
) -> tuple[Operand, list[int]]:
    first = -shape.padding, -shape.padding
    last = shape.padding - shape.window[0] + 1, shape.padding - shape.window[1] + 1
    operand = Operand(x, along_k, (first, last), shape.stride)
    return operand, window_fields(shape, shape.y[1:3], tap_span, shape.stride, first)


def unfolded(plan: Plan, x: Buffer, shape: Shape) -> Buffer:
    """A row for each window, padded with zeros to whole sectors of memory."""
    _, fields = windows_over_x(x, shape, shape.channels, True)
    packs = round_up(shape.taps * shape.channels, 2 * PACK) // PACK
    rows, at_once = plan.scratch((shape.windows, packs * PACK), x.dtype), UNFOLD_THREADS // packs
    plan.launch(
        "unfold",
        *(rows, x, extents(x), struct(*fields), shape.windows, UNFOLD_TURNS),
        grid=ceil_div(shape.windows, at_once * UNFOLD_TURNS),
        block=(packs, at_once),
    )
    return rows
