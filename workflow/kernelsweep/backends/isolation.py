"""What a kernel or a baseline sets in its process holds during its own calls, and for no other."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

OPENMP_LIBRARIES = ("libgomp.so.1", "libomp.so", "libomp.so.5", "libnvomp.so")
OPENMP_SETTINGS = {
    "omp_get_max_threads": "omp_set_num_threads",
    "omp_get_dynamic": "omp_set_dynamic",
    "omp_get_max_active_levels": "omp_set_max_active_levels",
}
OMP_PAUSE_HARD = 2
FENV_BYTES = 64  # more than any platform's fenv_t
TORCH_FUNCTIONS = {
    "get_num_threads": "set_num_threads",
    "get_default_dtype": "set_default_dtype",
    "is_grad_enabled": "set_grad_enabled",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    "are_deterministic_algorithms_enabled": "use_deterministic_algorithms",
}
TORCH_BACKENDS = (
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "cudnn.allow_tf32",
    "cudnn.conv.fp32_precision",
    "cuda.matmul.fp32_precision",
    "cuda.matmul.allow_fp16_accumulation",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "mkldnn.enabled",
)
ENDING_SECONDS = 0.02  # a thread that was joined is listed a moment longer
SPINNING_SECONDS = 0.5  # thread pools spin for a while before they sleep


class Setting(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]


@cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6")


def _floating_point_mode() -> bytes:
    mode = ctypes.create_string_buffer(FENV_BYTES)
    _libm().fegetenv(mode)
    return mode.raw


@contextmanager
def floating_point_mode_kept() -> Iterator[None]:
    mode = _floating_point_mode()
    try:
        yield
    finally:
        _libm().fesetenv(mode)


_openmp: dict[str, ctypes.CDLL] = {}
_defaults: dict[str, Any] = {}  # each setting as it was first seen


def keep_openmp_loaded() -> None:
    """Idle OpenMP threads run inside their library, so it must outlive the code that loaded it."""
    for name in set(OPENMP_LIBRARIES) - _openmp.keys():
        with suppress(OSError):
            _openmp[name] = ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_NODELETE)


@lru_cache(maxsize=1)
def _settings(*loaded: int) -> dict[str, Setting]:
    """Those of the libraries that are loaded. They are sought again when `loaded` changes."""
    found = {
        "floating-point mode": Setting(_floating_point_mode, _libm().fesetenv),
        "numpy errors": Setting(np.geterr, lambda errors: np.seterr(**errors)),
    }
    for name, library in _openmp.items():
        for get, put in OPENMP_SETTINGS.items():
            found[f"{name} {get}"] = Setting(library[get], library[put])
    for pool in ThreadpoolController().select(user_api="blas").lib_controllers:
        found[pool.filepath] = Setting(pool.get_num_threads, pool.set_num_threads)
    if torch := sys.modules.get("torch"):
        for get, put in TORCH_FUNCTIONS.items():
            found[get] = Setting(getattr(torch, get), getattr(torch, put))
        for path in TORCH_BACKENDS:
            owner, _, name = path.rpartition(".")
            with suppress(AttributeError):  # not in this version
                flags = attrgetter(owner)(torch.backends)
                found[path] = Setting(partial(getattr, flags, name), partial(setattr, flags, name))
    return found


def _current() -> Iterator[tuple[str, Setting, Any]]:
    for name, setting in _settings(len(sys.modules), len(_openmp)).items():
        # PyTorch has two sets of flags for TF32, and refuses to read one after the other was set.
        with suppress(AttributeError, RuntimeError):
            value = setting.get()
            _defaults.setdefault(name, value)
            yield name, setting, value


@contextmanager
def settings_kept() -> Iterator[None]:
    """Whatever they are now, as in a user's program."""
    before = list(_current())
    try:
        yield
    finally:
        for _, setting, value in before:
            with suppress(AttributeError, RuntimeError):
                if setting.get() != value:
                    setting.set(value)


class Isolation:
    """One contender's share of the process: its settings, and the threads that it has started."""

    def __init__(self) -> None:
        self._own: dict[str, Any] = {}
        self._started: set[str] = set()

    @contextmanager
    def entered(self) -> Iterator[None]:
        before = _threads()
        for name, setting, _ in list(_current()):
            if name in self._own:
                setting.set(self._own[name])
        try:
            yield
        finally:
            changed = [each for each in _current() if each[2] != _defaults[each[0]]]
            self._own = {name: value for name, _, value in changed}
            for name, setting, _ in changed:
                setting.set(_defaults[name])
            self._started |= _threads() - before

    def has_left_threads(self) -> bool:
        """Other than OpenMP's, which this ends."""
        if self._started & _threads():
            for library in _openmp.values():
                with suppress(AttributeError):  # before OpenMP 5
                    library.omp_pause_resource_all(OMP_PAUSE_HARD)
        return _lasts(lambda: bool(self._started & _threads()), ENDING_SECONDS)

    def has_busy_threads(self) -> bool:
        def any_runs() -> bool:
            with suppress(psutil.NoSuchProcess):
                states = [psutil.Process(int(each)).status() for each in self._started & _threads()]
                return psutil.STATUS_RUNNING in states
            return False

        return self.has_left_threads() and _lasts(any_runs, SPINNING_SECONDS)


def reset_openmp_threads(library: ctypes.CDLL, cores: int) -> None:
    """Each thread has a floating-point mode of its own. Give the pool that of this thread."""
    if parallel := getattr(library, "GOMP_parallel", None):
        parallel(_libm().fesetenv, _floating_point_mode(), max(cores, 2), 0)


def _threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))  # noqa: PTH208


def _lasts(holds: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while (held := holds()) and time.monotonic() < deadline:
        time.sleep(0.001)
    return held
