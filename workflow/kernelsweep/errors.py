"""What a program may catch from `load`, `tune_kernel`, `run_kernel`, `trials` and `plot`."""

from kernelsweep.core.errors import InputError, MachineError, Unavailable

__all__ = ["InputError", "MachineError", "Unavailable"]
