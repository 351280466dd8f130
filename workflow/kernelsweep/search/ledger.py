"""A space, and the account of what a search has spent on it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernelsweep.core.records import Config, Trial
from kernelsweep.search.objectives import Objective

# Gives a trial for each configuration, in order and one by one. A batch is compiled ahead.
Evaluate = Callable[[Sequence[Config]], Iterator[Trial]]
# Is given the likely next configurations, likeliest first, and takes as many as it likes.
CompileAhead = Callable[[Sequence[Config]], None]


@dataclass(frozen=True)
class Space:
    """Strategies name a configuration by its position in `configs`."""

    parameters: Mapping[str, Sequence[Any]]
    configs: list[Config]  # those that are allowed

    def __len__(self) -> int:
        return len(self.configs)

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Numbers in rising order: a declaration puts its default first."""
        return {
            name: sorted(values) if are_numbers(values) else list(values)
            for name, values in self.parameters.items()
        }

    @cached_property
    def positions(self) -> dict[tuple[Any, ...], int]:
        """By the tuple of a configuration's values."""
        points = (tuple([config[name] for name in self.parameters]) for config in self.configs)
        return {point: position for position, point in enumerate(points)}

    @cached_property
    def levels(self) -> np.ndarray:
        """A row for each configuration: the position of each of its values in `values`."""
        return self.levels_of(self.configs)

    def levels_of(self, configs: Sequence[Config]) -> np.ndarray:
        """A value that the space does not have is -1."""
        levels = np.empty((len(configs), len(self.values)), np.int32)
        for column, (name, values) in enumerate(self.values.items()):
            level = {value: position for position, value in enumerate(values)}
            levels[:, column] = [level.get(config.get(name), -1) for config in configs]
        return levels

    def differences(self, config: Config) -> np.ndarray:
        """In how many parameters each configuration differs from this one."""
        return (self.levels != self.levels_of([config])).sum(axis=1)

    def position(self, config: Config) -> int | None:
        return self.positions.get(tuple(config.get(name) for name in self.parameters))

    def nearest(self, config: Config) -> int:
        exact = self.position(config)
        return int(self.differences(config).argmin()) if exact is None else exact


def are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float | np.number) for value in values)


class Ledger:
    """Tries no configuration twice, and none beyond the budget."""

    def __init__(
        self,
        space: Space,
        evaluate: Evaluate,
        objectives: Sequence[Objective],
        budget: int | None,
        seconds: float | None,
        clock: Callable[[], float],
    ) -> None:
        self.space, self.objectives, self.seconds = space, objectives, seconds
        self.budget = min(budget or len(space), len(space))
        self.trials: dict[int, Trial] = {}
        self._evaluate, self._clock, self._begun = evaluate, clock, clock()

    @property
    def elapsed(self) -> float:
        return self._clock() - self._begun

    @property
    def room(self) -> int:
        """How many more configurations may be tried. However short the time, one is."""
        late = self.trials and self.elapsed >= (self.seconds or math.inf)
        return 0 if late else self.budget - len(self.trials)

    def untried(self, positions: Iterable[int]) -> list[int]:
        return [each for each in dict.fromkeys(map(int, positions)) if each not in self.trials]

    def run(self, positions: Iterable[int]) -> None:
        fresh = self.untried(positions)[: self.room]
        trials = self._evaluate([self.space.configs[position] for position in fresh])
        for position, trial in zip(fresh, trials, strict=True):
            self.trials[position] = trial
            if not self.room:
                break
