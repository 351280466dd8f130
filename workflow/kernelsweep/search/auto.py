"""The default strategy: a few wide batches, each chosen by a model of all trials so far."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kernelsweep.core.errors import InputError
from kernelsweep.core.records import Config, Trial
from kernelsweep.results.locations import SUMMARY, published_folders
from kernelsweep.results.winners import Winner, size_distance, summary_rows, winners_in
from kernelsweep.search.ledger import Ledger
from kernelsweep.search.objectives import ranked
from kernelsweep.search.surrogate import Belief, Evidence, Surrogate

# Fixed, and not the number of cores, so that a seed gives the same search on any machine.
BATCH = 16
REUSED = 12  # configurations that other sizes have compiled open a later size's sweep
BATCH_GROWTH = 1 / 8  # of the trials so far; a long search still takes few batches
# Standard deviations of benefit of the doubt. They rise from 0 to this within a batch.
OPTIMISM, LAST_OPTIMISM = 4.0, 2.0
MOST_KNOWN_WINNERS = 4
MOST_EARLIER_SWEEPS = 3
MOST_EVIDENCE, MOST_EVIDENCE_OF_OTHERS = 256, 48  # trials of this size, and of each other size
MOST_CANDIDATES = 5000
FAILURE_PENALTY = 0.5  # standard deviations


@dataclass(frozen=True)
class Experience:
    """What is known of an implementation beforehand, the most similar sizes first."""

    winners: Sequence[Config] = ()  # of other runs
    sweeps: Sequence[Sequence[Trial]] = ()  # of this job, so their configurations are compiled


def published_winners(
    operation: str, implementation: str, device: str, dimensions: Mapping[str, Any]
) -> list[Config]:
    """Those of this device first, and among them those of the nearest sizes. They only give a
    sweep its start, so they are in no key, and new ones do not make a stored sweep run again."""

    def remoteness(winner: Winner) -> tuple[bool, float]:
        return winner.device != device, size_distance(winner.dimensions, dimensions)

    own = [each for each in published_of(operation) if each.implementation == implementation]
    return [winner.config for winner in sorted(own, key=remoteness)]


@cache
def published_of(operation: str) -> list[Winner]:
    try:
        folders = published_folders()
    except InputError:
        return []
    return winners_in(row for each in folders for row in summary_rows(each / SUMMARY, operation))


def run_auto(ledger: Ledger, opening: Sequence[int], experience: Experience) -> None:
    chooser = _Chooser(ledger, experience)
    known = ledger.untried([*opening, *chooser.known_winners()])
    if chooser.compiled.size:
        ledger.run(chooser.promising(known, min(REUSED, ledger.room // 2), chooser.compiled))
    else:
        ledger.run(chooser.spread(known, _width(ledger)))
    while ledger.room:
        ledger.run(chooser.promising([], _width(ledger), chooser.candidates()))


def _width(ledger: Ledger) -> int:
    """The budget is divided evenly, so that no batch is left nearly empty."""
    widest = BATCH * max(1, int(BATCH_GROWTH * len(ledger.trials) / BATCH))
    return math.ceil(ledger.room / math.ceil(ledger.room / widest))


class _Chooser:
    def __init__(self, ledger: Ledger, experience: Experience) -> None:
        self._ledger, self._space, self._experience = ledger, ledger.space, experience
        self._random = np.random.default_rng(ledger.how.seed)
        self._surrogate = Surrogate(ledger.space)
        self._earlier = [own for sweep in experience.sweeps if (own := self._allowed_here(sweep))]
        self.compiled = np.unique([each for own in self._earlier for each in own]).astype(int)

    def _allowed_here(self, sweep: Sequence[Trial]) -> dict[int, Trial]:
        positions = (self._space.position(trial.config) for trial in sweep)
        return {at: trial for at, trial in zip(positions, sweep, strict=True) if at is not None}

    def known_winners(self) -> list[int]:
        """A winner that this space lacks is stood in for by the configuration most like it."""
        objectives, sweeps = self._ledger.objectives, self._experience.sweeps
        leaders = [ranked(sweep, objectives)[0] for sweep in sweeps if sweep]
        groups = self._experience.winners, [trial.config for trial in leaders if trial.ok]
        return [
            position
            for configs in groups
            for position in self._ledger.untried(map(self._space.nearest, configs))[
                :MOST_KNOWN_WINNERS
            ]
        ]

    def spread(self, batch: list[int], width: int) -> list[int]:
        """Fill the batch so that each value is about as common in it as in the space."""
        pool = self._sample(np.arange(len(self._space)), MOST_CANDIDATES)
        levels = self._space.levels[pool]
        usual = sum(np.bincount(column)[column] for column in levels.T) / len(pool)
        excess = self._random.random(len(pool)) / 2
        batch = list(batch)
        for turn in range(width):
            if turn == len(batch):
                batch.append(int(pool[excess.argmin()]))
            excess += (levels == self._space.levels[batch[turn]]).sum(axis=1) - usual
            excess[pool == batch[turn]] = np.inf
        return batch

    def candidates(self) -> np.ndarray:
        """Of a large space, a sample and the surroundings of the best configuration."""
        ledger, untried = self._ledger, np.ones(len(self._space), bool)
        untried[list(ledger.trials)] = False
        if untried.sum() <= MOST_CANDIDATES or not ledger.trials:
            return np.flatnonzero(untried)
        best = ranked(list(ledger.trials.values()), ledger.objectives)[0]
        differences = self._space.differences(best.config)
        rings = (differences == 1, differences == 2, differences > 2)
        share = MOST_CANDIDATES // len(rings)
        return np.hstack([self._sample(np.flatnonzero(untried & ring), share) for ring in rings])

    def promising(self, batch: list[int], width: int, pool: np.ndarray) -> list[int]:
        """Fill the batch from the pool, first with safe choices and then with ever bolder ones."""
        ledger = self._ledger
        pool = np.array(ledger.untried([*batch, *self._sample(pool, MOST_CANDIDATES)]), int)
        belief = Belief(self._surrogate, self._evidence(), pool)
        optimism = LAST_OPTIMISM if width >= ledger.room else OPTIMISM
        chosen = list(range(len(batch)))
        for turn in range(min(width, len(pool))):
            if turn == len(chosen):
                # With several objectives, each choice aims at another part of the front.
                blend = self._random.dirichlet(np.ones(len(ledger.objectives)))
                hope = belief.mean @ blend + optimism * (turn + 1) / width * belief.deviation
                hope[chosen] = -np.inf
                chosen.append(int(hope.round(4).argmax()))  # rounding errors must not break ties
            belief.foresee(chosen[turn])
        return pool[chosen].tolist()

    def _evidence(self) -> Evidence:
        sweeps = [self._ledger.trials, *self._earlier[:MOST_EARLIER_SWEEPS]]
        parts = [self._evidence_of(size, trials) for size, trials in enumerate(sweeps) if trials]
        return Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    def _evidence_of(self, size: int, trials: dict[int, Trial]) -> Evidence:
        """Of many trials, the best and a sample of the rest."""
        costs = [
            [each.cost(trial) for trial in trials.values()] for each in self._ledger.objectives
        ]
        scores = np.column_stack([_scores(np.array(column)) for column in costs])
        half = (MOST_EVIDENCE_OF_OTHERS if size else MOST_EVIDENCE) // 2
        best_first = np.argsort(-scores.max(axis=1), kind="stable")
        kept = np.hstack([best_first[:half], self._sample(best_first[half:], half)])
        return Evidence(np.array(list(trials))[kept], np.full(len(kept), size), scores[kept])

    def _sample(self, positions: np.ndarray, most: int) -> np.ndarray:
        return self._random.choice(positions, min(most, len(positions)), replace=False)


def _scores(costs: np.ndarray) -> np.ndarray:
    """Higher is better, and differences among the best count most. A failure scores below the
    slowest, so the model learns where configurations fail."""
    valued = np.isfinite(costs)
    beaten = len(costs) - np.searchsorted(np.sort(costs), costs, side="right")
    scores = _standardised(beaten.astype(float) ** 2)
    if valued.any():
        capped = np.where(valued, costs, costs[valued].max())
        scores += _standardised(capped.min() / capped if capped.min() > 0 else -capped)
    return _standardised(scores - FAILURE_PENALTY * ~valued)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)
