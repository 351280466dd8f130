"""Check, tune and compare kernels. These names are all that an `operation.py` needs."""

from kernelsweep.backends.build import cache_folder
from kernelsweep.device import Device
from kernelsweep.errors import Unavailable
from kernelsweep.operation import Array, Arrays, Generator, OneOf, Operation
from kernelsweep.paths import SNAKEFILE
from kernelsweep.plan import Buffer, Plan, TensorMap, ceil_div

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
]
