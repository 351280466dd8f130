"""Run a plan on the CPU, on the caller's memory where it is aligned."""

import ctypes
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import numpy as np

from kernelsweep.backends.build import Program
from kernelsweep.backends.isolation import floating_point_mode_kept
from kernelsweep.backends.native import function_in, load_library, native_step, typed
from kernelsweep.backends.runtime import Runtime
from kernelsweep.core.machine import allowed_cores
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.plan import ALIGNMENT, Buffer, Launch, Plan
from kernelsweep.runtime.libraries import HOST_ALIGNMENT

MOST_KEPT_BYTES = 2**20  # of scratch and copies, for one kind of call

Builder = Callable[[list[Buffer]], tuple[Plan, Program]]


@cache
def cpu() -> Runtime:
    return Runtime(allowed_cores())


class Instances:
    """A shared library, loaded once for each thread that is in it at the same time, so that they
    share no static variable. They stay loaded."""

    def __init__(self, path: Path) -> None:
        self._path, self.idle = path, [self._loaded(path)]

    def another(self) -> ctypes.CDLL:
        with NamedTemporaryFile(dir=self._path.parent) as copy:
            return self._loaded(Path(shutil.copyfile(self._path, copy.name)))

    @staticmethod
    def _loaded(path: Path) -> ctypes.CDLL:
        with floating_point_mode_kept():  # -ffast-math sets flush-to-zero on loading
            return load_library(path)


_instances: dict[Path, Instances] = {}


class CpuRunner:
    """Each thread in it has scratch, state and static variables of its own."""

    def __init__(self, operation: Operation, buffers: list[Buffer], build: Builder) -> None:
        # NumPy aligns to 16 bytes, and code that was only checked on aligned arrays may need more.
        self._copied = [
            (at, each.nbytes, each.name in operation.outputs)
            for at, each in enumerate(buffers)
            if each.alignment
            < (each.dtype.alignment if operation.any_alignment else HOST_ALIGNMENT)
        ]
        moved = {at for at, *_ in self._copied}
        self._buffers = [replace(b, skew=0) if at in moved else b for at, b in enumerate(buffers)]
        plan, program = build(self._buffers)
        self._plan, path = typed(program, plan), program.path
        self._instances = _instances.get(path) or _instances.setdefault(path, Instances(path))
        self._owned = [*plan.scratch_buffers, *plan.state_buffers]
        own_bytes = sum(b.nbytes for b in self._owned) + sum(n for _, n, _ in self._copied)
        self._keeps = own_bytes <= MOST_KEPT_BYTES
        self._bound: dict[ctypes.CDLL, _Bound] = {}

    def run(self, addresses: list[int]) -> None:
        idle = self._instances.idle
        try:
            library = idle.pop()
        except IndexError:
            library = self._instances.another()
        try:
            bound = self._bound.get(library) or self._bind(library)
            for at, pointer, offset in bound.pointers:
                pointer.value = addresses[at] + offset
            for at, nbytes, _ in self._copied:
                ctypes.memmove(bound.copies[at], addresses[at], nbytes)
            for step in bound.steps:
                step()
            for at, nbytes, is_written in self._copied:
                if is_written:
                    ctypes.memmove(addresses[at], bound.copies[at], nbytes)
        finally:
            idle.append(library)

    def _bind(self, library: ctypes.CDLL) -> "_Bound":
        moved = [self._buffers[at] for at, *_ in self._copied]
        memory = {each.name: _zeros(each.nbytes) for each in (*self._owned, *moved)}
        names, pointers = [each.name for each in self._buffers], []

        def pointer_to(buffer: Buffer) -> ctypes.c_void_p:
            if buffer.name in memory:
                return ctypes.c_void_p(memory[buffer.name].ctypes.data + buffer.offset)
            pointers.append((names.index(buffer.name), pointer := ctypes.c_void_p(), buffer.offset))
            return pointer

        def function_for(launch: Launch) -> Any:
            return function_in(library, launch)

        steps = [native_step(each, function_for, pointer_to) for each in self._plan.steps]
        copies = {at: memory[names[at]].ctypes.data for at, *_ in self._copied}
        bound = _Bound(steps, pointers, copies, memory)
        if self._keeps:
            self._bound[library] = bound
        return bound


class _Bound(NamedTuple):
    steps: list[Callable[[], object]]
    pointers: list[
        tuple[int, ctypes.c_void_p, int]
    ]  # to set from an operand's address, and an offset
    copies: dict[int, int]  # the address of each operand's aligned copy
    memory: object


def _zeros(nbytes: int) -> np.ndarray:
    padded = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return padded[-padded.ctypes.data % ALIGNMENT :]


class OpenClRunner:
    """It works on copies."""

    def __init__(self, operation: Operation, buffers: list[Buffer], build: Builder) -> None:
        self._outputs, self._buffers = operation.outputs, [replace(b, skew=0) for b in buffers]
        self._plan, self._program = build(self._buffers)

    def run(self, addresses: list[int]) -> None:
        operands = {each.name: cpu().region(each) for each in self._buffers}
        pairs = list(zip(operands.values(), addresses, strict=True))
        for region, address in pairs:
            ctypes.memmove(region.address(0), address, region.buffer.nbytes)
        with closing(cpu().bind(self._program, self._plan, operands)) as runnable:
            runnable.push()
            runnable.run()
            runnable.collect()
        for region, address in pairs:
            if region.buffer.name in self._outputs:
                ctypes.memmove(address, region.address(0), region.buffer.nbytes)
