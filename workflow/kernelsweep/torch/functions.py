"""What the modules and their autograd functions share."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.core.errors import Unavailable
from kernelsweep.runtime import ArgumentError, torch_internals
from kernelsweep.runtime.call import PreparedCall
from kernelsweep.runtime.kernel import MOST_CALLS, UNFAMILIAR, load
from kernelsweep.runtime.libraries import identify
from kernelsweep.torch.operators import bare_operator

HALVES = torch.float16, torch.bfloat16
FLOATS = torch.float32, *HALVES

# The arguments of an operation, and by name the views in which its first outputs are wanted.
Arguments = tuple[dict[str, Any], Mapping[str, Callable[[Tensor], Tensor]]]

kernel = cache(load)
_ready: dict[Hashable, PreparedCall] = {}


def run(name: str, **arguments: Any) -> Any:
    """An operation on contiguous tensors. Only its operator can be traced, but that is slower."""
    if torch.compiler.is_compiling():
        return getattr(torch.ops.kernelsweep, _operator_name(name))(**arguments)
    return kernel(name)(**arguments)


def run_as(
    name: str, arrange: Callable[..., Arguments], options: Hashable, *tensors: Tensor
) -> Any:
    """`run` on what `arrange(options, *tensors)` gives. If that only views the tensors, in their
    order, later calls of the same kind spare it: views and keywords take longer than a launch."""
    key = None
    if not (is_compiling := torch.compiler.is_compiling()):
        try:
            addresses, traits = identify(tensors)
            call = _ready.get(key := (arrange, options, traits))
        except UNFAMILIAR:
            call = None
        try:
            if call:
                return call.run(tensors, addresses)
        except Unavailable:
            key = None  # `run` finds another kernel
            _ready.clear()
    arguments, views = arrange(options, *tensors)
    result = run(name, **arguments)
    call = kernel(name).warm_call(arguments, addresses) if key else None
    outputs = [result] if isinstance(result, Tensor) else list(result)
    for at, view in enumerate(views.values()):
        # Autograd lets nobody change a view that a function returns.
        own = view(outputs[at])
        outputs[at] = (
            own.clone() if is_compiling else outputs[at].as_strided_(own.shape, own.stride())
        )
    if call:
        if len(_ready) >= MOST_CALLS:
            _ready.clear()
        _ready[key] = call.allocating(dict(zip(views, map(_allocator, outputs), strict=False)))
    return outputs[0] if isinstance(result, Tensor) else outputs


def _allocator(like: Tensor) -> Callable[[], Tensor]:
    if like.is_cuda:
        return torch_internals.allocator(torch, like, like.device.index)
    return partial(torch.empty_strided, like.shape, like.stride(), dtype=like.dtype, device="cpu")


def shaped(*shape: int) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor.view(shape)


def rows(tensor: Tensor) -> Tensor:
    """As a contiguous matrix with the same last axis."""
    return tensor.contiguous().view(-1, tensor.shape[-1])


@torch.compiler.assume_constant_result
def _operator_name(name: str) -> str:
    return str(bare_operator(name).name().partition("::")[2])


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
