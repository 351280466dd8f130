"""Time several entries in turns, so that drift and heat touch all alike."""

import itertools
import math
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from kernelsweep.bench import timing
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.bench.timing import Conditions
from kernelsweep.bench.worker import Worker
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import UNCAPTURED, Trial, has_flag
from kernelsweep.declaration.contenders import Baseline

WARM_UP_ROUNDS = 2
CALLS_TO_FINISH = 4  # timeouts, for the checks after the last sample
LONGEST_REST_SECONDS = 0.005
CLOSE = 0.02  # times that differ by less might change places


class _WorkerLost(Exception):
    """An entry took the worker with it, and with it all the others."""


class Turns:
    def __init__(
        self, executor: Executor, problem: Problem, entries: Sequence[Entry], seed: int
    ) -> None:
        self._fresh_seed = seed
        self._executor, self._problem, self._entries = executor, problem, entries
        self._faults: dict[int, Trial] = {}
        self.effort = timing.FINAL[executor.hardware.kind]

    def run(self) -> list[Trial]:
        """A trial for each entry, with `samples`, `clock_mhz` and `flags` among its columns."""
        self._executor.compile_ahead(self._problem, self._entries)
        if len(groups := self._groups()) > 1:
            trials: dict[int, Trial] = {}
            for group in groups[::-1]:
                entries = [self._entries[number] for number in group]
                turns = Turns(self._executor, self._problem, entries, self._fresh_seed)
                trials.update(zip(group, turns.run(), strict=True))
            return [trials[number] for number in range(len(self._entries))]
        while True:
            with suppress(_WorkerLost):
                return self._attempt()

    def run_alike(self) -> list[Trial]:
        """If a kernel or the best rival cannot be captured, all are also timed without a graph."""
        trials = self.run()
        right = [n for n, trial in enumerate(trials) if trial.ok]
        kernels = [n for n in right if not isinstance(self._entries[n].contender, Baseline)]
        rivals = [n for n in right if getattr(self._entries[n].contender, "rival", False)]
        rivals.sort(key=lambda n: trials[n].time_us or 0)
        if rivals and any(has_flag(trials[n].extra, UNCAPTURED) for n in kernels + rivals[:1]):
            entries = [replace(self._entries[n], capture=False) for n in right]
            again = Turns(self._executor, self._problem, entries, self._fresh_seed).run()
            for number, trial in zip(right, again, strict=True):
                trials[number].extra["uncaptured_time_us"] = trial.time_us
                trials[number] = trials[number] if trial.ok else trial
        return trials

    def fits_at_once(self) -> bool:
        return len(self._groups()) <= 1

    def has_enough(self) -> bool:
        return all(samples.enough for samples in self._contending().values())

    def due(self) -> list[int]:
        """An entry whose time is settled goes on beside any that it will be held against, so that
        both see the same conditions: one that is close, or the fastest of the other kind."""
        contending = self._contending()
        unsettled = [number for number, samples in contending.items() if not samples.enough]
        times = {number: each.time for number, each in contending.items() if each.seconds}
        fastest = {
            isinstance(self._entries[number].contender, Baseline): number
            for number in sorted(times, key=times.__getitem__, reverse=True)
            if getattr(self._entries[number].contender, "rival", True)
        }.values()

        def are_compared(one: int, other: int) -> bool:
            is_close = other in times and math.isclose(times[one], times[other], rel_tol=CLOSE)
            return is_close or (one in fastest and other in fastest)

        return [
            number
            for number, samples in contending.items()
            if number in unsettled
            or (not samples.exhausted and any(are_compared(number, each) for each in unsettled))
        ]

    def _contending(self) -> dict[int, timing.Samples]:
        """Without the configurations that have lost to another of their implementation."""
        names = {number: self._entries[number].contender.name for number in self.samples}
        return {
            number: own
            for number, own in self.samples.items()
            if not any(own.has_lost_to(self.samples[n]) for n in names if names[n] == names[number])
        }

    def _groups(self) -> list[list[int]]:
        """As many workers as fit into memory at once. Entries of the usual worker are in each."""
        source, room = self._problem.source, len(self._entries)
        places = [source.process_of(each.contender, each.config) for each in self._entries]
        if apart := list(filter(None, dict.fromkeys(places))):
            with suppress(TrialError):
                layout = self._executor.layout(self._problem, {})
                room = self._executor.apart.room_for(layout.operand_bytes)
        return [
            [n for n, place in enumerate(places) if place in (None, *apart[start : start + room])]
            for start in range(0, len(apart), max(room, 1))
        ]

    def _attempt(self) -> list[Trial]:
        """From the start, without those that have failed so far."""
        self.samples: dict[int, timing.Samples] = {}
        self._workers: dict[int, Worker] = {}
        self._conditions = Conditions(self._executor.hardware)
        self._order = random.Random(self._problem.seed)
        for number in range(len(self._entries)):
            if number not in self._faults:
                self._enter(number)
        self._conditions.read_processes(self._executor.processes)
        for _ in range(WARM_UP_ROUNDS):
            self._round()
            for samples in self.samples.values():
                if sum(samples.seconds) * samples.calls < timing.LONG_REPLAY_SECONDS:
                    samples.seconds.clear()
        placements = itertools.count(1)
        while not self.has_enough():
            self._round(next(placements))
        self._conditions.read_processes(self._executor.processes)
        results = {}
        for number in list(self.samples):
            with self._blame(number):
                results[number] = self._finish(number)
        for worker in dict.fromkeys(self._workers.values()):
            if worker.is_running:
                worker.call(Session.dismiss)
        return [self._faults.get(number) or results[number] for number in range(len(self._entries))]

    def _enter(self, number: int) -> None:
        executor, entry, seed = self._executor, self._entries[number], self._fresh_seed
        with self._blame(number):
            samples = executor.call(
                Session.enter, self._problem, entry, number, self.effort, fresh_seed=seed
            )
            self._workers[number] = executor.worker_for(self._problem, entry)
            self.samples[number] = samples

    def _round(self, placement: int = 0) -> None:
        turns = self.due()
        self._order.shuffle(turns)
        for number in turns:
            samples = self.samples[number]
            with self._blame(number):
                timeout, begun = self._executor.timeout, time.monotonic()
                seconds = self._workers[number].call(
                    Session.sample, number, placement, samples.enough, timeout=timeout
                )
                samples.seconds.append(seconds)
                samples.elapsed += (elapsed := time.monotonic() - begun)
                if self._executor.hardware.kind == "gpu":
                    # Without rests, the power limit slows whichever follows the hottest kernel.
                    busy = 2 * seconds * samples.calls  # with the lead-in
                    rested = max(elapsed - busy, 0)  # during the checks
                    time.sleep(max(min(busy, LONGEST_REST_SECONDS) - rested, 0))
        self._conditions.read_clocks()

    def _finish(self, number: int) -> Trial:
        executor, samples = self._executor, self.samples[number]
        timeout = CALLS_TO_FINISH * executor.timeout
        checked, cold = self._workers[number].call(Session.finish, number, timeout=timeout)
        trial = executor.accept(self._problem, self._entries[number], checked)
        flags = [*self._conditions.flags, trial.extra.get("flags"), None if cold else "warm"]
        extra = trial.extra | {
            "samples": len(samples.seconds),
            "clock_mhz": self._conditions.clock_mhz,
            "flags": ",".join(filter(None, flags)),
        }
        return replace(trial, time_us=samples.time * 1e6, spread=samples.spread, extra=extra)

    @contextmanager
    def _blame(self, number: int) -> Iterator[None]:
        try:
            yield
        except TrialError as fault:
            self._faults[number] = self._executor.failed(
                self._problem, self._entries[number], fault
            )
            self.samples.pop(number, None)
            if fault.spoils_worker:
                raise _WorkerLost from fault
