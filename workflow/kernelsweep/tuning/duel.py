"""Time the old and the new finalists of an implementation in turns, until it is clear whether its
best time has changed."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.shortcuts import fresh_seed
from kernelsweep.bench.task import Problem
from kernelsweep.results.analysis.intervals import FEWEST_ROUNDS, Ratio, ratio_of_best
from kernelsweep.tuning.turns import Turns

GROWTH = 1.4  # of the rounds between two looks: each look is a chance to decide wrongly
MOST_ROUNDS = 10_000
SAMPLE_SECONDS = 1e-3  # less than a time slice, so that some are not interrupted on a busy CPU


class Duel(Turns):
    """The old entries come first."""

    def __init__(
        self,
        executor: Executor,
        problem: Problem,
        old: Sequence[Entry],
        new: Sequence[Entry],
        threshold: float,
        most_seconds: float,
    ) -> None:
        super().__init__(executor, problem, [*old, *new], fresh_seed())
        self.effort = replace(
            self.effort,
            sample_seconds=SAMPLE_SECONDS,
            most=MOST_ROUNDS,
            cap_seconds=math.inf,
            tolerable=math.inf,
        )
        self._old, self._threshold, self._most_seconds = len(old), threshold, most_seconds
        self._look_at = FEWEST_ROUNDS

    def has_enough(self) -> bool:
        old, new = self._sides()
        if not (old and new):
            return bool(all(samples.seconds for samples in self.samples.values()))
        rounds = len(old[0])
        spent = sum(samples.elapsed for samples in self.samples.values())
        if rounds < FEWEST_ROUNDS:
            self._look_at = FEWEST_ROUNDS
        elif spent > self._most_seconds or any(s.exhausted for s in self.samples.values()):
            return True
        if rounds < self._look_at:
            return False
        self._look_at = math.ceil(GROWTH * rounds)
        return ratio_of_best(old, new).verdict(self._threshold) != "undecided"

    def due(self) -> list[int]:
        return [number for number, samples in self.samples.items() if not samples.exhausted]

    def ratio(self) -> Ratio:
        """Once it has run, with an entry left on each side."""
        return ratio_of_best(*self._sides())

    def _sides(self) -> tuple[list[list[float]], list[list[float]]]:
        """The rounds that all have in common: the last ones, as only some keep their warm-up."""
        rounds = min((len(samples.seconds) for samples in self.samples.values()), default=0)
        own = {
            n: samples.seconds[len(samples.seconds) - rounds :]
            for n, samples in self.samples.items()
        }
        return [own[n] for n in own if n < self._old], [own[n] for n in own if n >= self._old]
