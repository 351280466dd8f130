"""What a call needs from NumPy, CuPy and PyTorch. Each is used only once its arrays turn up."""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from kernelsweep.core.dtypes import TRAITS
from kernelsweep.core.libraries import as_array, as_tensor
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import ALIGNMENT, Buffer
from kernelsweep.runtime import ArgumentError, torch_internals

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

    def to_host(self, array: Array) -> Array:
        """As an array of NumPy, once the current stream has written it."""
        return array

    def assign(self, array: Array, values: Array) -> None:
        """`values` are of NumPy or CuPy."""
        array[...] = values

    def note_write(self, array: Array) -> None:
        """A kernel writes to it."""


class NumPy(_Adapter):
    address = attrgetter("ctypes.data")
    _traits = attrgetter("__class__", "shape", "dtype", "flags.c_contiguous", "flags.writeable")

    def facts(self, array: Array) -> Facts:
        flags = array.flags
        if hasattr(type(array), "mask"):
            raise ArgumentError("is a masked array, and no kernel knows masks; pass its filled()")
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

    def to_host(self, array: Array) -> Array:
        return array.get()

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

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module)
        self.address, self._has_gradients = module.Tensor.data_ptr, module.is_grad_enabled
        self._has_mode, self._is_jit = module.overrides.has_torch_function, module.jit.is_tracing

    def identify(self, arrays: Sequence[Array]) -> Identity:
        """Tensors that `facts` would refuse are never familiar."""
        if (self._has_mode(arrays) or self._is_jit()) and self._is_traced(arrays):
            raise LookupError
        addresses = []
        key: list[Any] = []
        for each in arrays:
            if each.is_neg() or ((dtype := each.dtype).is_complex and each.is_conj()):
                raise LookupError
            if each.requires_grad and self._has_gradients():
                raise LookupError
            if not each.is_contiguous():
                key.append(each.stride())
            addresses.append(each.data_ptr())
            key += type(each), each.shape, dtype, each.device
        return addresses, tuple(key)

    def _is_traced(self, arrays: Sequence[Array]) -> bool:
        """A tracer would record that an output is allocated, and not the launch that fills it."""
        if self._has_mode(arrays):
            from torch.fx.experimental.proxy_tensor import get_proxy_mode

            if get_proxy_mode():
                return True
        return self._is_jit()

    def facts(self, array: Array) -> Facts:
        name, device = str(array.dtype).removeprefix("torch."), array.device
        if device.type not in ("cpu", "cuda"):
            raise ArgumentError(f"is on the device {device}, not on the CPU or a CUDA GPU")
        if self._is_traced([array]):
            raise ArgumentError("is being traced, and a trace cannot record a launch")
        is_plain = type(array).__torch_dispatch__ is self.module.Tensor.__torch_dispatch__
        if not is_plain or array.layout != self.module.strided or array.is_nested:
            raise ArgumentError("is a sparse, nested, fake or wrapped tensor, not a plain one")
        if array.is_conj() or array.is_neg():
            raise ArgumentError("is lazily conjugated or negated; use resolve_conj or resolve_neg")
        if array.requires_grad and self._has_gradients():
            raise ArgumentError(
                "requires a gradient, which this call would lose; "
                "use kernelsweep.torch, torch.no_grad or detach"
            )
        if array.numel() and not self._has_memory(array):
            raise ArgumentError("has no memory of its own, as inside the transforms of torch.func")
        if name not in TRAITS:
            raise ArgumentError(f"has dtype {name}, which no operation takes")
        place = device.index if array.is_cuda else HOST
        return Facts(np.dtype(name), place, array.is_contiguous(), array.stride())

    def allocator(self, buffer: Buffer, place: int, pinned: bool = False) -> Callable[[], Array]:
        torch, dtype = self.module, getattr(self.module, buffer.dtype.name)
        if pinned or place == HOST:
            return partial(torch.empty, buffer.shape, dtype=dtype, device="cpu", pin_memory=pinned)
        return torch_internals.allocator(
            torch, torch.empty(buffer.shape, dtype=dtype, device="meta"), place
        )

    def for_reference(self, array: Array) -> Array:
        return as_array(array_module(self.facts(array).place), array)

    def to_host(self, array: Array) -> Array:
        return as_array(np, array.detach().cpu())

    def assign(self, array: Array, values: Array) -> None:
        array.detach().copy_(as_tensor(values))

    def note_write(self, array: Array) -> None:
        """So that autograd refuses a backward pass that needs its old values."""
        self.module.autograd.graph.increment_version(array)

    def _has_memory(self, array: Array) -> bool:
        with suppress(RuntimeError):
            return bool(array.data_ptr())
        return False

    def current_gpu(self) -> int:
        return self.module.cuda.current_device()

    def stream_finder(self, place: int) -> Callable[[], int]:
        return torch_internals.stream_finder(self.module, place)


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


def identify(arrays: Sequence[Array]) -> Identity:
    """Of arrays of any libraries, with their alignments."""
    try:
        addresses, traits = BY_TYPE[type(arrays[0])].identify(arrays)
    except (KeyError, AttributeError, TypeError):
        traits = tuple(library_of(array).identify([array])[1] for array in arrays)
        addresses = [*map(address_of, arrays)]
    if math.gcd(ALIGNMENT, *addresses) < ALIGNMENT:
        traits = traits, *(math.gcd(ALIGNMENT, address) for address in addresses)
    return addresses, traits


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
