"""What a worker does. A job calls these methods, or any function of a session, by name."""

import math
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends import inductor
from kernelsweep.backends.crash import trace_crashes
from kernelsweep.backends.runtime import Runtime
from kernelsweep.backends.triton_kernels import Listing
from kernelsweep.bench import shortcuts, timing
from kernelsweep.bench.attempt import REPEATED, Attempt
from kernelsweep.bench.compiling import Compiling
from kernelsweep.bench.hard_sets import Evidence, HardSets
from kernelsweep.bench.reference import Reference
from kernelsweep.bench.shortage import MET, is_shortage, shortage
from kernelsweep.bench.task import Candidate, Checked, Declared, Layout, Problem, Step
from kernelsweep.bench.workspace import Workspace
from kernelsweep.core.device import Device
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.poison import Poison
from kernelsweep.core.reads import RECORDER, Lines
from kernelsweep.core.records import Config, config_text
from kernelsweep.declaration.operation import Arrays
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import operand_buffers

LONGEST_CPU_PASS_SECONDS = 0.03  # where the caller may ask for any number of samples
VARIED_BYTES = 2**26  # a second set of larger operands is made only for the final
KEPT_SHARE = {"gpu": 0.1, "cpu": 0.0}  # of the free memory, for an operation's other sizes
LIBRARY_BYTES = 2**32  # with less free, a library may quietly choose a slower algorithm


class Kept(NamedTuple):
    workspace: Workspace
    reads: Lines  # on which it rests, and so does every job that uses it


class HardProgress(NamedTuple):
    case: str | None  # which is next
    passed: Checked | None  # so far; None while the inputs of the case are being made


def _same_source(first: Problem, second: Problem) -> bool:
    return repr(first.source) == repr(second.source)


