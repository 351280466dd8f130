"""The host's side of tensor.cuh: its constants, and the structures that kernels take by value."""

import math

import numpy as np

from kernelsweep import Buffer, ceil_div

ROW_BYTES = 128  # the depth of a step
UNIT_BYTES = 16


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def stage_bytes(BM: int, BN: int) -> int:
    """The shared memory that holds one step of both operands."""
    return (BM + round_up(BN, 64)) * ROW_BYTES


def struct(*fields: int) -> np.generic:
    """A structure of 32-bit integers, to pass by value."""
    return np.void(np.array(fields, np.int64).astype(np.uint32).tobytes())


def divisor(value: int) -> list[int]:
    """The fields of a `Divisor`."""
    shift = (value - 1).bit_length()
    return [value, 2**32 * (2**shift - value) // value + 1, shift]


def extents(tensor: Buffer) -> np.generic:
    """The tensor's `Extents`."""
    rows, *height, planes, columns = tensor.shape
    return struct(rows, *(height or [1]), planes, columns)


def one_plane(tensor: Buffer) -> Buffer:
    return tensor.reshape(math.prod(tensor.shape[:-1]), 1, tensor.shape[-1])
