"""The optional libraries that a declaration's functions may use."""

from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep.core.dtypes import TRAITS, Traits, as_bits, traits
from kernelsweep.core.errors import Unavailable

TITLES = {"torch": "PyTorch", "triton": "Triton", "numba": "Numba"}


def not_installed(module: str) -> Unavailable:
    in_checkout = ", or in a checkout `uv sync --extra torch`" * (module != "numba")
    return Unavailable(
        f"{TITLES[module]} is not installed; run `pip install {module}`{in_checkout}"
    )


def import_torch(on_gpu: bool) -> Any:
    try:
        import torch
    except ImportError as error:
        raise not_installed("torch") from error
    if on_gpu and not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use this GPU")
    return torch


def as_numpy(tensor: Any) -> Any:
    """On the host, and contiguous."""
    return as_array(np, tensor.detach().cpu().resolve_conj().resolve_neg().contiguous())


def as_array(xp: ModuleType, tensor: Any) -> Any:
    """The same memory, in NumPy or CuPy."""
    name = str(tensor.dtype).removeprefix("torch.")
    if not (bits := TRAITS.get(name, Traits()).bits):
        return tensor.detach().numpy() if xp is np else xp.from_dlpack(tensor.detach())
    return as_array(xp, tensor.view(getattr(import_torch(on_gpu=False), bits))).view(np.dtype(name))


def as_tensor(array: Any) -> Any:
    """Of NumPy or CuPy, in the same memory unless that is read-only."""
    torch, is_writable = import_torch(on_gpu=False), getattr(array.flags, "writeable", True)
    tensor = torch.from_dlpack(as_bits(array if is_writable else array.copy()))
    return tensor.view(getattr(torch, array.dtype.name)) if traits(array.dtype).bits else tensor
