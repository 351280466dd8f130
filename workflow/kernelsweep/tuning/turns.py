"""Time several entries in turns, so that drift and heat touch all alike."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kernelsweep.bench import timing
from kernelsweep.bench.conditions import Conditions
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.bench.worker import PATIENCE_SECONDS
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import Trial

WARM_UP_ROUNDS = 2
LONGEST_REST_SECONDS = 0.005


class _WorkerLost(Exception):
    """An entry took the worker with it, and with it all the others."""


def time_in_turns(executor: Executor, problem: Problem, entries: Sequence[Entry]) -> list[Trial]:
    """A trial for each entry, with `samples`, `clock_mhz` and `flags` among its extra columns."""
    executor.compile_ahead(problem, entries)
    faults: dict[int, Trial] = {}
    while True:
        try:
            results = _Turns(executor, problem, entries, faults).run()
        except _WorkerLost:
            continue
        return [faults.get(number) or results[number] for number in range(len(entries))]


class _Turns:
    def __init__(
        self,
        executor: Executor,
        problem: Problem,
        entries: Sequence[Entry],
        faults: dict[int, Trial],
    ) -> None:
        self._executor, self._problem = executor, problem
        self._entries, self._faults = entries, faults
        self._samples: dict[int, timing.Samples] = {}
        self._conditions = Conditions(executor.hardware)
        self._order = random.Random(problem.seed)

    def run(self) -> dict[int, Trial]:
        for number in range(len(self._entries)):
            if number not in self._faults:
                self._enter(number)
        self._conditions.read_processes()
        for _ in range(WARM_UP_ROUNDS):
            self._round()
            for samples in self._samples.values():
                if sum(samples.seconds) * samples.calls < timing.LONG_REPLAY_SECONDS:
                    samples.seconds.clear()
        while not all(samples.enough for samples in self._samples.values()):
            self._round()
        self._conditions.read_processes()
        results = {}
        for number in list(self._samples):
            with self._blame(number):
                results[number] = self._finish(number)
        self._executor.worker.call(Session.dismiss)
        return results

    def _enter(self, number: int) -> None:
        executor = self._executor
        with self._blame(number):
            candidate = executor.candidate(self._problem, self._entries[number])
            executor.load(self._problem, candidate)
            # A baseline's first call may compile for a minute.
            timeout = max(executor.timeout, PATIENCE_SECONDS if candidate.baseline else 0)
            calls = executor.worker.call(
                Session.enter, number, self._problem, candidate, timeout=timeout
            )
            self._samples[number] = timing.Samples(timing.FINAL[executor.hardware.kind], calls)

    def _round(self) -> None:
        """Those that are already stable go on with the rest, to see the same conditions."""
        turns = [number for number, samples in self._samples.items() if not samples.exhausted]
        self._order.shuffle(turns)
        for number in turns:
            samples = self._samples[number]
            with self._blame(number):
                timeout = self._executor.timeout
                seconds = self._executor.worker.call(Session.sample, number, timeout=timeout)
                samples.seconds.append(seconds)
                if self._executor.hardware.kind == "gpu":
                    # Without rests, the power limit slows whichever follows the hottest kernel.
                    time.sleep(min(2 * seconds * samples.calls, LONGEST_REST_SECONDS))
        self._conditions.read_clocks()

    def _finish(self, number: int) -> Trial:
        executor, samples = self._executor, self._samples[number]
        checked, cold = executor.worker.call(Session.finish, number, timeout=executor.timeout)
        trial = executor.accept(self._problem, self._entries[number], checked)
        extra = {
            "samples": len(samples.seconds),
            "clock_mhz": self._conditions.clock_mhz,
            "flags": ",".join(self._conditions.flags + ([] if cold else ["warm"])),
        }
        return replace(
            trial,
            time_us=samples.median * 1e6,
            spread=samples.spread,
            extra=trial.extra | extra,
        )

    @contextmanager
    def _blame(self, number: int) -> Iterator[None]:
        try:
            yield
        except TrialError as fault:
            self._faults[number] = fault.as_trial(self._entries[number].config)
            self._samples.pop(number, None)
            if fault.spoils_worker:
                raise _WorkerLost from fault
