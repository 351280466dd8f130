"""One problem's operands on the device, and the checks on them: their bounds, and each output
against its reference, by the usual error or as `numpy.allclose` does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernelsweep.backends.runtime import Deviation, Region, Runnable, Runtime, bytes_for
from kernelsweep.bench.reference import array_library, making_arrays
from kernelsweep.bench.task import Layout, Problem
from kernelsweep.core import error_measure
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import Trespass, Unavailable, WrongResult
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Buffer, ceil_div
from kernelsweep.declaration.problem import Expected, operand_buffers

RTOL = 1e-5  # NumPy's default
TOLERANCE_WITHOUT_ATOL = 0.01  # of the usual error, which is at least 0.5 for an all-zero output
ROUNDING = 16  # epsilons
CHUNK = 2**16

MOST_COPIES = 512
# In-place operands are restored between samples, so one pass has to fill a sample.
IN_PLACE_ROTATION = {"gpu": 4, "cpu": 1}


def everywhere(holds: Callable[..., Any], *arrays: Array) -> bool:
    """In chunks, since the first one nearly always says no."""
    flat = [array.reshape(-1) for array in arrays]
    starts = range(0, flat[0].size, CHUNK)
    return all(np.all(holds(*(each[at : at + CHUNK] for each in flat))) for at in starts)


def backstop(start: Array, answer: Array, atol: float) -> float:
    """The tolerance of the usual error, for an output that `atol` is too wide for. The flat arrays
    are on the host, and `start` is what the output holds before the call."""

    def passes(got: Array, wanted: Array) -> Array:
        return np.isclose(got, wanted, atol=atol, equal_nan=True)

    if everywhere(passes, start, answer):
        # An update in place may be small beside the values: it must be at least half done.
        scale = error_measure.rms(answer, start.dtype)
        undone, _ = error_measure.worst_error(start, [answer], scale)
        noise = (
            ROUNDING * float(np.finfo(start.dtype).eps) if traits(start.dtype).is_floating else 0
        )
        if undone > noise:
            return min(TOLERANCE_WITHOUT_ATOL, undone / 2)
    if answer.any() and everywhere(lambda wanted: passes(0, wanted), answer):
        return TOLERANCE_WITHOUT_ATOL
    return np.inf


class OutputCheck:
    """The reference of one output, on the device. With `atol`, the output must be within that, and
    even so may not be all zero or unwritten; `start` is what it holds before the call."""

    def __init__(self, runtime: Runtime, given: Expected, start: Array, atol: float | None) -> None:
        self._runtime, self._atol = runtime, atol
        self.expected = Expected(given.dtype, [runtime.xp.asarray(each) for each in given.answers])
        self._rms = runtime.scale(self.expected)
        self._backstop = np.inf if atol is None else backstop(start, given.answers[0], atol)

    def check(
        self, region: Region, tolerances: Mapping[str, float], copies: int
    ) -> tuple[float, float]:
        """The usual error and its tolerance, which is zero with `atol`. Raises if it is wrong."""
        if self._atol is not None:
            return self._check_close(region, self._atol, copies), 0.0
        tolerance = tolerances[region.buffer.name]
        worst = self._runtime.deviation(region, self.expected, self._rms, tolerance, copies)
        if worst.error <= tolerance:
            return worst.error, tolerance
        wrong = WrongResult(
            f"{element(region.buffer, worst.position)} {self._mismatch(region, worst)} "
            f"(error {worst.error:.3g}, limit {tolerance:g})"
        )
        wrong.error, wrong.error_limit = worst.error, tolerance
        raise wrong

    def _check_close(self, region: Region, atol: float, copies: int) -> float:
        runtime, expected, tolerance = self._runtime, self.expected, self._backstop
        worst = usual = runtime.deviation(region, expected, self._rms, tolerance, copies)
        rtol = RTOL if traits(expected.dtype).is_floating or atol >= 1 else 0.0
        reason = f"atol={atol:g} would pass an all-zero or unwritten output, so the limit is"
        reason += f" an error of {tolerance:.3g}"
        if usual.error <= tolerance:
            if usual.error <= rtol and usual.error * self._rms <= atol:
                return usual.error
            # On this scale, an error within RTOL is numpy.allclose.
            worst = runtime.deviation(region, expected, atol / RTOL, rtol, copies)
            if worst.error <= rtol:
                return usual.error
            reason = f"atol={atol:g}"
        place = f"element {worst.position} of {region.buffer.name}"
        wrong = WrongResult(f"{place} {self._mismatch(region, worst)} ({reason})")
        wrong.error = usual.error
        raise wrong

    def _mismatch(self, region: Region, worst: Deviation) -> str:
        at = slice(worst.position, worst.position + 1)
        got, *wanted = (
            str(self._runtime.to_host(array.reshape(-1)[at])[0])
            for array in (region.array(worst.copy), *self.expected.answers)
        )
        return f"is {got}, expected {' or '.join(dict.fromkeys(wanted))}"


def element(buffer: Buffer, position: int) -> str:
    index = np.unravel_index(position, buffer.shape)
    return f"{buffer.name}[{', '.join(map(str, index))}]" if index else buffer.name


def same_bytes(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)


class Workspace:
    def __init__(self, runtime: Runtime, problem: Problem, reference_config: Config) -> None:
        self.runtime, self.problem, self.reference_config = runtime, problem, reference_config
        with making_arrays(runtime, problem, reference_config) as (inputs, expected):
            self.layout = self._measure(inputs, expected)
        self.in_place = [name for name in expected if name in inputs]
        self.operand_bytes = sum(buffer.nbytes for buffer in self.layout.buffers)
        self.copies = self._count_copies()
        runtime.release()
        self._require_room(expected)

        self.outputs = {
            name: OutputCheck(runtime, output, inputs.get(name), problem.rules.atol)
            for name, output in expected.items()
        }
        self._unchecked = False  # whether there have been calls since the last check
        self._originals = {name: runtime.xp.asarray(inputs[name]) for name in self.in_place}
        self.operands: dict[str, Region] = {}
        self._seals: dict[str, object] = {}
        for buffer in self.layout.buffers:
            self._place(buffer, inputs.pop(buffer.name, None))
        runtime.release()

    def restore(self) -> None:
        for name, original in self._originals.items():
            self.runtime.load(self.operands[name], original)

    def reset(self, runnable: Runnable, poison: int) -> None:
        """Nothing that an earlier call left behind may help the next."""
        if self._unchecked:
            self._notice_writes()
        self._unchecked = True
        runnable.poison([name for name in self.outputs if name not in self.in_place], poison)
        self.restore()
        runnable.push()

    def check(
        self, runnable: Runnable, tolerances: Mapping[str, float], copies: int
    ) -> tuple[float, float]:
        """The error and tolerance of the output that is nearest to failing. Raises if one does."""
        runnable.collect()
        self._notice_writes()
        self._unchecked = False
        runnable.check_guards()
        if changed := self._changed_inputs():
            raise Trespass(f"changes its input {changed[0]}{self._first_change(changed[0])}")
        judged = [
            output.check(self.operands[name], tolerances, copies)
            for name, output in self.outputs.items()
        ]
        return max(judged, key=lambda pair: pair[0] / (pair[1] or 1), default=(0.0, 0.0))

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

    def _changed_inputs(self) -> list[str]:
        seal = self.runtime.seal
        return [name for name, old in self._seals.items() if seal(self.operands[name]) != old]

    def _notice_writes(self) -> None:
        if self.problem.rules.outputs_declared:
            return
        for name in self._changed_inputs():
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
        read_only = buffer.name not in self.outputs
        on_host = buffer.name in self.problem.operation.on_host
        region = self.runtime.region(buffer, self.copies, read_only, on_host)
        self.operands[buffer.name] = region
        if read_only:
            self.runtime.load(region, contents)
            self._seals[buffer.name] = self.runtime.seal(region)

    def _first_change(self, name: str) -> str:
        runtime, region = self.runtime, self.operands[name]
        original = runtime.to_host(self._input(name)).reshape(-1)
        for copy in range(region.copies):
            now = runtime.to_host(region.array(copy)).reshape(-1)
            changed = now.view(np.uint8) != original.view(np.uint8)
            if changed.any():
                at = int(changed.argmax()) // now.itemsize
                return f": {element(region.buffer, at)} is {now[at]!s}, expected {original[at]!s}"
        return ""
