"""What the package knows about each type of element."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

UNSIGNED, SIGNED, REAL = 0x00, 0x10, 0x20  # `Type` in inspect.cu; the low bits are the bytes


class Traits(NamedTuple):
    inspected_as: int | None = None  # a complex number is inspected as its parts
    opencl: str | None = None  # the name of a kernel's parameter of this type
    texture: str | None = None  # a CUarray_format
    tensor_map: str | None = None  # a CUtensorMapDataType; with none, the bits are moved
    reference: str | None = None  # the type in which references compute; none if it is exact
    tolerance: float = 0.0  # unless one is declared
    largest: float = np.inf  # finite value, of a floating type
    parts: int = 1

    @property
    def is_floating(self) -> bool:
        return self.reference is not None

    def can_hold(self, other: "Traits") -> bool:
        """Whether the other's values are numbers of a kind that this type has, range aside."""
        is_number = other.is_floating or other.inspected_as is not None
        return is_number and other.is_floating <= self.is_floating and other.parts <= self.parts


LARGEST_32, LARGEST_64 = float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)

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
    "float32": Traits(REAL | 4, "float", "FLOAT", "FLOAT32", "float64", 1e-5, LARGEST_32),
    "float64": Traits(REAL | 8, "double", None, "FLOAT64", "float64", 1e-12, LARGEST_64),
    "float128": Traits(reference="float64", tolerance=1e-12),
    "complex64": Traits(reference="complex128", tolerance=1e-5, largest=LARGEST_32, parts=2),
    "complex128": Traits(reference="complex128", tolerance=1e-12, largest=LARGEST_64, parts=2),
    "complex256": Traits(reference="complex128", tolerance=1e-12, parts=2),
}


def traits(dtype: DTypeLike) -> Traits:
    """A type that is not listed, such as a struct, is only bytes."""
    return TRAITS.get(np.dtype(dtype).name, Traits())