class Session:
    def __init__(self, runtime: Runtime, crash_file: Path) -> None:
        self.runtime, self._crash_file = runtime, crash_file
        self.finalists: dict[int, Attempt] = {}
        self._workspaces: dict[tuple[str, str], Kept] = {}
        self.compiling = Compiling()
        self._hard: dict[Workspace, HardSets] = {}
        self._has_moved = False

    def device(self) -> Device:
        return self.runtime.device

    def workspace(self, problem: Problem, reference_config: Config) -> Workspace:
        key = problem.key, config_text(reference_config)
        if key not in self._workspaces:
            self._keep(self._staying_beside(problem))
            try:
                made = Workspace(self.runtime, problem, reference_config)
            except (MemoryError, RuntimeError) as error:  # another process may take what was free
                if is_shortage(error):
                    raise shortage(error, self.runtime.free_bytes()) from error
                raise
            if problem.timed and made.operand_bytes <= VARIED_BYTES:
                made.vary()
            self._workspaces[key] = Kept(made, RECORDER.noted())
        workspace, reads = self._workspaces[key]
        RECORDER.note_again(reads)
        return workspace

    def _staying_beside(self, problem: Problem) -> list[Workspace]:
        """Edge cases are small and stay for as long as their operation. Timed ones stay for the
        next implementation's sweep, while they take little of the memory."""
        same = [w for w, _ in self._workspaces.values() if _same_source(w.problem, problem)]
        held = sum(each.held_bytes for each in same if each.problem.timed)
        room = KEPT_SHARE[self.runtime.device.kind] * self.runtime.free_bytes()
        fit = not problem.timed or (isinstance(problem.source, Declared) and held <= room)
        return [each for each in same if fit or not each.problem.timed]

    def _keep(self, staying: Collection[Workspace]) -> None:
        self._workspaces = {k: own for k, own in self._workspaces.items() if own[0] in staying}
        self._hard = {each: sets for each, sets in self._hard.items() if each in staying}

    def hard_sets(self, workspace: Workspace) -> HardSets:
        if workspace not in self._hard:
            self._hard[workspace] = HardSets(workspace)
        return self._hard[workspace]

    def forget(self, but_timed: bool = False) -> None:
        self.compiling = Compiling()
        timed = [w for w, _ in self._workspaces.values() if w.problem.timed and but_timed]
        self._keep([each for each in timed if isinstance(each.problem.source, Declared)])
        self._hard.clear()

    def layout(self, problem: Problem, reference_config: Config) -> Layout:
        return self.workspace(problem, reference_config).layout

    def ready_for_final(self, problem: Problem, reference_config: Config, seed: int) -> None:
        """Make all inputs that finalists meet. `seed` is the fresh one."""
        workspace = self.workspace(problem, reference_config)
        workspace.vary()
        workspace.expect(seed)

    def store(self, problem: Problem) -> list[Buffer]:
        assert problem.store
        self.forget()
        reference = Reference(self.runtime, replace(problem, store=None), {})
        inputs = reference.inputs()
        expected = reference.answers(inputs)
        problem.store.save(inputs, expected, self.runtime.to_host)
        return operand_buffers(problem.case, inputs, expected)

    def attempt(self, problem: Problem, candidate: Candidate) -> Attempt:
        if candidate.program and candidate.program.language in ("c", "fortran", "host"):
            trace_crashes(self._crash_file)
        workspace = self.workspace(problem, candidate.reference_config)
        if candidate.is_baseline and self.runtime.free_bytes() < LIBRARY_BYTES:
            MET.set()
        return Attempt(workspace, candidate)

    def compile_ahead(self, work: list[tuple[Problem, Candidate, Device]], cores: int) -> None:
        """The Triton kernels of these callables."""
        for problem, candidate, device in work:
            with suppress(Unavailable), closing(self.attempt(problem, candidate)) as attempt:
                self.compiling.rehearse(attempt, device)
        self.compiling.start(cores)

    def compile_baseline(self, problem: Problem, name: str) -> None:
        """Call one that uses `torch.compile`, so that its code is on disk for another worker."""
        self.forget()
        runtime, operands = self.runtime, {}
        for operand, array in Reference(runtime, problem, {}).inputs().items():
            operands[operand] = runtime.region(Buffer(operand, array.shape, array.dtype))
            runtime.load(operands[operand], array, range(1))
        runtime.release()
        baseline = problem.operation.baselines[name]
        bound = runtime.bind_callable(baseline, problem.case.dimensions, operands, [])
        with closing(bound), inductor.choices_forgotten():
            bound.run()
        runtime.release()

    def ready_for_callable(self, problem: Problem, candidate: Candidate) -> None:
        """Do what takes long but is not the callable's doing."""
        self.attempt(problem, candidate).close()

    def await_compiler(self, problem: Problem, candidate: Candidate) -> None:
        self.compiling.wait(problem, candidate, self.runtime.device)

    def listings(self, problem: Problem, candidate: Candidate, device: Device) -> list[Listing]:
        """Of a callable's Triton kernels, once `compile_ahead` has had it for an absent device."""
        self.attempt(problem, candidate).close()
        return self.compiling.listings(problem, candidate, device)

    def run_once(self, problem: Problem, candidate: Candidate) -> Arrays:
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_call()
            return attempt.workspace.written()

    def check_once(self, problem: Problem, candidate: Candidate) -> Checked:
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_call()
            return attempt.outcome()

    def verify(self, problem: Problem, candidate: Candidate) -> Checked:
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_call()
            attempt.check_call("on the second call: ")
            while attempt.checks < len(Poison) and (
                attempt.workspace.unset or attempt.runnable.scratch
            ):
                attempt.check_call(REPEATED)
            return attempt.outcome()

    def trial(self, problem: Problem, candidate: Candidate, best_us: float | None) -> Checked:
        """With a set number of samples, `times` has each in milliseconds."""
        kind, count = self.runtime.device.kind, problem.rules.samples
        effort = timing.SWEEP[kind]
        hopeless = timing.FAR_SLOWER * best_us / 1e6 if best_us and not count else math.inf
        with closing(self.attempt(problem, candidate)) as attempt, attempt.deferring():
            first_seconds = attempt.check_call()
            if count:
                effort = replace(effort, fewest=count, most=count, cap_seconds=math.inf)
            if count and kind == "cpu":
                attempt.shorten_pass(LONGEST_CPU_PASS_SECONDS, first_seconds)
            attempt.start_timing(effort, first_seconds)
            samples = timing.Samples(effort, attempt.calls)
            is_bare = attempt.runnable.is_mirrored
            while not samples.seconds or (not samples.enough and min(samples.seconds) < hopeless):
                samples.seconds.append(attempt.bare_sample() if is_bare else attempt.sample(False))
            if is_bare:
                attempt.sample()
            else:
                attempt.check_call(REPEATED)
            checked = attempt.outcome()
        checked.trial.time_us, checked.trial.spread = samples.time * 1e6, samples.spread
        if count:
            checked.trial.extra["times"] = [each * 1e3 for each in samples.seconds]
        return checked

    def stress(self, problem: Problem, candidate: Candidate, meets_fresh: bool) -> Checked:
        with closing(self.attempt(problem, candidate)) as attempt, attempt.deferring():
            seconds = attempt.check_call()
            attempt.shorten_pass(timing.LONGEST_PASS_SECONDS[self.runtime.device.kind], seconds)
            shortcuts.check_leftovers(attempt)
            shortcuts.stress(attempt)
            if meets_fresh and attempt.workspace.fresh:
                shortcuts.meet_unseen(attempt, attempt.workspace.fresh)
            return attempt.outcome()

    def repeats_itself(self, problem: Problem, candidate: Candidate) -> bool:
        workspace = self.workspace(problem, candidate.reference_config)
        return workspace.second is workspace.first and shortcuts.repeats_itself(
            workspace, lambda: self.attempt(problem, candidate)
        )

    def hard_values(
        self, problem: Problem, candidate: Candidate, after: str | None
    ) -> Iterator[Step]:
        """The cases that follow this one. A step's state is a `HardProgress`."""
        with closing(self.attempt(problem, candidate)) as attempt:
            attempt.check_call()
            sets = self.hard_sets(attempt.workspace)
            for name in sets.worth_trying(candidate.tolerances, after):
                yield Step(HardProgress(name, None), is_patient=True)
                if inputs := sets.get(name):
                    yield Step(HardProgress(name, attempt.outcome()))
                    attempt.check_call("", inputs)
            yield Step(HardProgress(None, attempt.outcome()))

    def remedy(self, problem: Problem, candidate: Candidate, name: str) -> str | None:
        """The domains that would rule a hard case out; None if the case does not count."""
        sets = self.hard_sets(self.workspace(problem, candidate.reference_config))
        if not sets.counts(name, candidate.tolerances):
            return None
        case = sets.cases.get(name)
        return ", ".join(f"{each}={case.remedy}" for each in case.changes) if case else ""

    def weigh(self, problem: Problem, candidate: Candidate, evidence: Evidence) -> Evidence:
        sets = self.hard_sets(self.workspace(problem, candidate.reference_config))
        return sets.weigh(candidate.tolerances, evidence)

    def enter(
        self,
        problem: Problem,
        candidate: Candidate,
        number: int,
        effort: timing.Effort | None = None,
    ) -> timing.Samples:
        """Check a finalist and make it ready to be sampled. Returns its samples, none as yet."""
        attempt = self.finalists[number] = self.attempt(problem, candidate)
        with attempt.deferring():
            effort = effort or timing.FINAL[self.runtime.device.kind]
            attempt.start_timing(effort, attempt.check_call())
            attempt.check_bounds()  # before another is called, which would be blamed
        depends_on_host = problem.operation.on_host or not attempt.runnable.captures
        if depends_on_host and self.runtime.device.kind == "gpu":
            effort = replace(effort, statistic=timing.Statistic.LOWEST_DECILE)
        return timing.Samples(effort, attempt.calls)

    def sample(self, number: int, placement: int = 0, is_settled: bool = False) -> float:
        """Finalists that are given the same `placement` in a row find their operands in the same
        physical memory. With 0, nothing moves."""
        attempt = self.finalists[number]
        if placement:
            self._has_moved = True
            attempt.relocate(placement, is_settled)
        return attempt.mirrored_sample() if attempt.runnable.is_mirrored else attempt.sample()

    def finish(self, number: int) -> tuple[Checked, bool]:
        """Check a finalist once more, as timing has left it. Also says whether its cache was cold:
        whether the copies that it rotates through push each other out."""
        self._stay()
        attempt = self.finalists[number]
        workspace, is_kernel = attempt.workspace, not attempt.candidate.is_baseline
        if attempt.runnable.is_mirrored:
            attempt.check_bounds()
        with attempt.deferring():
            if is_kernel:
                shortcuts.check_leftovers(attempt)
            checked = attempt.outcome()
            if is_kernel and workspace.fresh:
                shortcuts.meet_unseen(attempt, workspace.fresh)
                checked.trial.extra["fresh_seed"] = workspace.fresh.reference.problem.seed
        rotated = attempt.runnable.copies * workspace.operand_bytes
        return checked, rotated >= 2 * self.runtime.device.cache_bytes

    def dismiss(self) -> None:
        self._stay()
        while self.finalists:
            self.finalists.popitem()[1].close()
        self.runtime.release()

    def _stay(self) -> None:
        if self._has_moved:
            self._has_moved = False
            self.runtime.stay([each.runnable for each in self.finalists.values()])
