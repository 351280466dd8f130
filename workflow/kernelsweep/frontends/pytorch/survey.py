"""What running a problem once has shown of it. The other processes know it only by this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from kernelsweep.frontends.pytorch.forms import DEVICE, mapped

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Slot:
    """The place of a tensor among the arguments."""

    name: str
    order: tuple[int, ...]  # of its axes in memory, which is how its operand has them
    shape: tuple[int, ...]
    dtype: torch.dtype
    is_buffer: bool  # it is passed without values, for the output

    def view(self, operand: torch.Tensor) -> torch.Tensor:
        if self.order == tuple(range(len(self.order))):
            return operand
        return operand.permute(np.argsort(self.order).tolist())


@dataclass(frozen=True)
class Survey:
    arguments: list[Any]  # with a `Slot` for each tensor
    changed: set[str]  # inputs that the problem itself overwrites
    domains: dict[str, str]
    outputs: dict[str, tuple[tuple[int, ...], np.dtype[Any]]]
    tolerances: dict[str, float]
    noise: dict[str, float]  # the size of each output that is nothing but rounding
    draws: bytes | None  # the generators' state after a call, if it draws
    draws_matter: bool
    is_constant: bool  # whatever the inputs
    has_check: bool
    flops: float | None
    bytes: float
    unit: str
    words: str  # on the tolerance, for the reader


def filled(arguments: list[Any], tensors: Mapping[str, torch.Tensor], wide: bool = False) -> Any:
    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, Slot):
            return leaf
        if not leaf.is_buffer:
            return leaf.view(tensors[leaf.name])
        dtype = torch.float64 if wide and leaf.dtype.is_floating_point else leaf.dtype
        return torch.empty(leaf.shape, dtype=dtype, device=DEVICE)

    return mapped(fill, arguments)
