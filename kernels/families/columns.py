"""The launch of over_columns.cuh."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernelsweep import Buffer, Device, Plan, ceil_div

from . import launch

THREADS, BLOCKS_OF_AN_SM = 256, 4
LINE_BYTES = 128  # of a row, that a block reads


def access(columns: int, *matrices: Buffer) -> int:
    """The most elements that one access can move at the start of any row."""
    widest = min(16 // each.dtype.itemsize for each in matrices)
    return math.gcd(columns, launch.vector_width(widest, *matrices))


def reduce(
    plan: Plan, kernel: str, *arguments: Any, x: Buffer, width: int, dtype: DTypeLike, **values: Any
) -> None:
    """Over all but the last axis of x, in accesses of `width`, with sums of `dtype`. The kernel's
    last arguments are the rows and the columns, and then its partials and arrivals."""
    device: Device = values["device"]
    columns = x.shape[-1]
    rows, across = x.size // columns, min(LINE_BYTES // (width * x.dtype.itemsize), 32)
    strips = ceil_div(columns, across * width)
    batches = ceil_div(rows, THREADS // across * values["LOADS"])
    most = max(BLOCKS_OF_AN_SM * device.multiprocessors // strips, 1)
    shares = ceil_div(batches, ceil_div(batches, most))
    partials = plan.scratch((strips, shares, across * width), dtype)
    plan.define(COLUMN_THREADS=THREADS, ACROSS=across, ACCESS=width)
    own = rows, columns, partials, plan.state(strips, np.uint32)
    plan.launch(kernel, *arguments, *own, grid=(strips, shares), block=THREADS)
