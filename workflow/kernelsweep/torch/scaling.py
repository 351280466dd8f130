"""Bring float32 tensors of any magnitude into float16 and back, without waiting for the GPU.

Each slice along an axis that a product does not sum over, such as a sample or a filter, gets an
exponent of its own, so no slice touches another. Tensors are contiguous, with the channels last.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kernelsweep.torch.functions import run
from kernelsweep.torch.layers import activation_of

TOP = 14  # the exponent that `scale_to_half` gives the largest element of a slice


class Scaled(NamedTuple):
    halves: Tensor
    exponents: Tensor | None  # one for each slice, if the scaling is dynamic


def scaled(tensor: Tensor, per: str, is_dynamic: bool, shifts: Tensor | None = None) -> Scaled:
    """`per` is "sample" for the first axis, or "channel" for the last."""
    if not is_dynamic:
        return Scaled(tensor.half(), None)
    halves, exponents = run("scale_to_half", x=_as_samples(tensor), shifts=shifts, per=per)
    return Scaled(halves.view(tensor.shape), exponents)


def scaled_over_samples(g: Tensor, x: Tensor, of_x: Tensor | None) -> tuple[Scaled, Scaled]:
    """For a product that sums over the samples. Their exponents `of_x` move from x to g, so that a
    sample counts by its share of the sum alone."""
    if of_x is None:
        return scaled(g, "channel", False), scaled(x, "channel", False)
    return scaled(g, "channel", True, of_x), scaled(x, "channel", True, -of_x)


def headroom(terms: int, like: Scaled) -> int:
    """The bits by which a sum of products must shrink to stay within float16."""
    return 0 if like.exponents is None else terms.bit_length() + TOP + 1


def product_scale(like: Tensor, headroom: int = 0) -> Tensor:
    return like.new_full((1,), 0.5**headroom, dtype=torch.float32)


def unscaled(
    product: Tensor,
    first: Scaled,
    last: Scaled,
    headroom: int = 0,
    bias: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """As float32 [samples, positions, channels], with the exponents of its first and last axis."""
    x = _as_samples(product)
    if first.exponents is None:
        y = x.to(torch.float32, copy=True) if bias is None else x + bias
        return y.relu() if relu else y
    exponents = dict(of_samples=first.exponents, of_channels=last.exponents)
    finish = dict(bias=bias, shift=headroom - 2 * TOP, activation=activation_of(relu))
    return run("unscale", x=x, **exponents, **finish)


def _as_samples(tensor: Tensor) -> Tensor:
    return tensor.view(tensor.shape[0], -1, tensor.shape[-1])
