"""One candidate on one workspace: checked, timed, and checked again."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kernelsweep.backends.baseline import bind_baseline
from kernelsweep.bench import timing
from kernelsweep.bench.task import Candidate, Checked
from kernelsweep.bench.workspace import Workspace
from kernelsweep.core.errors import (
    InputError,
    LaunchError,
    MachineError,
    TrialError,
    Unavailable,
    WrongResult,
    describe,
    is_full_disk,
)
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Arrays

# NaN and -1, then huge values: no element that is left unwritten can be right under both.
FIRST_POISON, SECOND_POISON = 0xFF, 0x7F


class Attempt:
    def __init__(self, workspace: Workspace, candidate: Candidate) -> None:
        self.workspace, self._candidate = workspace, candidate
        self._judged = (0.0, 0.0)
        self._outputs: dict[str, Arrays] = {}
        self._rounds, self._lead_in = 1, False
        runtime, problem = workspace.runtime, workspace.problem
        with self._faults():
            if candidate.plan and candidate.program:
                self.runnable = runtime.bind(candidate.program, candidate.plan, workspace.operands)
            else:
                baseline = problem.operation.baselines[str(candidate.baseline)]
                dimensions, outputs = problem.case.dimensions, list(workspace.expected)
                self.runnable = bind_baseline(
                    runtime, baseline, dimensions, workspace.operands, outputs
                )

    @property
    def calls(self) -> int:
        """In each sample."""
        return self._rounds * self.runnable.copies

    def check_first_call(self) -> float:
        with self._checking("", FIRST_POISON, 1):
            seconds = self.runnable.run()
        return seconds

    def check_second_call(self) -> None:
        with self._checking("on the second call: ", SECOND_POISON, 1):
            self.runnable.run()

    def check_replay(self) -> None:
        """Check the very graph that was timed."""
        with self._checking("on repeated calls: ", SECOND_POISON, self.runnable.copies):
            self.runnable.replay(self._rounds, lead_in=False)

    def start_timing(self, effort: timing.Effort, first_seconds: float) -> None:
        runnable, workspace = self.runnable, self.workspace
        longest_pass = timing.LONGEST_PASS_SECONDS[workspace.runtime.device.kind]
        with self._faults():
            seconds = first_seconds
            if self._candidate.baseline or timing.LATENCY_SECONDS < seconds < longest_pass:
                self.restore()  # the first call may have compiled or allocated something
                seconds = min(seconds, runnable.run())
            self.shorten_pass(longest_pass, seconds)
            runnable.prepare(1)
            if seconds < effort.sample_seconds:
                seconds = self.sample()
            if not workspace.in_place:
                self._rounds = timing.rounds_for(effort, seconds * runnable.copies)
                self._lead_in = seconds * self.calls < timing.LONG_REPLAY_SECONDS
                runnable.prepare(self._rounds)

    def shorten_pass(self, longest_seconds: float, call_seconds: float) -> None:
        affordable = int(longest_seconds / max(call_seconds, 1e-9))
        self.runnable.copies = max(1, min(self.runnable.copies, affordable))

    def sample(self) -> float:
        with self._faults():
            self.restore()
            return self.runnable.replay(self._rounds, self._lead_in)

    @property
    def cold(self) -> bool:
        """Whether the copies that are rotated through push each other out of the cache."""
        rotated = self.runnable.copies * self.workspace.operand_bytes
        return rotated >= 2 * self.workspace.runtime.device.cache_bytes

    def outcome(self) -> Checked:
        error, tolerance = self._judged
        resources = dict(self.runnable.resources)
        trial = Trial({}, Status.OK, error=error, error_limit=tolerance, extra=resources)
        return Checked(trial, self._outputs)

    def close(self) -> None:
        self.runnable.close()

    def restore(self) -> None:
        """An in-place kernel would otherwise be timed on its own results."""
        if self.workspace.in_place:
            self.workspace.restore()
            self.runnable.restore(self.workspace.in_place)

    @contextmanager
    def _checking(self, when: str, poison: int, copies: int) -> Iterator[None]:
        with self._faults(when):
            self.workspace.reset(self.runnable, poison)
            yield
            judged = self.workspace.check(self.runnable, self._candidate.tolerances, copies)
            self._judged = max(self._judged, judged)
            if self._candidate.returns_outputs:
                written = self.workspace.written()
                if not any(same_bytes(written, each) for each in self._outputs.values()):
                    self._outputs[when] = written

    @contextmanager
    def _faults(self, when: str = "") -> Iterator[None]:
        try:
            yield
        except WrongResult as wrong:
            wrong.args = (f"{when}{wrong}",)
            raise
        except (TrialError, MachineError, InputError):
            raise
        except Exception as error:
            runtime = self.workspace.runtime
            runtime.synchronize()  # a library reports a lost context in words of its own
            if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
                free = runtime.free_bytes()
                raise Unavailable(f"out of memory: {error}; {free:,} bytes free") from error
            if not self._candidate.baseline or is_full_disk(error):
                raise
            place = where_raised(error, self.workspace.problem.operation.folder.parent)
            raise LaunchError(f"{place}: {describe(error)}"[:2000]) from error


def same_bytes(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)
