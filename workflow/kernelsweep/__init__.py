"""Check, tune and compare kernels.

`load` is for applications, and `tune_kernel` and `run_kernel` are for Kernel Tuner scripts.
The other names are all that an `operation.py` needs.
"""

from typing import TYPE_CHECKING, Any

from kernelsweep.backends.build import cache_folder
from kernelsweep.device import Device
from kernelsweep.errors import Unavailable
from kernelsweep.operation import Array, Arrays, Generator, OneOf, Operation
from kernelsweep.paths import SNAKEFILE
from kernelsweep.plan import Buffer, Plan, TensorMap, ceil_div

if TYPE_CHECKING:
    from kernelsweep.application.kernel import load
    from kernelsweep.scripts.api import run_kernel, tune_kernel

__all__ = [
    "SNAKEFILE",
    "Array",
    "Arrays",
    "Buffer",
    "Device",
    "Generator",
    "OneOf",
    "Operation",
    "Plan",
    "TensorMap",
    "Unavailable",
    "cache_folder",
    "ceil_div",
    "load",
    "run_kernel",
    "tune_kernel",
]


def __getattr__(name: str) -> Any:
    """Every job imports this package, and none needs these."""
    if name == "load":
        from kernelsweep.application.kernel import load

        return load
    if name in ("run_kernel", "tune_kernel"):
        from kernelsweep.scripts import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
