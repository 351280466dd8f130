"""Check, tune and compare kernels.

`load` is for applications, and `tune_kernel` and `run_kernel` are for Kernel Tuner scripts.
`trials` and `plot` read results. The other names are all that an `operation.py` needs.
"""

import lazy_loader

# Every job starts by importing this package, so each name in __init__.pyi waits for its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
