"""Compile callables' Triton kernels ahead. Only a call can tell which kernels, with which types and
alignments: so each callable is rehearsed, with its launches noted and left out."""

import re
from concurrent.futures import BrokenExecutor, Future, wait

from kernelsweep.backends.triton_kernels import Deferred, Listing, compile_in_forks, deferring
from kernelsweep.bench.attempt import Attempt
from kernelsweep.bench.task import Candidate, Problem
from kernelsweep.core.device import Device
from kernelsweep.core.errors import CompileError, TrialError, Unavailable
from kernelsweep.core.libraries import not_installed

NO_TRITON = "it launches no Triton kernel, so nothing of it can be compiled"
NEEDS_GPU = re.compile(r"cuda|gpu|driver|AssertionError", re.IGNORECASE)


class Compiling:
    def __init__(self) -> None:
        self._needs: dict[str, list[Deferred] | TrialError] = {}  # of each call
        self._futures: dict[Deferred, Future[Listing]] = {}
        self._waiting: dict[Deferred, None] = {}
        self._has_kernels: dict[str, bool] = {}  # of each callable, by its first whole call

    def rehearse(self, attempt: Attempt, device: Device) -> None:
        problem, callee = attempt.workspace.problem, attempt.candidate.callee
        assert callee
        key, name = _key(problem, attempt.candidate, device), f"{problem.source} {callee.name}"
        if key in self._needs or not self._has_kernels.get(name, True):
            return
        found: list[Deferred] = []
        try:
            with deferring(device, device != attempt.workspace.runtime.device) as found:
                attempt.rehearse()
        except ModuleNotFoundError:
            self._needs[key] = not_installed("triton")
        except TrialError as fault:
            if fault.spoils_worker:
                raise
            self._needs[key] = found or fault  # or it only missed the results of those kernels
        else:
            self._needs[key] = found
            self._has_kernels.setdefault(name, bool(found))
        self._waiting |= dict.fromkeys(each for each in found if each not in self._futures)

    def start(self, cores: int) -> None:
        if work := list(self._waiting):
            self._futures.update(zip(work, compile_in_forks(work, cores), strict=True))
            self._waiting.clear()

    def wait(self, problem: Problem, candidate: Candidate, device: Device) -> None:
        """What fails is left for the call itself to meet."""
        if isinstance(needs := self._needs.get(_key(problem, candidate, device)), list):
            wait([self._futures[each] for each in needs if each in self._futures])

    def listings(self, problem: Problem, candidate: Candidate, device: Device) -> list[Listing]:
        needs = self._needs.get(_key(problem, candidate, device), [])
        if isinstance(needs, TrialError):
            words = str(needs).partition(": ")[2]  # without the path
            raise Unavailable(f"it needs a GPU: {needs}") if NEEDS_GPU.search(words) else needs
        if not needs:
            raise Unavailable(NO_TRITON)
        try:
            return [self._futures[each].result() for each in dict.fromkeys(needs)]
        except BrokenExecutor:
            raise CompileError("Triton's compiler crashed") from None


def _key(problem: Problem, candidate: Candidate, device: Device) -> str:
    return f"{problem.key} {candidate.callee} {device}"
