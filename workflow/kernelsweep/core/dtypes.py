"""What the package knows about each type of element."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from kernelsweep.core.errors import unknown_name

# `Type` in inspect.cu; the low bits are the bytes.
UNSIGNED, SIGNED, REAL, BFLOAT, E4M3, E5M2 = 0x00, 0x10, 0x20, 0x60, 0xA0, 0xE0

LARGEST_PINNED = 2**20  # CuPy pins a copy of what it uploads, which takes longer than the upload

finfo = ml_dtypes.finfo  # NumPy's knows only its own types


class Traits(NamedTuple):
    inspected_as: int | None = None  # a complex number is inspected as its parts
    opencl: str | None = None  # the name of a kernel's parameter of this type
    texture: str | None = None  # a CUarray_format
    tensor_map: str | None = None  # a CUtensorMapDataType; with none, the bits are moved
    reference: str | None = None  # the type in which references compute; none if it is exact
    tolerance: float = 0.0  # unless one is declared
    largest: float = np.inf  # finite value, of a floating type
    parts: int = 1
    bits: str | None = None  # for a type that NumPy lacks: the one as which libraries can move it

    @property
    def is_floating(self) -> bool:
        return self.reference is not None

    def can_hold(self, other: "Traits") -> bool:
        """Whether the other's values are numbers of a kind that this type has, range aside."""
        is_number = other.is_floating or other.inspected_as is not None
        return is_number and other.is_floating <= self.is_floating and other.parts <= self.parts


LARGEST_B16, LARGEST_32, LARGEST_64 = (float(finfo(t).max) for t in ("bfloat16", "f4", "f8"))

TRAITS = {
    "bool": Traits(UNSIGNED | 1),
    "uint8": Traits(UNSIGNED | 1, "uchar", "UNSIGNED_INT8"),
    "uint16": Traits(UNSIGNED | 2, "ushort", "UNSIGNED_INT16"),
    "uint32": Traits(UNSIGNED | 4, "uint", "UNSIGNED_INT32"),
    "uint64": Traits(UNSIGNED | 8, "ulong"),
    "int8": Traits(SIGNED | 1, "char", "SIGNED_INT8"),
    "int16": Traits(SIGNED | 2, "short", "SIGNED_INT16"),
    "int32": Traits(SIGNED | 4, "int", "SIGNED_INT32"),
    "int64": Traits(SIGNED | 8, "long"),
    "float16": Traits(REAL | 2, None, "HALF", "FLOAT16", "float64", 2e-3, 65504.0),
    "bfloat16": Traits(
        BFLOAT | 2, None, None, "BFLOAT16", "float64", 1.6e-2, LARGEST_B16, bits="int16"
    ),
    "float8_e4m3fn": Traits(
        E4M3 | 1, reference="float64", tolerance=0.125, largest=448.0, bits="uint8"
    ),
    "float8_e5m2": Traits(
        E5M2 | 1, reference="float64", tolerance=0.25, largest=57344.0, bits="uint8"
    ),
    "float32": Traits(REAL | 4, "float", "FLOAT", "FLOAT32", "float64", 1e-5, LARGEST_32),
    "float64": Traits(REAL | 8, "double", None, "FLOAT64", "float64", 1e-12, LARGEST_64),
    "float128": Traits(reference="float64", tolerance=1e-12),
    "complex64": Traits(reference="complex128", tolerance=1e-5, largest=LARGEST_32, parts=2),
    "complex128": Traits(reference="complex128", tolerance=1e-12, largest=LARGEST_64, parts=2),
    "complex256": Traits(reference="complex128", tolerance=1e-12, parts=2),
}


def traits(dtype: DTypeLike) -> Traits:
    """A type that is not listed, such as a struct, is only bytes."""
    return _traits(np.dtype(dtype))


@cache
def _traits(dtype: np.dtype[Any]) -> Traits:
    return TRAITS.get(dtype.name, Traits())  # NumPy takes microseconds to spell a name


def supported(declared: Any) -> np.dtype[Any]:
    """From a name, or a type of NumPy's, ml_dtypes' or PyTorch's."""
    name = str(declared).removeprefix("torch.")
    with suppress(TypeError):
        name = np.dtype(declared).name
    if name not in TRAITS:
        raise ValueError(unknown_name("dtype", name, TRAITS))
    return np.dtype(name)


def dtype_text(dtype: np.dtype[Any]) -> str:
    """What `numpy.dtype` makes it of again."""
    return dtype.name if traits(dtype).bits else dtype.str


def as_bits(array: Any) -> Any:
    return array.view(bits) if (bits := traits(array.dtype).bits) else array


def copied(xp: ModuleType, array: Any, always: bool = True) -> Any:
    """As an array of that library. CuPy can hold float8, but has no kernels for it."""
    bits = as_bits(array)
    if xp is not np and isinstance(array, np.ndarray) and array.nbytes > LARGEST_PINNED:
        (moved := xp.empty(bits.shape, bits.dtype)).set(np.ascontiguousarray(bits))
    else:
        moved = (xp.array if always else xp.asarray)(bits)
    return moved.view(array.dtype) if traits(array.dtype).bits else moved


def by_value(function: Callable[[Any], Any], array: Any) -> Any:
    """An elementwise function of a NumPy array. A narrow type is slow to compute with, but has so
    few values that a table of them is quicker."""
    count = 256**array.itemsize
    if array.size <= count:
        return function(array)
    bits = f"u{array.itemsize}"
    with np.errstate(all="ignore"):
        return function(np.arange(count, dtype=bits).view(array.dtype))[array.view(bits)]


def widened(xp: ModuleType, array: Any, wide: DTypeLike) -> Any:
    """A copy in a wider type."""
    if array.dtype.itemsize > 1 or not traits(array.dtype).bits:
        return copied(xp, array, always=False).astype(wide)
    values = np.arange(256, dtype=np.uint8).view(array.dtype).astype(wide)
    return xp.asarray(values)[xp.asarray(as_bits(array))]
