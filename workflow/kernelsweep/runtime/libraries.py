"""What a call needs from NumPy, CuPy and PyTorch. Each is used only once its arrays turn up."""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from kernelsweep.core.dtypes import TRAITS
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import ALIGNMENT, Buffer
from kernelsweep.runtime import ArgumentError

HOST = -1  # in place of the number of a GPU
HOST_ALIGNMENT = 64

Identity = tuple[list[int], Hashable]


class Facts(NamedTuple):
    dtype: np.dtype[Any]
    place: int
    contiguous: bool
    strides: tuple[int, ...]
    writable: bool = True


class _Adapter:
    """`address` and `identify` run on every call, so their loops stay within compiled code."""

    address: Callable[[Array], int]
    _traits: Callable[[Array], Hashable]

    def __init__(self, module: ModuleType) -> None:
        self.module = module

    def identify(self, arrays: Sequence[Array]) -> Identity:
        """The addresses, and a key that changes with any shape or `facts` that matter.
        Raises if an array is of another library."""
        return [*map(self.address, arrays)], (*map(self._traits, arrays),)

    def for_reference(self, array: Array) -> Array:
        """The same memory as an array of NumPy or CuPy."""
        return array


class NumPy(_Adapter):
    address = attrgetter("ctypes.data")
    _traits = attrgetter("shape", "dtype", "flags.c_contiguous", "flags.writeable")

    def facts(self, array: Array) -> Facts:
        flags = array.flags
        return Facts(array.dtype, HOST, flags.c_contiguous, array.strides, flags.writeable)

    def allocator(self, buffer: Buffer, place: int, pinned: bool = False) -> Callable[[], Array]:
        def aligned() -> Array:
            padded = np.empty(buffer.nbytes + HOST_ALIGNMENT, np.uint8)
            start = -padded.ctypes.data % HOST_ALIGNMENT
            return np.ndarray(buffer.shape, buffer.dtype, padded, start)

        return aligned


class CuPy(_Adapter):
    keeps_graph_memory = False  # memory that is freed during a capture does not stay the graph's
    address = attrgetter("data.ptr")
    _traits = attrgetter("shape", "dtype", "strides", "data.device_id")

    def facts(self, array: Array) -> Facts:
        return Facts(array.dtype, array.data.device_id, array.flags.c_contiguous, array.strides)

    def allocator(self, buffer: Buffer, place: int, pinned: bool = False) -> Callable[[], Array]:
        def on_host() -> Array:
            memory = self.module.cuda.alloc_pinned_memory(max(buffer.nbytes, 1))
            return np.ndarray(buffer.shape, buffer.dtype, memory)

        return on_host if pinned else partial(self.module.ndarray, buffer.shape, buffer.dtype)

    def current_gpu(self) -> int:
        return self.module.cuda.runtime.getDevice()

    def stream_finder(self, place: int) -> Callable[[], int]:
        """A function that gives the handle of the caller's current stream."""
        cuda = self.module.cuda
        current_stream, current_gpu = cuda.get_current_stream, cuda.runtime.getDevice

        def find() -> int:
            if current_gpu() != place:
                raise ArgumentError(
                    f"the arrays are on GPU {place}, but CuPy's current device is {current_gpu()}"
                )
            return current_stream(place).ptr

        return find


class PyTorch(_Adapter):
    keeps_graph_memory = True
    _traits = attrgetter("shape", "dtype", "device")

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        tensor = module.Tensor
        self.address, self._is_conjugated = tensor.data_ptr, tensor.is_conj
        self._is_contiguous = tensor.is_contiguous

    def identify(self, arrays: Sequence[Array]) -> Identity:
        return [*map(self.address, arrays)], (
            *map(self._traits, arrays),
            *map(self._is_contiguous, arrays),
            *map(self._is_conjugated, arrays),
        )

    def facts(self, array: Array) -> Facts:
        name, device = str(array.dtype).removeprefix("torch."), array.device
        if device.type not in ("cpu", "cuda"):
            raise ArgumentError(f"is on the device {device}, not on the CPU or a CUDA GPU")
        if array.layout != self.module.strided or array.is_conj():
            raise ArgumentError("is a sparse or lazily conjugated tensor, not a plain one")
        if name not in TRAITS:
            raise ArgumentError(f"has dtype {name}, which no operation takes")
        place = device.index if array.is_cuda else HOST
        return Facts(np.dtype(name), place, array.is_contiguous(), array.stride())

    def allocator(self, buffer: Buffer, place: int, pinned: bool = False) -> Callable[[], Array]:
        torch, dtype = self.module, getattr(self.module, buffer.dtype.name)
        device = torch.device("cpu") if pinned or place == HOST else torch.device("cuda", place)
        return partial(torch.empty, buffer.shape, dtype=dtype, device=device, pin_memory=pinned)

    def for_reference(self, array: Array) -> Array:
        return array_module(self.facts(array).place).from_dlpack(array.detach())

    def current_gpu(self) -> int:
        return self.module.cuda.current_device()

    def stream_finder(self, place: int) -> Callable[[], int]:
        # `torch.cuda.current_stream` takes longer than a launch, so it is asked once a stream.
        torch, current_stream = self.module, self.module.accelerator.current_stream
        handle = cache(lambda stream_id: torch.cuda.current_stream(place).cuda_stream)
        return lambda: handle(current_stream(place).stream_id)


GpuLibrary = CuPy | PyTorch
Library = NumPy | GpuLibrary
KINDS: dict[str, tuple[str, type[Library]]] = {
    "numpy": ("ndarray", NumPy),
    "cupy": ("ndarray", CuPy),
    "torch": ("Tensor", PyTorch),
}
BY_TYPE: dict[type, Library] = {}


def library_of(array: object) -> Library:
    if type(array) in BY_TYPE:
        return BY_TYPE[type(array)]
    for name, (array_type, adapter) in KINDS.items():
        if (module := sys.modules.get(name)) and isinstance(array, getattr(module, array_type)):
            return BY_TYPE.setdefault(type(array), adapter(module))
    raise ArgumentError(f"must be an array of CuPy, PyTorch or NumPy, not {type(array).__name__}")


def address_of(array: Array) -> int:
    return library_of(array).address(array)


def identify_mixed(arrays: Sequence[Array]) -> Identity:
    keys = tuple(library_of(array).identify([array])[1] for array in arrays)
    return [*map(address_of, arrays)], keys


def array_module(place: int) -> ModuleType:
    return np if place == HOST else __import__("cupy")


def describe_array(name: str, array: Array) -> Buffer:
    try:
        library = library_of(array)
        facts = library.facts(array)
    except ArgumentError as error:
        raise ArgumentError(f"{name} {error}") from None
    shape = tuple(array.shape)
    if not facts.contiguous:
        raise ArgumentError(
            f"{name} must be contiguous in row-major order, but has shape {shape} and strides "
            f"{facts.strides}; pass a contiguous copy"
        )
    skew = math.gcd(library.address(array), ALIGNMENT) % ALIGNMENT
    return Buffer(name, shape, facts.dtype, skew=skew)
