"""Calls into NVIDIA's C libraries."""

import ctypes
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from kernelsweep import Array, Unavailable


@cache
def load(library: str) -> ctypes.CDLL:
    """`ctypes.cdll` gives the same object for as long as the process lives."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return getattr(ctypes.cdll, str(load_nvidia_dynamic_lib(library).abs_path))
    except DynamicLibNotFoundError as error:
        raise Unavailable(
            f"lib{library} is not installed; install kernelsweep with the extra cuda12 or cuda13"
        ) from error


def once_a_process(library: str, key: Hashable, make: Callable[[], Any]) -> Any:
    """What `make` returned first, kept on the library because each job imports this module anew.
    Otherwise each would leak a handle, and a workspace could be freed during a graph's capture."""
    kept = vars(load(library)).setdefault("kept", {})
    if key not in kept:
        kept[key] = make()
    return kept[key]


def call(library: str, function: str, *arguments: object, describe: str) -> None:
    """`describe` names the library's function that turns a status into text."""
    if status := getattr(load(library), function)(*arguments):
        to_text = getattr(load(library), describe)
        to_text.restype = ctypes.c_char_p
        raise RuntimeError(f"{function}: {to_text(status).decode()}")


def address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.data.ptr)


def current_stream() -> ctypes.c_void_p:
    import cupy

    return ctypes.c_void_p(cupy.cuda.get_current_stream().ptr)
