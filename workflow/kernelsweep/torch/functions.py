"""What the modules and their autograd functions share."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.kernel import load
from kernelsweep.torch.operators import operator

HALVES = torch.float16, torch.bfloat16
FLOATS = torch.float32, *HALVES

kernel = cache(load)


def run(name: str, *tensors: Tensor, **arguments: Any) -> Any:
    """An operation on contiguous tensors. Only its operator can be traced, but that is slower."""
    if torch.compiler.is_compiling():
        return getattr(torch.ops.kernelsweep, _operator_name(name))(*tensors, **arguments)
    return kernel(name)(*tensors, **arguments)


@torch.compiler.assume_constant_result
def _operator_name(name: str) -> str:
    return str(operator(name).name().partition("::")[2])


def apply(function: Any, *arguments: Any) -> Tensor:
    """Of a `torch.autograd.Function`."""
    if torch.compiler.is_compiling():
        return function.apply(*arguments)
    try:
        return function.apply(*arguments)
    except RuntimeError as error:
        if "functorch transforms" not in str(error):
            raise
    # PyTorch's own refusal asks for a change to the function, which is no help to a user.
    raise ArgumentError("kernelsweep.torch does not support the transforms of torch.func")


def autocast_type(tensor: Tensor) -> torch.dtype | None:
    device = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


class KernelModule(nn.Module):
    is_swapped = False  # then PyTorch's own module does what the kernels cannot

    def lack(self) -> str | None:
        """An option that the kernels do not support, if the module has one."""
        return None

    def _defers(self, lack: str | None) -> bool:
        """Whether to leave a call to PyTorch. A module that the user made refuses it instead."""
        if lack and not self.is_swapped:
            raise ArgumentError(f"kernelsweep.torch.{type(self).__name__} does not support {lack}")
        return bool(lack)

    def _lack_in(self, *tensors: Tensor) -> str | None:
        for tensor in tensors:
            if tensor.dtype not in FLOATS:
                return f"{tensor.dtype}; it takes float32, float16 or bfloat16"
            if tensor.is_nested or tensor.is_sparse or not (tensor.is_cuda or tensor.is_cpu):
                return "tensors that are nested, sparse, or on another device than a GPU or the CPU"
            if not tensor.numel():
                return "empty tensors"
        return self.lack()
