"""One model of time for all configurations of an implementation, from its declared features."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelsweep.results.chooser import SHORTEST_US, Features
from kernelsweep.search.learning import as_matrix, least_relative_error

TRIALS_FOR_A_WEIGHT = 6
WORST_MEDIAN_ERROR = 0.1  # features that explain less than this give no forecast
DOUBT = 3  # trials without a bias, with which each configuration's own begin


class Observed(NamedTuple):
    config: Hashable
    features: Features
    time_us: float


@dataclass(frozen=True)
class Forecast:
    weights: Features
    biases: dict[Hashable, float]  # the logarithm of a factor

    @classmethod
    def fitted(cls, trials: Sequence[Observed]) -> "Forecast | None":
        names = list(dict.fromkeys(name for each in trials for name in each.features))
        if not names or len(trials) < TRIALS_FOR_A_WEIGHT * len(names):
            return None
        terms = as_matrix([each.features for each in trials], names)
        times = np.array([each.time_us for each in trials])
        weights = least_relative_error(terms, times)
        errors = np.log(times / (terms @ weights).clip(min=SHORTEST_US))
        if np.median(np.abs(errors)) > WORST_MEDIAN_ERROR:
            return None
        by_config = defaultdict[Hashable, list[float]](list)
        for trial, error in zip(trials, errors.tolist(), strict=True):
            by_config[trial.config].append(error)
        biases = {config: sum(own) / (len(own) + DOUBT) for config, own in by_config.items()}
        return cls(dict(zip(names, weights.tolist(), strict=True)), biases)

    def time_us(self, config: Hashable, features: Features) -> float:
        total = sum(weight * features.get(name, 0.0) for name, weight in self.weights.items())
        return max(total, SHORTEST_US) * math.exp(self.biases.get(config, 0.0))
