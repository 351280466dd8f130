"""Bring tensors of any magnitude into float16, without waiting for the GPU.

A tensor is stored as float16 multiples of its *step*, a power of two in a tensor of one element.
"""

import math

import torch
from torch import Tensor

LEADING_UNIT = 2.0**14  # the largest element is one to two times as many steps
SMALLEST_MAGNITUDE = 2.0**-60  # below it, the product of two steps would vanish
EXPONENT_BITS = 0x7F800000


def largest_in(tensor: Tensor) -> Tensor:
    return torch.linalg.vector_norm(tensor, math.inf).float().reshape(1)


def step_for(scaling: bool, tensor: Tensor, at_least: Tensor | None = None) -> Tensor:
    """Infinite if an element is not finite, which then turns the whole product into NaN."""
    if not scaling:
        return tensor.new_ones(1, dtype=torch.float32)
    largest = largest_in(tensor) if at_least is None else largest_in(tensor).maximum(at_least)
    power = (largest.view(torch.int32) & EXPONENT_BITS).view(torch.float32)
    return power.clamp_(min=SMALLEST_MAGNITUDE).div_(LEADING_UNIT)


def to_half(scaling: bool, tensor: Tensor) -> tuple[Tensor, Tensor]:
    """A contiguous float16 copy, and its step."""
    step = step_for(scaling, tensor)
    return torch.div(tensor, step, out=tensor.new_empty(tensor.shape, dtype=torch.float16)), step
