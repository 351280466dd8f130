"""One problem's operands on the device, and the checks on them."""

import re
import resource
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import psutil

from kernelsweep.backends.region import READ_GUARD, WRITE_GUARD, Region, bytes_for
from kernelsweep.backends.runtime import Runnable, Runtime
from kernelsweep.bench import allclose
from kernelsweep.bench.reference import expected_for
from kernelsweep.bench.task import Layout, Problem
from kernelsweep.core.errors import (
    BrokenReference,
    InputError,
    Trespass,
    TrialError,
    Unavailable,
    WrongResult,
    describe,
    is_full_disk,
)
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import Config
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Buffer, ceil_div
from kernelsweep.declaration.problem import Expected, operand_buffers

MOST_COPIES = 512
# In-place operands are restored between samples, so one pass has to fill a sample.
IN_PLACE_ROTATION = {"gpu": 4, "cpu": 1}


def array_library(runtime: Runtime, problem: Problem) -> ModuleType:
    return np if problem.case.small else runtime.xp


@contextmanager
def making_arrays(runtime: Runtime, problem: Problem) -> Iterator[None]:
    """Run the declaration's inputs and reference; their faults become the size's status."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    free = psutil.virtual_memory().available
    # Without a limit, Linux grants any memory and kills the process when it is touched.
    if limits[0] == resource.RLIM_INFINITY:
        in_use = psutil.Process().memory_info().data
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + free, limits[1]))
    try:
        yield
    except (InputError, TrialError):
        raise
    except MemoryError as error:
        on_host = not type(error).__module__.startswith("cupy")
        raise Unavailable(
            f"out of memory: {_bytes_asked(error)} needed for one array, "
            f"{free if on_host else runtime.free_bytes():,} bytes free"
        ) from error
    except Exception as error:
        if is_full_disk(error):
            raise
        runtime.synchronize()
        place = where_raised(error, problem.operation.folder.parent)
        raise BrokenReference(f"no reference: {place}: {describe(error)}") from error
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def _bytes_asked(error: MemoryError) -> str:
    asked = getattr(error, "_total_size", None)  # NumPy's; CuPy says it in words
    words = re.search(r"[\d,]+ bytes", f"{asked:,} bytes" if asked else str(error))
    return words[0] if words else "more"


class Workspace:
    def __init__(self, runtime: Runtime, problem: Problem, reference_config: Config) -> None:
        self.runtime, self.problem, self.reference_config = runtime, problem, reference_config
        xp = array_library(runtime, problem)
        with making_arrays(runtime, problem):
            inputs = problem.inputs(xp, reference_config)
            expected = expected_for(runtime, problem, inputs, xp, reference_config)
            self.layout = self._measure(inputs, expected)
        self.in_place = [name for name in expected if name in inputs]
        self.copies = self._count_copies()
        runtime.release()
        self._require_room(expected)

        self.expected = {
            name: Expected(output.dtype, [runtime.xp.asarray(each) for each in output.answers])
            for name, output in expected.items()
        }
        self._scales = {name: runtime.scale(output) for name, output in self.expected.items()}
        self._backstops = {
            name: allclose.backstop(inputs[name], output.answers[0], problem.rules.atol)
            for name, output in expected.items()
            if problem.rules.atol is not None
        }
        self._unchecked = False  # whether there have been calls since the last check
        self._originals = {name: runtime.xp.asarray(inputs[name]) for name in self.in_place}
        self.operands: dict[str, Region] = {}
        self._seals: dict[str, object] = {}
        for buffer in self.layout.buffers:
            self._place(buffer, inputs.pop(buffer.name, None))
        runtime.release()

    @property
    def operand_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.layout.buffers)

    def restore(self) -> None:
        for name, original in self._originals.items():
            self.runtime.load(self.operands[name], original)

    def reset(self, runnable: Runnable, poison: int) -> None:
        """Nothing that an earlier call left behind may help the next."""
        if self._unchecked:
            self._notice_writes()
        self._unchecked = True
        outputs = [self.operands[name] for name in self.expected if name not in self.in_place]
        for region in outputs + runnable.scratch:
            self.runtime.fill(region, poison)
        self.restore()
        runnable.push()

    def check(
        self, runnable: Runnable, tolerances: Mapping[str, float], copies: int
    ) -> tuple[float, float]:
        """The error and tolerance of the output that is nearest to failing. Raises if one does."""
        runnable.collect()
        self._notice_writes()
        self._unchecked = False
        self._check_bounds(runnable)
        if (atol := self.problem.rules.atol) is not None:
            errors = [self._check_close(name, atol, copies) for name in self.expected]
            return max(errors, default=0.0), 0.0
        judged = [self._check_output(name, tolerances[name], copies) for name in self.expected]
        return max(judged, key=lambda pair: pair[0] and pair[0] / pair[1], default=(0.0, 0.0))

    def written(self) -> Arrays:
        """The bytes of the operands that are outputs, or that any call has written."""
        return {
            name: np.array(self.runtime.to_host(region.data(0)))
            for name, region in self.operands.items()
            if name not in self._seals
        }

    def _input(self, name: str) -> Array:
        xp = array_library(self.runtime, self.problem)
        return self.problem.inputs(xp, self.reference_config)[name]

    def _notice_writes(self) -> None:
        if self.problem.rules.outputs_declared:
            return
        for name, seal in list(self._seals.items()):
            if not self.runtime.intact(self.operands[name], seal):
                del self._seals[name]
                self._originals[name] = self.runtime.xp.asarray(self._input(name))
                self.in_place.append(name)

    def _measure(self, inputs: Arrays, expected: Mapping[str, Expected]) -> Layout:
        operation = self.problem.operation
        buffers = operand_buffers(self.problem.case, inputs, expected)
        values = {**self.problem.case.dimensions, **self.reference_config, **inputs}
        moved = sum(b.nbytes * ((b.name in inputs) + (b.name in expected)) for b in buffers)
        return Layout(
            buffers,
            float(call(operation.flops, values)) if operation.flops else None,
            float(call(operation.bytes, values) if operation.bytes else moved),
        )

    def _count_copies(self) -> int:
        more = self.in_place and not self.problem.rules.few_copies
        factor = IN_PLACE_ROTATION[self.runtime.device.kind] if more else 1
        wanted = ceil_div(factor * self.runtime.rotation_bytes, max(self.operand_bytes, 1))
        return min(wanted, MOST_COPIES) if self.problem.timed else 1

    def _require_room(self, expected: Mapping[str, Expected]) -> None:
        needed = sum(bytes_for(buffer, self.copies) for buffer in self.layout.buffers)
        answers = [answer for output in expected.values() for answer in output.answers]
        needed += sum(a.nbytes for a in answers if not isinstance(a, self.runtime.xp.ndarray))
        if needed > (free := self.runtime.free_bytes()):
            raise Unavailable(f"out of memory: {needed:,} bytes needed, {free:,} bytes free")

    def _place(self, buffer: Buffer, contents: Array) -> None:
        read_only = buffer.name not in self.expected
        on_host = buffer.name in self.problem.operation.on_host
        guard = READ_GUARD if read_only else WRITE_GUARD
        region = self.operands[buffer.name] = self.runtime.region(
            buffer, self.copies, guard, on_host
        )
        if read_only:
            self.runtime.load(region, contents)
            self._seals[buffer.name] = self.runtime.seal(region)

    def _check_bounds(self, runnable: Runnable) -> None:
        for region in [*self.operands.values(), *runnable.scratch, *runnable.state]:
            if (offset := self.runtime.guard_damage(region)) is not None:
                buffer = region.buffer
                raise Trespass(
                    f"writes {'before the start' if offset < 0 else 'past the end'} of "
                    f"{buffer.name}: element {offset // buffer.dtype.itemsize} of {buffer.size}"
                )
        for name, seal in self._seals.items():
            if not self.runtime.intact(self.operands[name], seal):
                raise Trespass(f"changes its input {name}{self._first_change(name)}")

    def _first_change(self, name: str) -> str:
        runtime, region = self.runtime, self.operands[name]
        original = runtime.to_host(self._input(name)).reshape(-1)
        for copy in range(region.copies):
            now = runtime.to_host(region.array(copy)).reshape(-1)
            changed = now.view(np.uint8) != original.view(np.uint8)
            if changed.any():
                at = int(changed.argmax()) // now.itemsize
                return f": {_element(region.buffer, at)} is {now[at]!s}, expected {original[at]!s}"
        return ""

    def _check_close(self, name: str, atol: float, copies: int) -> float:
        output = self.operands[name], self.expected[name], self._scales[name]
        return allclose.compare(self.runtime, *output, atol, self._backstops[name], copies)

    def _check_output(self, name: str, tolerance: float, copies: int) -> tuple[float, float]:
        region, expected = self.operands[name], self.expected[name]
        worst = self.runtime.deviation(region, expected, self._scales[name], tolerance, copies)
        if worst.error <= tolerance:
            return worst.error, tolerance
        at = slice(worst.position, worst.position + 1)
        got = self.runtime.to_host(region.array(worst.copy).reshape(-1)[at])[0]
        wanted = [self.runtime.to_host(each.reshape(-1)[at])[0] for each in expected.answers]
        wrong = WrongResult(
            f"{_element(region.buffer, worst.position)} is {got!s}, expected "
            f"{' or '.join(dict.fromkeys(map(str, wanted)))} "
            f"(error {worst.error:.3g}, limit {tolerance:g})"
        )
        wrong.error, wrong.error_limit = worst.error, tolerance
        raise wrong


def _element(buffer: Buffer, position: int) -> str:
    index = np.unravel_index(position, buffer.shape)
    return f"{buffer.name}[{', '.join(map(str, index))}]" if index else buffer.name
