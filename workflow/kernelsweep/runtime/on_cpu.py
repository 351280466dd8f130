"""Run a plan on the CPU, on the caller's memory where it is aligned."""

import ctypes
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from kernelsweep.backends.build import Program
from kernelsweep.backends.isolation import floating_point_mode_kept
from kernelsweep.backends.native import typed
from kernelsweep.backends.runtime import Region, Runtime, guard_of
from kernelsweep.core.machine import allowed_cores
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.runtime.libraries import HOST_ALIGNMENT

Builder = Callable[[list[Buffer]], tuple[Plan, Program]]


@cache
def cpu() -> Runtime:
    return Runtime(allowed_cores())


class Instances:
    """A shared library, loaded once for each thread that is in it at the same time, so that they
    share no static variable. They stay loaded."""

    def __init__(self, path: Path) -> None:
        self._path, self._idle = path, [self._loaded(path)]

    @contextmanager
    def borrowed(self) -> Iterator[Path]:
        """A name by which the loader knows an instance that no other thread has."""
        try:
            name = self._idle.pop()
        except IndexError:
            with NamedTemporaryFile(dir=self._path.parent) as copy:
                name = self._loaded(Path(shutil.copyfile(self._path, copy.name)))
        try:
            yield name
        finally:
            self._idle.append(name)

    @staticmethod
    def _loaded(path: Path) -> Path:
        with floating_point_mode_kept():  # -ffast-math sets flush-to-zero on loading
            ctypes.CDLL(str(path))
        return path


_instances: dict[Path, Instances] = {}


class CpuRunner:
    """Each call has scratch, state and static variables of its own, so threads may call at once."""

    def __init__(
        self, operation: Operation, buffers: list[Buffer], build: Builder, is_opencl: bool
    ) -> None:
        # NumPy aligns to 16 bytes, and code that was only checked on aligned arrays may need more.
        self._copied = {
            each.name
            for each in buffers
            if is_opencl
            or each.alignment
            < (each.dtype.alignment if operation.any_alignment else HOST_ALIGNMENT)
        }
        self._written = self._copied & operation.outputs.keys()
        self._buffers = [replace(b, skew=0) if b.name in self._copied else b for b in buffers]
        self._plan, self._program = build(self._buffers)
        path = self._program.path
        self._borrow = lambda: nullcontext(path)
        if not is_opencl:
            self._plan = typed(self._program, self._plan)
            known = _instances.get(path) or _instances.setdefault(path, Instances(path))
            self._borrow = known.borrowed  # type: ignore[assignment]

    def run(self, addresses: list[int]) -> None:
        operands = {}
        for buffer, address in zip(self._buffers, addresses, strict=True):
            if buffer.name in self._copied:
                operands[buffer.name] = region = cpu().region(buffer)
                ctypes.memmove(region.address(0), address, buffer.nbytes)
            else:
                base = address - guard_of(buffer) - buffer.skew
                operands[buffer.name] = Region(buffer, 1, 0, None, base)
        with self._borrow() as path:
            program = self._program
            own = program if path == program.path else replace(program, path=path)
            with closing(cpu().bind(own, self._plan, operands)) as runnable:
                runnable.push()
                runnable.run()
                runnable.collect()
        for buffer, address in zip(self._buffers, addresses, strict=True):
            if buffer.name in self._written:
                ctypes.memmove(address, operands[buffer.name].address(0), buffer.nbytes)
