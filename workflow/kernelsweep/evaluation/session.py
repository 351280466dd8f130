"""What a worker does. A job calls these methods, or any function of a session, by name."""

from contextlib import closing
from dataclasses import replace

from kernelsweep import timing
from kernelsweep.backends.runtime import Runtime
from kernelsweep.device import Device
from kernelsweep.evaluation.attempt import Attempt
from kernelsweep.evaluation.reference import expected_for
from kernelsweep.evaluation.task import Candidate, Layout, Problem
from kernelsweep.evaluation.workspace import Workspace, array_library, making_arrays
from kernelsweep.plan import Buffer
from kernelsweep.problem import operand_buffers
from kernelsweep.records import Config, Trial, config_text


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
                if other.problem.folder == problem.folder
                and not (problem.timed and other.problem.timed)
            }
            workspace_type = problem.workspace_type or Workspace
            self._workspaces[key] = workspace_type(self.runtime, problem, reference_config)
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

    def verify(self, problem: Problem, candidate: Candidate) -> Trial:
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_first_call()
            attempt.check_second_call()
            return attempt.outcome()

    def trial(self, problem: Problem, candidate: Candidate, best_us: float | None) -> Trial:
        effort = timing.SWEEP[self.runtime.device.kind]
        hopeless = timing.FAR_SLOWER * best_us / 1e6 if best_us else float("inf")
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.start_timing(effort, attempt.check_first_call())
            samples = timing.Samples(effort, attempt.calls, [attempt.sample()])
            while not samples.enough and min(samples.seconds) < hopeless:
                samples.seconds.append(attempt.sample())
            attempt.check_replay()
            return replace(attempt.outcome(), time_us=samples.median * 1e6, spread=samples.spread)

    def enter(self, number: int, problem: Problem, candidate: Candidate) -> int:
        """Check a finalist and make it ready to be sampled. Returns the calls in a sample."""
        attempt = self.finalists[number] = self.attempt(problem, candidate)
        attempt.start_timing(timing.FINAL[self.runtime.device.kind], attempt.check_first_call())
        return attempt.calls

    def sample(self, number: int) -> float:
        return self.finalists[number].sample()

    def finish(self, number: int) -> tuple[Trial, bool]:
        """Check a finalist once more. Also says whether its cache was cold."""
        attempt = self.finalists[number]
        attempt.check_replay()
        return attempt.outcome(), attempt.cold

    def dismiss(self) -> None:
        while self.finalists:
            self.finalists.popitem()[1].close()
        self.runtime.release()
