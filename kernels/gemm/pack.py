"""The launch of pack.cuh, which makes an operand fit for 16-byte loads."""

import math

from kernelsweep import Buffer, Device, Plan, ceil_div

from .tensor import UNIT_BYTES, round_up

PACK_THREADS = 256


def packed(plan: Plan, tensor: Buffer, device: Device, mask: Buffer | None = None) -> Buffer:
    """The tensor with rows that start on 16 bytes, and zeros where `mask` is not positive.
    That takes a copy only if there is something to change."""
    (*outer, columns), unit = tensor.shape, UNIT_BYTES // tensor.dtype.itemsize
    if mask is None and columns % unit == 0 and tensor.alignment >= UNIT_BYTES:
        return tensor
    copy = plan.scratch((*outer, round_up(columns, unit)), tensor.dtype)
    plan.launch(
        "pack",
        *(copy, tensor, mask, math.prod(outer), columns),
        grid=ceil_div(copy.size // unit, PACK_THREADS),
        block=PACK_THREADS,
        overlap=bool(plan.launches) and device.capability >= 90,
    )
    return copy
