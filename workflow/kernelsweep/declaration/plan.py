"""A plan: the steps of one call of an implementation, recorded without touching a device."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import Unavailable

ALIGNMENT = 512  # of every allocation; textures need the most

Extent = SupportsIndex | Sequence[SupportsIndex]
Triple = tuple[int, int, int]


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def _extents(value: Extent) -> tuple[int, ...]:
    return tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))


def _triple(what: str, value: Extent) -> Triple:
    extents = _extents(value)
    if not 1 <= len(extents) <= 3 or not all(0 <= extent < 2**32 for extent in extents):
        raise ValueError(f"{what} must be one to three unsigned 32-bit integers, not {value}")
    x, y, z = (*extents, 1, 1)[:3]
    return x, y, z


@dataclass(frozen=True)
class Buffer:
    """A contiguous part of an operand or of scratch. It has a shape but no contents."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0  # bytes from the start of the operand
    skew: int = 0  # bytes from an aligned address to the start of the operand

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def alignment(self) -> int:
        """The largest power of two, in bytes, that is known to divide the address."""
        return math.gcd(ALIGNMENT, self.skew + self.offset)

    def __getitem__(self, rows: slice) -> "Buffer":
        start, stop, step = rows.indices(self.shape[0])
        if step != 1:
            raise ValueError(f"a slice of {self.name} must be contiguous")
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        shape = (max(stop - start, 0), *self.shape[1:])
        return replace(self, shape=shape, offset=self.offset + start * row_bytes)

    def reshape(self, *shape: int) -> "Buffer":
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.name} from {self.shape} to {shape}")
        return replace(self, shape=shape)


@dataclass(frozen=True)
class Texture:
    buffer: Buffer
    width: int
    address: Literal["border", "clamp"]
    linear: bool


