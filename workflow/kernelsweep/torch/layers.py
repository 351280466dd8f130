"""What the linear and the convolution layer share."""

from typing import Any

import torch
from torch import Tensor

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import HALVES, Arguments, KernelModule, autocast_type, rows, run_as

Operands = tuple[Tensor, Tensor, Tensor | None]  # the input, the weight and the bias


class Layer(KernelModule):
    weight: Tensor
    bias: Any
    relu, dynamic_scaling = False, True

    def _configure(self, relu: bool, dynamic_scaling: bool) -> None:
        self.relu, self.dynamic_scaling = relu, dynamic_scaling
        if self.weight.numel() and not self.weight.is_meta:
            self._defers(self._lack_in(self.weight))

    def _operands(self, input: Tensor) -> Operands | None:
        """Cast as autocast asks. None if the call is PyTorch's."""
        weight, bias = self.weight, self.bias
        if self._defers(self._lack_in(input, weight)):
            return None
        if dtype := autocast_type(input):
            input, weight = input.to(dtype), weight.to(dtype)
        if self.is_swapped and not (input.is_cuda and are_halves(input, weight)):
            return None
        if input.device != weight.device:
            raise ArgumentError(f"the input is on {input.device}, the weight on {weight.device}")
        if bias is not None and bias.dtype != weight.dtype and are_halves(input, weight):
            bias = bias.to(weight.dtype)
        return input, weight, bias

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, relu={self.relu}, dynamic_scaling={self.dynamic_scaling}"


def are_halves(input: Tensor, weight: Tensor) -> bool:
    """Such operands go to the kernels as they are."""
    return input.dtype == weight.dtype and input.dtype in HALVES


def activation_of(relu: bool) -> str:
    return "relu" if relu else "identity"


def before_relu(gradient: Tensor, output: Tensor | None) -> Tensor:
    """Here and not in the kernels: what is masked must not set a unit, nor reach the bias."""
    return gradient if output is None else torch.ops.aten.threshold_backward(gradient, output, 0)


def bias_gradient(g: Tensor, axis: int = -1) -> Tensor:
    return run_as("column_sums", _of_rows, axis, g)


def _of_rows(axis: int, g: Tensor) -> Arguments:
    return dict(x=rows(g.movedim(axis, -1))), {}


def widened(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if each is None else each.float().contiguous() for each in tensors]
