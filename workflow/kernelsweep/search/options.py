"""How to search: the strategy, its options, the objectives and the budgets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.search.objectives import TIME, Objective

USUAL_FRACTION = 0.1  # of the space, for random_sample without any budget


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
        if self.strategy == "random_sample":
            unlimited = not any(limits) and not self.most_seconds()
            fraction = self.options.get("fraction") or (USUAL_FRACTION if unlimited else 0)
            limits.append(round(fraction * space_size, 9))
        return min((math.ceil(limit) for limit in limits if limit), default=None)
