"""Check, tune and compare kernels.

`load` is for applications, and `tune_kernel` and `run_kernel` are for Kernel Tuner scripts.
The other names are all that an `operation.py` needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelsweep.backends.build import cache_folder as cache_folder
    from kernelsweep.core.device import Device as Device
    from kernelsweep.core.errors import Unavailable as Unavailable
    from kernelsweep.core.paths import SNAKEFILE as SNAKEFILE
    from kernelsweep.declaration.operation import Array as Array
    from kernelsweep.declaration.operation import Arrays as Arrays
    from kernelsweep.declaration.operation import Generator as Generator
    from kernelsweep.declaration.operation import OneOf as OneOf
    from kernelsweep.declaration.operation import Operation as Operation
    from kernelsweep.declaration.plan import Buffer as Buffer
    from kernelsweep.declaration.plan import Plan as Plan
    from kernelsweep.declaration.plan import TensorMap as TensorMap
    from kernelsweep.declaration.plan import ceil_div as ceil_div
    from kernelsweep.frontends.kernel_tuner.api import run_kernel as run_kernel
    from kernelsweep.frontends.kernel_tuner.api import tune_kernel as tune_kernel
    from kernelsweep.runtime.kernel import load as load

# Each name is imported when it is first used, since every job starts by importing this package.
_NAMES = {
    "runtime.kernel": ("load",),
    "backends.build": ("cache_folder",),
    "core.device": ("Device",),
    "core.errors": ("Unavailable",),
    "declaration.operation": ("Array", "Arrays", "Generator", "OneOf", "Operation"),
    "core.paths": ("SNAKEFILE",),
    "declaration.plan": ("Buffer", "Plan", "TensorMap", "ceil_div"),
    "frontends.kernel_tuner.api": ("run_kernel", "tune_kernel"),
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
