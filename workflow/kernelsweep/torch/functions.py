"""What the autograd functions share."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.kernel import load

FLOATS = (torch.float32, torch.float16)

kernel = cache(load)


class Function(torch.autograd.Function):
    @classmethod
    def run(cls, *arguments: Any) -> Tensor:
        if torch.compiler.is_compiling():  # it cannot trace a launch, so its graph breaks here
            return torch.compiler.disable(cls.apply)(*arguments)
        try:
            return cls.apply(*arguments)
        except RuntimeError as error:
            if "functorch transforms" not in str(error):
                raise
        # PyTorch's own refusal asks for a change to this class, which is no help to a user.
        raise ArgumentError("kernelsweep.torch does not support the transforms of torch.func")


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
