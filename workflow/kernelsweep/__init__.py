"""Check, tune and compare kernels.

`load` is for applications, and `tune_kernel` and `run_kernel` are for Kernel Tuner scripts.
The other names are all that an `operation.py` needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelsweep.application.kernel import load as load
    from kernelsweep.backends.build import cache_folder as cache_folder
    from kernelsweep.device import Device as Device
    from kernelsweep.errors import Unavailable as Unavailable
    from kernelsweep.operation import Array as Array
    from kernelsweep.operation import Arrays as Arrays
    from kernelsweep.operation import Generator as Generator
    from kernelsweep.operation import OneOf as OneOf
    from kernelsweep.operation import Operation as Operation
    from kernelsweep.paths import SNAKEFILE as SNAKEFILE
    from kernelsweep.plan import Buffer as Buffer
    from kernelsweep.plan import Plan as Plan
    from kernelsweep.plan import TensorMap as TensorMap
    from kernelsweep.plan import ceil_div as ceil_div
    from kernelsweep.scripts.api import run_kernel as run_kernel
    from kernelsweep.scripts.api import tune_kernel as tune_kernel

# Each name is imported when it is first used, since every job starts by importing this package.
_NAMES = {
    "application.kernel": ("load",),
    "backends.build": ("cache_folder",),
    "device": ("Device",),
    "errors": ("Unavailable",),
    "operation": ("Array", "Arrays", "Generator", "OneOf", "Operation"),
    "paths": ("SNAKEFILE",),
    "plan": ("Buffer", "Plan", "TensorMap", "ceil_div"),
    "scripts.api": ("run_kernel", "tune_kernel"),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