@dataclass(frozen=True)
class TensorMap:
    """A descriptor for Hopper's tensor memory accelerator. Outermost axis first, as in NumPy."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # bytes, for all axes but the innermost
    box: tuple[int, ...]
    steps: tuple[int, ...]
    swizzle: int
    corners: tuple[tuple[int, ...], tuple[int, ...]] | None  # set for an im2col map

    @property
    def element(self) -> str:
        """Its CUtensorMapDataType."""
        return traits(self.buffer.dtype).tensor_map or f"UINT{8 * self.buffer.dtype.itemsize}"

    def __post_init__(self) -> None:
        """The driver says only "invalid value", and only on a GPU."""
        rank = len(self.shape)
        inner_bytes = self.box[-1] * self.buffer.dtype.itemsize
        box_rank, box_limit = (2, 1024) if self.corners else (rank, 256)
        rules = {
            "one to five axes, none empty": 1 <= rank <= 5 and min(self.shape) > 0,
            "a stride for each outer axis": len(self.strides) == rank - 1,
            "a step of 1 to 8 for each axis": len(self.steps) == rank
            and all(1 <= step <= 8 for step in self.steps),
            "an address that is a multiple of 16": self.buffer.alignment >= 16,
            "strides that are multiples of 16 bytes": all(s % 16 == 0 for s in self.strides),
            f"{box_rank} box sides of 1 to {box_limit}": len(self.box) == box_rank
            and all(1 <= side <= box_limit for side in self.box),
            "box rows that are multiples of 16 bytes": inner_bytes % 16 == 0,
            "box rows no longer than the swizzle": not self.swizzle or inner_bytes <= self.swizzle,
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(f"a tensor map of {self.buffer.name} needs {rule}")


Argument = Buffer | Texture | TensorMap | int | float | np.generic | None


@dataclass(frozen=True)
class Launch:
    kernel: str
    arguments: tuple[Argument, ...]
    grid: Triple
    block: Triple
    shared: int = 0
    cluster: Triple | None = None
    cooperative: bool = False
    overlap: bool = False
    stream: int = 0


@dataclass(frozen=True)
class Zero:
    target: Buffer
    stream: int = 0


@dataclass(frozen=True)
class Copy:
    target: Buffer
    source: Buffer
    stream: int = 0


@dataclass(frozen=True)
class Constant:
    symbol: str
    source: Buffer
    stream: int = 0
    once: bool = False  # before the timed calls, as Kernel Tuner scripts expect


Step = Launch | Zero | Copy | Constant


@dataclass
class Plan:
    """Every step is inside the timed span. Steps on one stream run in order; further streams
    start with the call and are joined at its end."""

    steps: list[Step] = field(default_factory=list)
    scratch_buffers: list[Buffer] = field(default_factory=list)
    state_buffers: list[Buffer] = field(default_factory=list)
    defines: dict[str, Any] = field(default_factory=dict)

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    def require(self, condition: object, reason: str) -> None:
        """Skip this configuration, at this size, unless the condition holds."""
        if not condition:
            raise Unavailable(reason)

    def define(self, **macros: int | float | str) -> None:
        """Macros beside the tuning parameters. Each distinct set is compiled anew."""
        self.defines.update(macros)

    def scratch(self, shape: Extent, dtype: DTypeLike) -> Buffer:
        """Memory with arbitrary contents at the start of each call."""
        return self._allocate(self.scratch_buffers, "scratch", shape, dtype)

    def state(self, shape: Extent, dtype: DTypeLike) -> Buffer:
        """Memory that is zero before the first call and is then kept, such as a counter that
        the kernel itself resets."""
        return self._allocate(self.state_buffers, "state", shape, dtype)

    def launch(
        self,
        kernel: str,
        *arguments: Argument,
        grid: Extent = 1,
        block: Extent = 1,
        shared: int = 0,
        cluster: Extent | None = None,
        cooperative: bool = False,
        overlap: bool = False,
        stream: int = 0,
    ) -> None:
        """Launch a kernel, or call a C or Fortran function.

        `grid` counts blocks and `shared` bytes. With `overlap` the kernel may start before the
        launch ahead of it has ended, and must wait for that with `griddepcontrol.wait`.
        """
        for position, argument in enumerate(arguments, start=1):
            if not isinstance(argument, Argument):
                kind = type(argument).__name__
                raise TypeError(
                    f"argument {position} of {kernel} is a {kind}, not a buffer or number"
                )
        earlier = [step for step in self.steps if step.stream == stream]
        if overlap and not (earlier and isinstance(earlier[-1], Launch)):
            # Overlapping the previous call would hide latency that the baselines pay.
            raise ValueError(f"{kernel} can only overlap a launch just before it in this plan")
        clusters = None if cluster is None else _triple("cluster", cluster)
        extents = _triple("grid", grid), _triple("block", block)
        self.steps.append(
            Launch(kernel, arguments, *extents, shared, clusters, cooperative, overlap, stream)
        )

    def zero(self, target: Buffer, *, stream: int = 0) -> None:
        self.steps.append(Zero(target, stream))

    def copy(self, target: Buffer, source: Buffer, *, stream: int = 0) -> None:
        """Copy within the device, or to and from an operand on the host."""
        if target.nbytes != source.nbytes:
            raise ValueError(
                f"cannot copy {source.nbytes} bytes of {source.name} "
                f"into {target.nbytes} bytes of {target.name}"
            )
        self.steps.append(Copy(target, source, stream))

    def constant(self, symbol: str, source: Buffer, *, stream: int = 0) -> None:
        """Fill the start of a `__constant__` array, on every call."""
        self.steps.append(Constant(symbol, source, stream))

    def texture(
        self,
        buffer: Buffer,
        *,
        width: int | None = None,
        address: Literal["border", "clamp"] = "border",
        linear: bool = False,
    ) -> Texture:
        """A texture object over the first `width` columns of a two-dimensional buffer."""
        _, pitch = buffer.shape
        if buffer.alignment < ALIGNMENT or pitch * buffer.dtype.itemsize % 32:
            raise ValueError(
                f"a texture needs {buffer.name} aligned to {ALIGNMENT} bytes and its rows to 32"
            )
        return Texture(buffer, width or pitch, address, linear)

    def tensor_map(
        self,
        buffer: Buffer,
        box: Sequence[int],
        *,
        swizzle: Literal[0, 32, 64, 128] = 0,
        shape: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        steps: Sequence[int] | None = None,
        corners: tuple[Sequence[int], Sequence[int]] | None = None,
    ) -> TensorMap:
        """A `CUtensorMap`, passed by value. Reads outside the tensor give zeros.

        `shape` and `strides` (elements, without the innermost axis) view the buffer otherwise.
        `steps` are the traversal strides. With `corners`, the lower and upper corner offsets of
        the spatial axes, the map is in im2col mode and `box` is (pixels, channels).
        """
        extents = _extents(buffer.shape if shape is None else shape)
        if strides is None:
            strides = [math.prod(extents[axis:]) for axis in range(1, len(extents))]
        return TensorMap(
            buffer,
            extents,
            tuple(stride * buffer.dtype.itemsize for stride in strides),
            _extents(box),
            _extents(steps or [1] * len(extents)),
            swizzle,
            corners and (_extents(corners[0]), _extents(corners[1])),
        )

    def _allocate(self, pool: list[Buffer], role: str, shape: Extent, dtype: DTypeLike) -> Buffer:
        extents = _extents(shape)
        if min(extents, default=0) < 0:
            raise ValueError(f"{role} cannot have the shape {shape}")
        pool.append(Buffer(f"{role} {len(pool) + 1}", extents, np.dtype(dtype)))
        return pool[-1]
