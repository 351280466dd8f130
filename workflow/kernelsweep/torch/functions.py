"""What the autograd functions share."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from kernelsweep.application import ArgumentError
from kernelsweep.application.kernel import load

FLOATS = (torch.float32, torch.float16)

kernel = cache(load)


def apply(function: type[torch.autograd.Function], *arguments: Any) -> Tensor:
    """`torch.compile` cannot trace a launch, so its graph breaks here."""
    if torch.compiler.is_compiling():
        return torch.compiler.disable(function.apply)(*arguments)
    return function.apply(*arguments)


def unsupported(module: object, what: str) -> ArgumentError:
    return ArgumentError(f"kernelsweep.torch.{type(module).__name__} does not support {what}")


def require_dtypes(module: object, allowed: tuple[torch.dtype, ...], *tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype not in allowed:
            takes = " or ".join(map(str, allowed))
            raise unsupported(module, f"{tensor.dtype}; it takes {takes}")


def require_first_order() -> None:
    """For a backward pass, in which autograd records only with `create_graph=True`."""
    if torch.is_grad_enabled():
        raise ArgumentError("kernelsweep.torch does not support create_graph=True")


def require_operands(layer: Any, input: Tensor) -> None:
    require_dtypes(layer, FLOATS, input, layer.weight)
    if not (input.numel() and layer.weight.numel()):
        raise unsupported(layer, "empty tensors")
    if input.device != layer.weight.device:
        raise ArgumentError(f"the input is on {input.device}, the weight on {layer.weight.device}")
