"""Have the likely next configurations of a one-at-a-time strategy compiled.

A seeded strategy can be rehearsed: run again from its start on the results so far, with poor
results made up for the rest. Where that is slow, or may have side effects, the guess is the
neighbours of the best configuration.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from kernelsweep.core.records import Config, Status, Trial
from kernelsweep.search.ledger import CompileAhead, Ledger

LOOKAHEAD = 16  # configurations
LONGEST_REHEARSAL_SECONDS = 0.5


class _FarEnough(Exception):
    pass


class Lookahead:
    def __init__(
        self, ledger: Ledger, compile_ahead: CompileAhead, rerun: Callable[[Ledger], None] | None
    ) -> None:
        self._ledger, self._compile_ahead, self._rerun = ledger, compile_ahead, rerun
        self._expected: list[int] = []

    def __call__(self, wanted: list[int]) -> None:
        self._offer(wanted)  # first, so that they compile during the rehearsal
        if wanted[-1] not in self._expected:
            self._expected = self._rehearse(self._rerun) if self._rerun else self._neighbours()
        self._offer(self._ledger.untried(self._expected)[: self._ledger.room])

    def _offer(self, positions: list[int]) -> None:
        self._compile_ahead([self._ledger.space.configs[position] for position in positions])

    def _rehearse(self, rerun: Callable[[Ledger], None]) -> list[int]:
        real, begun = self._ledger, time.monotonic()
        right = [trial for trial in real.trials.values() if trial.ok]
        anything = Trial({}, Status.OK, extra={each.column: 1.0 for each in real.objectives})
        poor = max(right, key=real.objectives[0].cost, default=anything)

        def pretend(configs: Sequence[Config]) -> Iterator[Trial]:
            for config in configs:
                # The first rehearsal pays for the strategy's imports.
                if real.trials and time.monotonic() - begun > LONGEST_REHEARSAL_SECONDS:
                    self._rerun = None
                    raise _FarEnough
                if len(rehearsal.trials) > len(real.trials) + LOOKAHEAD:
                    raise _FarEnough
                yield real.trials.get(real.space.nearest(config), poor)

        rehearsal = Ledger(real.space, pretend, real.objectives, real.budget, None, time.monotonic)
        with suppress(Exception):  # made-up results may also trip the strategy; it is only a guess
            rerun(rehearsal)
        return real.untried(rehearsal.trials)

    def _neighbours(self) -> list[int]:
        ledger = self._ledger
        if not ledger.trials:
            return []
        best = min(ledger.trials.values(), key=ledger.objectives[0].cost)
        return ledger.untried(np.flatnonzero(ledger.space.differences(best.config) == 1))
