"""Bring tensors of any magnitude into float16, without waiting for the GPU.

Each slice along an axis that a product does not sum over, such as a sample or a filter, gets a
*unit* of its own: the power of two below its largest finite element. So no slice touches another.
"""

from typing import NamedTuple

import torch
from torch import Tensor

STEPS = 2.0**14  # in a unit; the largest element becomes one to two times this
TINY = 2.0**-126
EXPONENT_BITS = 0x7F800000


class Scaled(NamedTuple):
    halves: Tensor  # contiguous
    units: Tensor  # one for each slice; the tensor is halves * units / STEPS


def scaled(tensor: Tensor, axis: int, is_dynamic: bool) -> Scaled:
    halves = tensor.new_empty(tensor.shape, dtype=torch.float16)
    if not is_dynamic:
        return Scaled(halves.copy_(tensor), tensor.new_full((1,), STEPS, dtype=torch.float32))
    units = _units(tensor, axis)
    return Scaled(torch.div(tensor, units / STEPS, out=halves), units.flatten())


def scaled_over_samples(g: Tensor, x: Tensor, is_dynamic: bool) -> tuple[Scaled, Scaled]:
    """For a product that sums over the first axis and keeps the last. A sample's magnitude moves
    from x to g, so that it counts by its share of the sum alone."""
    if not is_dynamic:
        return scaled(g, -1, False), scaled(x, -1, False)
    of_x = _units(x, 0)
    largest = (_units(g, 0).double() * of_x).max()
    halves, units = scaled(g * (of_x / largest).float().clamp_(min=TINY), -1, True)
    return Scaled(halves, (units * largest.view(1)).float()), scaled(x / of_x, -1, True)


def _units(tensor: Tensor, axis: int) -> Tensor:
    others = [each for each in range(tensor.dim()) if each != axis % tensor.dim()]
    largest = tensor.abs().nan_to_num_(nan=0, posinf=0).amax(others, keepdim=True).float()
    return (largest.view(torch.int32) & EXPONENT_BITS).view(torch.float32).clamp_(min=TINY)


def product_scale(scaling: bool, like: Scaled) -> Tensor:
    """For a float32 result, which `in_units` completes."""
    return like.halves.new_full((1,), STEPS**-2 if scaling else 1, dtype=torch.float32)


def in_units(scaling: bool, product: Tensor, first: Scaled, last: Scaled) -> Tensor:
    """In place, with the units of its first axis and of its last."""
    if scaling:
        along_first = first.units.view(-1, *[1] * (product.dim() - 1))
        product.mul_(along_first).mul_(last.units)
    return product
