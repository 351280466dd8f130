"""What a callable's Triton kernels need: one configuration at a time, and compiling ahead."""

import copy
import ctypes
import gc
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.backends.build import shorten
from kernelsweep.core.device import Device
from kernelsweep.core.errors import CompileError, TrialError, Unavailable, describe
from kernelsweep.declaration.autotuners import Autotuned

MOST_DEFERRED = 1000  # launches of one call: a loop may be waiting for what they would compute
NICENESS = 8  # trials come first
PR_SET_PDEATHSIG = 1
FIGURES = {"registers": r"REG:(\d+)", "spill_bytes": r"STACK:(\d+)"}

_pinning = threading.RLock()  # a kernel has one list of configurations for all threads
_inherited: Sequence["Deferred"] = ()  # by the forks that compile, since it cannot be pickled


class Pin:
    """Makes an autotuned kernel take one of its configurations, as if it had chosen that."""

    def __init__(self, autotuned: Autotuned, values: Mapping[str, Any]) -> None:
        self._kernel, self._listed = autotuned.kernel, list(autotuned.configs.values())
        self._config = autotuned.chosen_by(dict(values))
        self._hooked = copy.copy(self._config)
        self._hooked.pre_hook = self._before_launch
        self._is_admitted = self._is_reset = False
        self.choice: dict[str, Any] = {}

    @contextmanager
    def holding(self) -> Iterator[None]:
        with _pinning:
            self._kernel.configs, self._is_reset = [self._hooked], False
            try:
                yield
            finally:
                self._kernel.configs = self._listed
        self._is_admitted = True

    def _before_launch(self, arguments: dict[str, Any]) -> None:
        if not self._is_admitted:
            self._admit(arguments)
        if not self._is_reset:  # `reset_to_zero`, which Triton does once it has chosen
            self._kernel.pre_hook(arguments, reset_only=True)
            self._is_reset = True
        if self._config.pre_hook:
            self._config.pre_hook(arguments)

    def _admit(self, arguments: dict[str, Any]) -> None:
        kernel, others = self._kernel, {*self._kernel.nargs, *self._config.all_kwargs()}
        kernel.configs = self._listed
        kept = kernel.prune_configs({n: v for n, v in arguments.items() if n not in others})
        kernel.configs = [self._hooked]
        if self._config not in kept:
            raise Unavailable(f"{kernel.base_fn.__name__} prunes this configuration at this size")
        key = {name: arguments[name] for name in kernel.keys if name in arguments}
        self.choice = {
            "kernel": kernel.base_fn.__name__,
            "key": {n: v for n, v in key.items() if isinstance(v, int | float | str)},
            "number": next(n for n, each in enumerate(self._listed) if each is self._config),
            "config": str(self._config),
        }


def choices_of(pins: Iterable[Pin]) -> str:
    return json.dumps([each.choice for each in pins if each.choice])


def fault_of(error: BaseException) -> TrialError | None:
    """None unless the error is one of Triton's own. Its autotuner passes over what is skipped."""
    if not (triton := sys.modules.get("triton")):
        return None
    compiler, runtime = triton.compiler.errors, triton.runtime.errors
    while isinstance(error.__cause__, compiler.CompilationError):  # in a function that it calls
        error = error.__cause__
    if isinstance(error, runtime.OutOfResources):
        return Unavailable(str(error))
    if isinstance(error, compiler.CompilationError):
        quoted = f"{error}\n{describe(error.__cause__)}" if error.__cause__ else str(error)
        is_refusal = isinstance(error, compiler.CompileTimeAssertionFailure)
        return (Unavailable if is_refusal else CompileError)(shorten(quoted))
    if isinstance(error, runtime.InterpreterError):
        return Unavailable(f"Triton's interpreter cannot run it: {shorten(str(error))}")
    return CompileError(shorten(str(error))) if isinstance(error, runtime.PTXASError) else None


@dataclass(frozen=True)
class NoGpu:
    """A driver for Triton that compiles for a device, and cannot launch."""

    capability: int

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self) -> int:
        return self.capability  # kernels keep their target under this number

    def get_current_stream(self, device: int) -> int:
        return 0


class Deferred(NamedTuple):
    """A launch that was left out, since its kernel is still to be compiled."""

    kernel: Any
    specialization: str
    device: Device


class Listing(NamedTuple):
    name: str
    figures: dict[str, int]
    ptx: str
    cubin: Path


class _Interrupted(BaseException):
    """No `except` of the callable's catches it."""


@contextmanager
def deferring(device: Device, is_absent: bool) -> Iterator[list[Deferred]]:
    """In here, kernels are noted and not compiled. The call ends before any kernel would run on
    what they have failed to compute."""
    import triton

    found: list[Deferred] = []

    def note(fn: Any, compile: dict[str, Any], **_: Any) -> bool:
        found.append(Deferred(fn.jit_function, compile["specialization_data"], device))
        if len(found) >= MOST_DEFERRED:
            raise _Interrupted
        return True

    def interrupt(_: object) -> None:
        if found:
            raise _Interrupted

    if is_absent:
        triton.runtime.driver.set_active(NoGpu(device.capability))
    hooks = triton.knobs.runtime
    before, hooks.jit_cache_hook = hooks.jit_cache_hook, note
    hooks.launch_enter_hook.add(interrupt)
    try:
        with suppress(_Interrupted):
            yield found
    finally:
        hooks.jit_cache_hook = before
        hooks.launch_enter_hook.remove(interrupt)


def compile_in_forks(work: Sequence[Deferred], cores: int) -> list[Future[Listing]]:
    """Into Triton's own cache. A fork has the kernels and the libraries already, and never touches
    the GPU."""
    from triton.runtime.cache import triton_key

    global _inherited
    _inherited = work
    triton_key()  # it hashes all of Triton, which each fork would do again
    context = multiprocessing.get_context("fork")
    forks = ProcessPoolExecutor(min(cores, len(work)), context, _begin_fork)
    futures = [forks.submit(_compile, number) for number in range(len(work))]
    forks.shutdown(wait=False)
    return futures


def _begin_fork() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.nice(NICENESS)
    gc.freeze()  # what is collected here would try to free memory of the parent's GPU


def _compile(number: int) -> Listing:
    import triton

    kernel, specialization, device = _inherited[number]
    triton.runtime.driver.set_active(NoGpu(device.capability))
    try:
        compiled = kernel.preload(specialization)
    except Exception as error:
        raise fault_of(error) or CompileError(shorten(describe(error))) from None
    if (shared := compiled.metadata.shared) > device.shared_bytes:
        raise Unavailable(str(triton.OutOfResources(shared, device.shared_bytes, "shared memory")))
    cubin = compiled.metadata_group[f"{compiled.name}.cubin"]
    command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
    usage = subprocess.check_output(command, text=True)
    figures = {name: int(re.findall(pattern, usage)[0]) for name, pattern in FIGURES.items()}
    figures["shared_bytes"] = shared
    return Listing(compiled.name, figures, compiled.asm["ptx"], Path(cubin))
