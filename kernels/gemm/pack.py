"""The launch of pack.cuh, which makes an operand fit for 16-byte loads."""

import math
from dataclasses import dataclass

from kernelsweep import Buffer, Device, Plan, ceil_div

from .tensor import UNIT_BYTES, round_up

PACK_THREADS = 256


@dataclass(frozen=True)
class Packer:
    plan: Plan
    device: Device
    aligns: bool = True  # whether the main loop needs rows that start on 16 bytes

    def __call__(self, tensor: Buffer, mask: Buffer | None = None) -> Buffer:
        """The tensor as the main loop needs it, with zeros where `mask` is not positive. That takes
        a copy only if there is something to change."""
        (*outer, columns), unit = tensor.shape, UNIT_BYTES // tensor.dtype.itemsize
        is_aligned = columns % unit == 0 and tensor.alignment >= UNIT_BYTES
        if mask is None and (is_aligned or not self.aligns):
            return tensor
        copy = self.plan.scratch((*outer, round_up(columns, unit)), tensor.dtype)
        self.plan.launch(
            "pack",
            *(copy, tensor, mask, math.prod(outer), columns),
            grid=ceil_div(copy.size // unit, PACK_THREADS),
            block=PACK_THREADS,
            overlap=bool(self.plan.launches) and self.device.capability >= 90,
        )
        return copy
