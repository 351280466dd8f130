"""Run a baseline: a Python function that calls a library."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernelsweep.backends.cpu import HostRunnable
from kernelsweep.backends.library_calls import LibraryCalls
from kernelsweep.backends.runtime import Operands, Runnable, Runtime
from kernelsweep.declaration.operation import Baseline


def bind_baseline(
    runtime: Runtime,
    baseline: Baseline,
    values: Mapping[str, Any],
    operands: Operands,
    outputs: Sequence[str],
) -> Runnable:
    calls = LibraryCalls(runtime, baseline, values, operands, outputs)
    if runtime.device.kind == "cpu":
        return HostBaseline(calls, operands)
    from kernelsweep.backends.cuda_baseline import CudaBaseline

    return CudaBaseline(runtime, calls, operands, baseline.capture)


class HostBaseline(HostRunnable):
    def __init__(self, calls: LibraryCalls, operands: Operands) -> None:
        super().__init__(operands)
        self._calls = calls

    def call(self, copy: int) -> None:
        self._calls(copy)

    def prepare(self, rounds: int) -> None:
        self._calls.prepare(self.copies)

    def collect(self) -> None:
        self._calls.collect()
