"""Elementwise formulas that CuPy runs as one kernel, without temporary arrays."""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any


@cache
def fused(xp: ModuleType, formula: Callable[..., Any]) -> Callable[..., Any]:
    """`formula(xp, *arrays)` as a function of the arrays. NumPy runs it as it is."""

    def elementwise(*arrays: Any) -> Any:
        return formula(xp, *arrays)

    return (
        xp.fuse(kernel_name=formula.__name__)(elementwise) if hasattr(xp, "fuse") else elementwise
    )
