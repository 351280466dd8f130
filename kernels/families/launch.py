"""Launch arithmetic that many operations share."""

import math
import struct
from typing import Any

import numpy as np

from kernelsweep import Buffer, Device, Plan, ceil_div

CPU_THREADS = [1, 2, 3, 4, 8, 12, 16, 24, 32]


def threads_fit(THREADS: int, device: Device) -> bool:
    """No more OpenMP threads than cores."""
    return device.multiprocessors >= THREADS


def vector_width(widest: int, *buffers: Buffer) -> int:
    """The most elements, up to `widest`, that one access can move in all of these buffers."""
    return min(widest, *(buffer.alignment // buffer.dtype.itemsize for buffer in buffers))


def power_of_two_from(count: int) -> int:
    return 1 << (max(count, 1) - 1).bit_length()


def define_element(plan: Plan, dtype: np.dtype[Any]) -> None:
    """Chooses the type `Element` of element.cuh."""
    plan.define(ELEMENT=dtype.name.upper())


def read_ahead(source: Buffer, grid: tuple[int, ...], kib: int) -> np.void:
    """The `ReadAhead` of read_ahead.cuh, `kib` KiB ahead of the blocks. Zero turns it off."""
    share = 128 * ceil_div(source.nbytes, 128 * math.prod(grid))
    nbytes = source.nbytes // 16 * 16 if kib and source.alignment >= 16 else 0
    return np.void(struct.pack("qii", nbytes, share, 1024 * kib // share))
