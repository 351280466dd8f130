"""What a worker does. A job calls these methods, or any function of a session, by name."""

import math
from contextlib import closing
from dataclasses import replace

from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench import timing
from kernelsweep.bench.attempt import Attempt
from kernelsweep.bench.reference import expected_for
from kernelsweep.bench.task import Candidate, Checked, Layout, Problem
from kernelsweep.bench.workspace import Workspace, array_library, making_arrays
from kernelsweep.core.device import Device
from kernelsweep.core.records import Config, config_text
from kernelsweep.declaration.operation import Arrays
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import operand_buffers

LONGEST_CPU_PASS_SECONDS = 0.03  # where the caller may ask for any number of samples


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
        fresh, xp = replace(problem, store=None), array_library(self.runtime, problem)
        with making_arrays(self.runtime, problem):
            inputs = fresh.inputs(xp)
            expected = expected_for(self.runtime, fresh, inputs, xp, {})
        problem.store.save(inputs, expected, self.runtime.to_host)
        return operand_buffers(problem.case, inputs, expected)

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

    def enter(self, number: int, problem: Problem, candidate: Candidate) -> int:
        """Check a finalist and make it ready to be sampled. Returns the calls in a sample."""
        attempt = self.finalists[number] = self.attempt(problem, candidate)
        attempt.start_timing(timing.FINAL[self.runtime.device.kind], attempt.check_first_call())
        return attempt.calls

    def sample(self, number: int) -> float:
        return self.finalists[number].sample()

    def finish(self, number: int) -> tuple[Checked, bool]:
        """Check a finalist once more. Also says whether its cache was cold."""
        attempt = self.finalists[number]
        attempt.check_replay()
        return attempt.outcome(), attempt.cold

    def dismiss(self) -> None:
        while self.finalists:
            self.finalists.popitem()[1].close()
        self.runtime.release()
