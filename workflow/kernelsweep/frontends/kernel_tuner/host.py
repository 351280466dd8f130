"""The process of one script. It runs as under `python script.py` in its own folder, but with our
`tune_kernel` and `run_kernel` in Kernel Tuner's place."""

import ctypes
import importlib
import random
import re
import runpy
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.bench.server import PR_SET_PDEATHSIG
from kernelsweep.bench.worker import scope_of
from kernelsweep.core.errors import InputError, MachineError, describe, is_full_disk
from kernelsweep.core.files import write_json
from kernelsweep.core.machine import visible_gpus
from kernelsweep.core.reads import RECORDER
from kernelsweep.core.records import Row, Status
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.frontends.kernel_tuner.script_job import KernelFailed, ScriptJob

GPU_LIBRARIES = ("cupy", "cupyx", "cupy_backends", "pycuda", "cuda", "pynvml", "numba")
NO_GPU_WORDS = ("NVIDIA driver", "with CUDA enabled", "No CUDA GPUs")  # PyTorch's
MOVED_MODULES = {"kernel_tuner.nvml": "kernel_tuner.observers.nvml"}


def serve_kernel_tuner() -> None:
    """Kernel Tuner has no hook for another implementation of its two functions, and Python none
    for a module's old name. Only this process, which runs one script, is changed."""
    from kernelsweep.frontends.kernel_tuner import api

    for module in map(importlib.import_module, ("kernel_tuner", "kernel_tuner.interface")):
        vars(module).update(tune_kernel=api.tune_kernel, run_kernel=api.run_kernel)
    for old, new in MOVED_MODULES.items():
        sys.modules[old] = importlib.import_module(new)


def run(script: Path) -> Row:
    """How it ended: nothing, or the `status` and `message` of a row, or a `machine` fault."""
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            return _row(Status.CRASHED, f"the script ended with sys.exit({ending.code!r})")
    except Exception as error:
        if isinstance(error, MachineError) or is_full_disk(error):
            return {"machine": str(error)}
        return _failure(error, script)
    return {}


def _failure(error: Exception, script: Path) -> Row:
    place = where_raised(error, script.parent).removeprefix(f"{script.parent}/")
    if isinstance(error, KernelFailed):
        message = f"{error.fault} (run_kernel in {place}, where the script ended)"
        return _row(error.fault.status, message, operation=error.kernel, size=error.size)
    if isinstance(error, InputError):
        return _row(Status.LAUNCH_ERROR, f"{place}: {error}")
    missing = (error.name or "") if isinstance(error, ImportError) else ""
    library = (missing or type(error).__module__).partition(".")[0]
    about_gpu = library in GPU_LIBRARIES or any(words in str(error) for words in NO_GPU_WORDS)
    if about_gpu and not visible_gpus():
        return _row(Status.SKIPPED, f"no GPU: {place}: {describe(error)}")
    if isinstance(error, SyntaxError):
        place = f"{Path(error.filename or '').name}, line {error.lineno}"
    _print_own_frames(error, script)
    return _row(Status.CRASHED, f"{place}: {describe(error)}")


def _row(status: Status, message: str, **more: Any) -> Row:
    return {"status": status, "message": message, **more}


def _print_own_frames(error: Exception, script: Path) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(script):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def main(script: Path) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    job = ScriptJob.current()
    if re.search(rb"\b(import|from) +torch\b", script.read_bytes()):
        with suppress(ImportError):
            importlib.import_module("torch")  # first, or Kernel Tuner's back ends refuse tensors
    serve_kernel_tuner()
    sys.argv, sys.dont_write_bytecode = [str(script)], True
    with suppress(ImportError):
        importlib.import_module("cuda")  # before a script called cuda.py can stand in its way
    sys.path.insert(0, str(script.parent))
    random.seed(job.seed)
    np.random.seed(job.seed % 2**32)
    RECORDER.start(scope_of(script.parent, Path(str(job.folder))), job.reads)
    write_json(job.ending, run(script))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
