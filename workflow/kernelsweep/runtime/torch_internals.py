"""The private functions of PyTorch that a warm call uses, as the code from `torch.compile` does.

With their public counterparts, a call takes a quarter longer on the host.
tests/runtime/test_torch_internals.py fails once PyTorch's own compiler no longer relies on them.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any


def allocator(torch: ModuleType, like: Any, gpu: int) -> Callable[[], Any]:
    """Of tensors with the shape, strides and type of another."""
    empty_here, current_gpu = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
    shape, strides, dtype = tuple(like.shape), like.stride(), like.dtype

    def empty() -> Any:
        if current_gpu() == gpu:
            return empty_here(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=gpu)

    return empty


def stream_finder(torch: ModuleType, gpu: int) -> Callable[[], int]:
    return partial(torch._C._cuda_getCurrentRawStream, gpu)
