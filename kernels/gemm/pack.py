"""The launch of pack.cuh, which makes an operand fit for 16-byte loads."""

import math

import numpy as np

from kernelsweep import Buffer, Plan, ceil_div

from .tensor import round_up

PACK = 8  # halves in a 16-byte load
PACK_THREADS = 256


def packed(plan: Plan, tensor: Buffer, mask: Buffer | None = None) -> Buffer:
    """The tensor with rows that start on 16 bytes, and zeros where `mask` is not positive.
    That takes a copy only if there is something to change."""
    *outer, columns = tensor.shape
    if mask is None and columns % PACK == 0 and tensor.alignment >= 16:
        return tensor
    copy = plan.scratch((*outer, round_up(columns, PACK)), np.float16)
    blocks = ceil_div(copy.size // PACK, PACK_THREADS)
    rows = math.prod(outer)
    plan.launch("pack", copy, tensor, mask, rows, columns, grid=blocks, block=PACK_THREADS)
    return copy
