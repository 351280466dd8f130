"""The optional libraries that a declaration's functions may use."""

from typing import Any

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
    return tensor.contiguous().numpy(force=True)


def as_tensor(array: Any) -> Any:
    """Of NumPy or CuPy, in the same memory unless that is read-only."""
    is_writable = getattr(array.flags, "writeable", True)
    return import_torch(on_gpu=False).from_dlpack(array if is_writable else array.copy())
