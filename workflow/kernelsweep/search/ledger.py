"""A space, how to search it, and the account of what the search has spent."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep.core.records import Config, Trial
from kernelsweep.search.objectives import TIME, Objective

USUAL_FRACTION = 0.1  # of the space, for random_sample without any budget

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


@dataclass(frozen=True)
class Search:
    """How to search. Without a budget, the strategy decides when to end."""

    strategy: Any = "auto"  # a name, or an object that Kernel Tuner would take
    options: Mapping[str, Any] = field(default_factory=dict)
    budget: int | None = None
    seconds: float | None = None
    objectives: Sequence[Objective] = (TIME,)
    seed: int = 0

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.strategy, str)

    @property
    def name(self) -> str:
        own = self.strategy
        if isinstance(own, ModuleType):
            return Path(own.__file__ or "").stem
        return own if self.is_built_in else getattr(own, "__name__", type(own).__name__)

    def most_seconds(self) -> float | None:
        return min(filter(None, [self.seconds, self.options.get("time_limit")]), default=None)

    def most_configs(self, space_size: int) -> int | None:
        limits = [self.budget, self.options.get("max_fevals")]
        if self.strategy == "random_sample" and not self.options.get("max_fevals"):
            unlimited = not self.budget and not self.seconds
            fraction = self.options.get("fraction") or (USUAL_FRACTION if unlimited else 0)
            limits.append(round(fraction * space_size, 9))
        return min((math.ceil(limit) for limit in limits if limit), default=None)


class Ledger:
    """Tries no configuration twice, and none beyond the budget."""

    def __init__(
        self, space: Space, evaluate: Evaluate, how: Search, clock: Callable[[], float]
    ) -> None:
        self.space, self.how, self.objectives = space, how, how.objectives
        self.budget = min(how.most_configs(len(space)) or len(space), len(space))
        self.trials: dict[int, Trial] = {}
        self._evaluate, self._clock, self._begun = evaluate, clock, clock()

    @property
    def elapsed(self) -> float:
        return self._clock() - self._begun

    @property
    def room(self) -> int:
        """How many more configurations may be tried. However short the time, one is."""
        late = self.trials and self.elapsed >= (self.how.most_seconds() or math.inf)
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
