"""What the modules and their autograd functions share."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.kernel import load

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


class KernelModule(nn.Module):
    dtypes: tuple[torch.dtype, ...]  # that the kernels take

    def _unsupported(self, what: str) -> ArgumentError:
        return ArgumentError(f"kernelsweep.torch.{type(self).__name__} does not support {what}")

    def _require_dtypes(self, *tensors: Tensor) -> None:
        for tensor in tensors:
            if tensor.dtype not in self.dtypes:
                takes = " or ".join(map(str, self.dtypes))
                raise self._unsupported(f"{tensor.dtype}; it takes {takes}")


def require_first_order() -> None:
    """For a backward pass, in which autograd records only with `create_graph=True`."""
    if torch.is_grad_enabled():
        raise ArgumentError("kernelsweep.torch does not support create_graph=True")
