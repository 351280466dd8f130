"""One candidate on one workspace. Each call that is timed for a result is also checked."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from kernelsweep.backends.callables import fault_of
from kernelsweep.backends.isolation import Isolation
from kernelsweep.bench import timing
from kernelsweep.bench.input_set import Errors, InputSet
from kernelsweep.bench.shortage import is_shortage, shortage
from kernelsweep.bench.task import Candidate, Checked
from kernelsweep.bench.workspace import Arrangement, Workspace, same_bytes
from kernelsweep.core.errors import (
    InputError,
    MachineError,
    NotVerified,
    Trespass,
    TrialError,
    WrongResult,
    is_full_disk,
)
from kernelsweep.core.poison import Poison
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration.operation import Arrays
from kernelsweep.declaration.plan import Buffer

REPEATED = "on repeated calls: "
GLIMPSED_BYTES = 256
MOST_OUTPUTS = 8  # different ones that go back for a check in the job's process


class Attempt:
    def __init__(self, workspace: Workspace, candidate: Candidate) -> None:
        self.workspace, self.candidate = workspace, candidate
        self.checks = 0  # each with another poison
        self._errors, self._outputs = Errors(), list[tuple[str, Arrays]]()
        self._rounds, self._defers = 1, False
        self._lead_ins: tuple[int, ...] = ()
        self._pushed: Arrangement | None = None  # what a mirror of the operands holds
        self._poisons, self._isolation = itertools.cycle(Poison), Isolation()
        # Only our own code runs on the host for a CUDA plan.
        is_cuda = candidate.program and candidate.program.language == "cuda"
        self._isolated = nullcontext if is_cuda else self._isolation.entered
        self._places = random.Random(workspace.problem.seed)
        runtime, problem = workspace.runtime, workspace.problem
        for name, tolerance in candidate.tolerances.items():
            if tolerance >= 1 and not problem.operation.own_comparison:
                raise NotVerified(f"zeros would pass as {name}, whose tolerance is {tolerance:g}")
        with self._faults(), self._isolated():
            if candidate.plan and candidate.program:
                self.runnable = runtime.bind(candidate.program, candidate.plan, workspace.operands)
            else:
                callee = candidate.callee
                assert callee
                values = {**problem.case.dimensions, **callee.config}
                self.runnable = runtime.bind_callable(
                    callee.declared_in(problem), values, workspace.operands, list(workspace.outputs)
                )
        self.runnable.captures &= candidate.capture

    @property
    def calls(self) -> int:
        """In each sample."""
        return self._rounds * self.runnable.copies

    def check_call(
        self, when: str = "", inputs: InputSet | None = None, partly: bool = False
    ) -> float:
        """One call on the first copy, which is loaded with `inputs` if they are given. With
        `partly`, one element of each output is poisoned, and the rest is the last call's."""
        workspace, runnable, poison = self.workspace, self.runnable, next(self._poisons)
        arrangement = (inputs, *workspace.held[1:]) if inputs else self._arrangement()
        unset = [self._element_of(each) if partly else each for each in workspace.unset]
        with self._faults(when):
            self._stage(arrangement, anew=inputs is not None, first_only=True)
            runnable.poison(unset, poison, range(1))
            workspace.runtime.soil(poison)
            watched = self._watched()
            with self._calling():
                seconds = runnable.run()
                glimpse = {name: each.tobytes() for name, each in watched.items()}
            self._collect(first_only=True)
            try:
                self._check(when, 1, poison, thorough=True, first_only=self._defers)
            finally:  # a wrong element may be right by the time that its message is made
                own = watched.keys() - runnable.returned
                if any(watched[name].tobytes() != glimpse[name] for name in own):
                    raise Trespass("goes on writing its outputs after it has returned")
            if self.checks == 1:
                self.require_no_busy_thread()
        return seconds

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """In here, a single call's check leaves the other copies' inputs until the end."""
        self._defers = True
        try:
            yield
        finally:
            self._defers = False
            if self.workspace.has_unchecked_copies:
                with self._faults():
                    self.workspace.check_bounds(self.runnable)

    def start_timing(self, effort: timing.Effort, first_seconds: float) -> None:
        """Find how many calls fill a sample. No time that this takes is a result."""
        runnable, workspace = self.runnable, self.workspace
        longest_pass = timing.LONGEST_PASS_SECONDS[workspace.runtime.device.kind]
        is_callable = self.candidate.callee is not None
        # A time that is too long here makes samples too short to hide the host's latency.
        is_careful = runnable.is_queued and (is_callable or effort.is_final)
        tries = timing.CALIBRATIONS if is_careful else 1
        with self._faults(), self._calling():
            seconds, longest = first_seconds, math.inf if is_careful else longest_pass
            # The first call may have compiled or allocated something.
            if is_callable or timing.LATENCY_SECONDS < seconds < longest:
                seconds = self._least(runnable.run, tries, seconds)
            self.shorten_pass(longest_pass, seconds)
            runnable.prepare(1)
            may_be_python = is_careful and is_callable and seconds < timing.PYTHON_SECONDS
            if may_be_python or seconds < effort.sample_seconds:
                seconds = self._least(lambda: runnable.replay(1), tries)
            if not workspace.in_place:
                passes = effort.sample_seconds / max(seconds * runnable.copies, 1e-9)
                self._rounds = min(math.ceil(passes), timing.MOST_ROUNDS)
                runnable.prepare(self._rounds)
            is_short = seconds * self.calls < timing.LONG_REPLAY_SECONDS
            if is_short and (runnable.is_queued or not workspace.in_place):
                self._lead_ins = timing.LEAD_INS
        workspace.runtime.await_quiet()

    def relocate(self, placement: int, is_settled: bool) -> None:
        """Where memory lies moves some times by several percent, so a final's samples each have
        another placement. A time that `is_settled` needs no new ones for its temporaries."""
        with self._faults():
            self.workspace.relocate(placement)
            self.runnable.relocate()
            if self._lead_ins and self.runnable.has_temporaries:
                with self._calling():
                    self.runnable.relocate_temporaries(self._rounds, not is_settled)

    def shorten_pass(self, longest_seconds: float, call_seconds: float) -> None:
        affordable = int(longest_seconds / max(call_seconds, 1e-9))
        self.runnable.copies = max(1, min(self.runnable.copies, affordable))

    def sample(self, thorough: bool = True) -> float:
        """The seconds of a call, in a replay whose outputs are then compared in every copy. Unless
        it is `thorough`, the guards and the inputs wait for a later check."""
        return self._replay(self._arrangement(), self._rounds, bool(self._lead_ins), thorough)

    def mirrored_sample(self) -> float:
        """Moving the inputs would take far longer than the sample, so they stay as they were last
        pushed. What is done to them stays in the mirror too, until `check_bounds`."""
        workspace, runnable, poison = self.workspace, self.runnable, next(self._poisons)
        assert self._pushed
        with self._faults(REPEATED):
            workspace.arrange(self._pushed)
            runnable.restore(workspace.in_place)
            seconds = self._poisoned_replay(poison, self._rounds, bool(self._lead_ins))
            runnable.collect_only(workspace.outputs)
            self._check(REPEATED, runnable.copies, poison, thorough=True)
        return seconds

    def check_pass(self, arrangement: Arrangement) -> None:
        """One call on each copy, so that every call is seen."""
        self._replay(arrangement, 1, lead_in=False, thorough=True)

    def bare_sample(self) -> float:
        """Nothing else runs and nothing is checked, for measures that would count the checks."""
        with self._faults(), self._calling():
            self.restore()
            if self._lead_ins and not self.workspace.in_place:
                self.runnable.lead_in(self._rounds)
            return self.runnable.replay(self._rounds)

    def bare_call(self) -> float:
        with self._faults(), self._calling():
            return self.runnable.run()

    def run_on(self, inputs: InputSet) -> Arrays:
        """The bytes that one call writes, for inputs that have no answers."""
        with self._faults():
            self._stage((inputs, *self.workspace.held[1:]))
            self.runnable.poison(self.workspace.unset, Poison.NAN, range(1))
            with self._calling():
                self.runnable.run()
            self.check_bounds()
        return self.workspace.written()

    def rehearse(self) -> None:
        """One call whose outputs do not matter."""
        with self._faults():
            self._stage(self.workspace.held)
            try:
                with self._calling():
                    self.runnable.run()
            finally:
                self.workspace.check_bounds(self.runnable)  # or the next would be blamed

    def check_bounds(self) -> None:
        with self._faults():
            if self.runnable.is_mirrored and self._pushed:
                self.workspace.arrange(self._pushed)
            self._collect()
            self.workspace.check_bounds(self.runnable)

    def require_no_busy_thread(self) -> None:
        if self.runnable.is_native and self._isolation.has_busy_threads():
            raise Trespass("leaves a thread running, whose work would not be in its time")

    def outcome(self) -> Checked:
        error, tolerance, small = self._errors
        extra = dict(self.runnable.resources) | ({} if small is None else {"small_error": small})
        trial = Trial({}, Status.OK, error=error, error_limit=tolerance, extra=extra)
        return Checked(trial, self._outputs)

    def close(self) -> None:
        if self.runnable.is_native and self._isolation.has_left_threads():
            self.runnable.keep_loaded()
        self.runnable.close()

    def restore(self) -> None:
        """An in-place kernel would otherwise be timed on its own results."""
        self.workspace.restore(self.workspace.copies)
        if self.workspace.in_place:
            self.runnable.restore(self.workspace.in_place)

    def _least(self, measure: Callable[[], float], tries: int, least: float = math.inf) -> float:
        """Any time may hold an interruption, so the tries go on until one is confirmed."""
        for _ in range(tries):
            self.restore()
            earlier, least = least, min(least, measure())
            if least > timing.CONFIRMING * earlier:
                break
        return least

    def _arrangement(self) -> Arrangement:
        """The first copy changes its inputs from check to check, but not under a baseline, whose
        set-up may have read them."""
        first, second, _ = usual = self.workspace.usual
        return (
            (second, second, first) if self.checks % 2 and not self.candidate.is_baseline else usual
        )

    def _stage(
        self, arrangement: Arrangement, anew: bool = False, first_only: bool = False
    ) -> None:
        self.workspace.arrange(arrangement, anew, first_only)
        others_are_there = self._pushed is not None and self._pushed[1:] == arrangement[1:]
        self.runnable.push(first_only and others_are_there)
        self._pushed = arrangement

    def _replay(
        self, arrangement: Arrangement, rounds: int, lead_in: bool, thorough: bool
    ) -> float:
        poison = next(self._poisons)
        with self._faults(REPEATED):
            self._stage(arrangement)
            seconds = self._poisoned_replay(poison, rounds, lead_in)
            self._collect()
            self._check(REPEATED, self.runnable.copies, poison, thorough)
        return seconds

    def _poisoned_replay(self, poison: Poison, rounds: int, lead_in: bool) -> float:
        runnable, unset = self.runnable, self.workspace.unset
        runnable.poison(unset, poison, range(runnable.copies))
        with self._calling():
            if not lead_in:
                return runnable.replay(rounds)
            for replays in self._lead_ins:
                if replays != self._lead_ins[0]:
                    self.restore()
                for _ in range(replays):
                    called = runnable.lead_in(rounds)
                    self.restore()
                runnable.poison(unset, poison, called)
                seconds = runnable.replay(rounds)
                if not runnable.was_late:
                    return seconds
            self._lead_ins = self._lead_ins[:1]  # the host takes as long to submit it as it runs
            return seconds

    def _check(
        self, when: str, copies: int, poison: Poison, thorough: bool, first_only: bool = False
    ) -> None:
        workspace, candidate = self.workspace, self.candidate
        self.checks += 1
        if thorough:
            workspace.check_bounds(self.runnable, first_only)
        try:
            found = workspace.check_outputs(candidate.tolerances, copies, poison)
        except WrongResult:
            workspace.check_bounds(self.runnable)  # or the next kernel would be blamed
            raise
        # The error that is published is that of the problem's own inputs.
        usual = max(self._errors[:2], found.get(workspace.first, self._errors)[:2])
        small = [each.small for each in (self._errors, *found.values()) if each.small is not None]
        self._errors = Errors(*usual, max(small, default=None))
        if candidate.returns_outputs and thorough and len(self._outputs) < MOST_OUTPUTS:
            written = workspace.written()
            if not any(same_bytes(written, each) for _, each in self._outputs):
                self._outputs.append((when, written))

    def _collect(self, first_only: bool = False) -> None:
        with self._calling() if self.candidate.callee else nullcontext():  # it may have a `finish`
            self.runnable.collect_only(list(self.runnable.regions), first_only)

    def _element_of(self, output: Buffer) -> Buffer:
        at = self._places.randrange(max(output.size, 1))
        return replace(output, shape=(output.size,))[at : at + 1]

    def _watched(self) -> Arrays:
        """A few bytes of each output, which can be read before a thread that was left ends."""
        workspace = self.workspace
        is_on_host = self.runnable.is_native and workspace.runtime.device.kind == "cpu"
        if not is_on_host or workspace.problem.operation.canonical_form:
            return {}
        outputs = {name: workspace.operands[name].data(0) for name in workspace.outputs}
        return {n: each[:: -(each.size // GLIMPSED_BYTES | 1)] for n, each in outputs.items()}

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._isolated():
            yield
        self.runnable.settle()

    @contextmanager
    def _faults(self, when: str = "") -> Iterator[None]:
        try:
            yield
        except WrongResult as wrong:
            wrong.amend(before=when)
            # A thread that is left may yet write where the next kernel does.
            if not self.candidate.is_baseline and self._isolation.has_left_threads():
                wrong.spoils_worker = True
            raise
        except (TrialError, MachineError, InputError):
            raise
        except Exception as error:
            runtime = self.workspace.runtime
            runtime.synchronize()  # a library reports a lost context in words of its own
            if is_shortage(error):
                raise shortage(error, runtime.free_bytes()) from error
            if not self.candidate.callee or is_full_disk(error):
                raise
            raise fault_of(error, self.workspace.problem.operation.folder.parent) from error
