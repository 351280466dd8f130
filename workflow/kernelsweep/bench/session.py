"""What a worker does. A job calls these methods, or any function of a session, by name."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench import timing
from kernelsweep.bench.reference import making_arrays
from kernelsweep.bench.task import Candidate, Checked, Layout, Problem
from kernelsweep.bench.workspace import Workspace, same_bytes
from kernelsweep.core.device import Device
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
from kernelsweep.core.records import Config, Status, Trial, config_text
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Arrays
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import operand_buffers

# NaN and -1, then huge values: no element that is left unwritten can be right under both.
FIRST_POISON, SECOND_POISON = 0xFF, 0x7F
LONGEST_CPU_PASS_SECONDS = 0.03  # where the caller may ask for any number of samples


class Attempt:
    """One candidate on one workspace: checked, timed, and checked again."""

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
                self.runnable = runtime.bind_baseline(
                    baseline, problem.case.dimensions, workspace.operands, list(workspace.outputs)
                )

    @property
    def calls(self) -> int:
        """In each sample."""
        return self._rounds * self.runnable.copies

    def check_first_call(self) -> float:
        return self._check("", FIRST_POISON, 1, self.runnable.run)

    def check_second_call(self) -> None:
        self._check("on the second call: ", SECOND_POISON, 1, self.runnable.run)

    def check_replay(self) -> None:
        """Check the very graph that was timed."""
        replay = partial(self.runnable.replay, self._rounds, lead_in=False)
        self._check("on repeated calls: ", SECOND_POISON, self.runnable.copies, replay)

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
                passes = effort.sample_seconds / max(seconds * runnable.copies, 1e-9)
                self._rounds = min(math.ceil(passes), timing.MOST_ROUNDS)
                self._lead_in = seconds * self.calls < timing.LONG_REPLAY_SECONDS
                runnable.prepare(self._rounds)

    def shorten_pass(self, longest_seconds: float, call_seconds: float) -> None:
        affordable = int(longest_seconds / max(call_seconds, 1e-9))
        self.runnable.copies = max(1, min(self.runnable.copies, affordable))

    def sample(self) -> float:
        with self._faults():
            self.restore()
            return self.runnable.replay(self._rounds, self._lead_in)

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

    def _check(self, when: str, poison: int, copies: int, run: Callable[[], float]) -> float:
        with self._faults(when):
            self.workspace.reset(self.runnable, poison)
            seconds = run()
            judged = self.workspace.check(self.runnable, self._candidate.tolerances, copies)
            self._judged = max(self._judged, judged)
            if self._candidate.returns_outputs:
                written = self.workspace.written()
                if not any(same_bytes(written, each) for each in self._outputs.values()):
                    self._outputs[when] = written
        return seconds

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


class Session:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.finalists: dict[int, Attempt] = {}
        self._workspaces: dict[tuple[str, str], Workspace] = {}

    def device(self) -> Device:
        return self.runtime.device

    def workspace(self, problem: Problem, reference_config: Config) -> Workspace:
        """Edge cases are small and stay for as long as their operation; one timed case stays."""
        key = problem.key, config_text(reference_config)
        if key not in self._workspaces:
            self._workspaces = {
                other_key: other
                for other_key, other in self._workspaces.items()
                if repr(other.problem.source) == repr(problem.source)
                and not (problem.timed and other.problem.timed)
            }
            self._workspaces[key] = Workspace(self.runtime, problem, reference_config)
        return self._workspaces[key]

    def forget(self) -> None:
        self._workspaces.clear()

    def layout(self, problem: Problem, reference_config: Config) -> Layout:
        return self.workspace(problem, reference_config).layout

    def store(self, problem: Problem) -> list[Buffer]:
        assert problem.store
        self._workspaces.clear()
        with making_arrays(self.runtime, replace(problem, store=None), {}) as (inputs, expected):
            buffers = operand_buffers(problem.case, inputs, expected)
        problem.store.save(inputs, expected, self.runtime.to_host)
        return buffers

    def attempt(self, problem: Problem, candidate: Candidate) -> Attempt:
        return Attempt(self.workspace(problem, candidate.reference_config), candidate)

    def run_once(self, problem: Problem, candidate: Candidate) -> Arrays:
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_first_call()
            return attempt.workspace.written()

    def verify(self, problem: Problem, candidate: Candidate) -> Checked:
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_first_call()
            attempt.check_second_call()
            return attempt.outcome()

    def trial(self, problem: Problem, candidate: Candidate, best_us: float | None) -> Checked:
        """With a set number of samples, `times` has each in milliseconds."""
        kind, count = self.runtime.device.kind, problem.rules.samples
        effort = timing.SWEEP[kind]
        hopeless = timing.FAR_SLOWER * best_us / 1e6 if best_us and not count else math.inf
        with closing(self.attempt(problem, candidate)) as attempt:
            first_seconds = attempt.check_first_call()
            if count:
                effort = replace(effort, fewest=count, most=count, cap_seconds=math.inf)
            if count and kind == "cpu":
                attempt.shorten_pass(LONGEST_CPU_PASS_SECONDS, first_seconds)
            attempt.start_timing(effort, first_seconds)
            samples = timing.Samples(effort, attempt.calls, [attempt.sample()])
            while not samples.enough and min(samples.seconds) < hopeless:
                samples.seconds.append(attempt.sample())
            attempt.check_replay()
            checked = attempt.outcome()
        checked.trial.time_us, checked.trial.spread = samples.median * 1e6, samples.spread
        if count:
            checked.trial.extra["times"] = [each * 1e3 for each in samples.seconds]
        return checked

    def enter(self, problem: Problem, candidate: Candidate, number: int) -> int:
        """Check a finalist and make it ready to be sampled. Returns the calls in a sample."""
        attempt = self.finalists[number] = self.attempt(problem, candidate)
        attempt.start_timing(timing.FINAL[self.runtime.device.kind], attempt.check_first_call())
        return attempt.calls

    def sample(self, number: int) -> float:
        return self.finalists[number].sample()

    def finish(self, number: int) -> tuple[Checked, bool]:
        """Check a finalist once more. Also says whether its cache was cold: whether the copies
        that it rotates through push each other out."""
        attempt = self.finalists[number]
        attempt.check_replay()
        rotated = attempt.runnable.copies * attempt.workspace.operand_bytes
        return attempt.outcome(), rotated >= 2 * self.runtime.device.cache_bytes

    def dismiss(self) -> None:
        while self.finalists:
            self.finalists.popitem()[1].close()
        self.runtime.release()
