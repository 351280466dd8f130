"""Models of time: a weighted sum of features, for one configuration or a whole implementation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelsweep.results.chooser import SHORTEST_US, Features

TRIALS_FOR_A_WEIGHT = 6
WORST_MEDIAN_ERROR = 0.12  # features that explain less than this give no forecast
REFITS, DOUBT = 4, 4  # each shape's own factor starts as if so many trials had shown none


class Observed(NamedTuple):
    shape: int
    features: Features
    time_us: float


@dataclass(frozen=True)
class Forecast:
    """One sum for all of an implementation's configurations."""

    weights: Features

    @classmethod
    def fitted(cls, trials: Sequence[Observed]) -> "Forecast | None":
        names = list(dict.fromkeys(name for each in trials for name in each.features))
        if not names or len(trials) < TRIALS_FOR_A_WEIGHT * len(names):
            return None
        terms = as_matrix([each.features for each in trials], names)
        times = np.array([each.time_us for each in trials])
        shapes = np.array([each.shape for each in trials])
        # What slows all configurations at a shape alike does not bear on the choice among them.
        of_shape = np.zeros(len(trials))
        for _ in range(1 + REFITS):
            weights = least_relative_error(terms, times / np.exp(of_shape))
            errors = np.log(times / (terms @ weights).clip(min=SHORTEST_US))
            of_shape = (np.bincount(shapes, errors) / (np.bincount(shapes) + DOUBT))[shapes]
        if np.median(np.abs(errors)) > WORST_MEDIAN_ERROR:
            return None
        return cls({name: float(w) for name, w in zip(names, weights, strict=True) if w})

    def time_us(self, features: Features) -> float:
        total = sum(weight * features.get(name, 0.0) for name, weight in self.weights.items())
        return max(total, SHORTEST_US)


def as_matrix(rows: Sequence[Features], names: Sequence[str]) -> np.ndarray:
    return np.array([[row.get(name, 0.0) for name in names] for row in rows], float)


def least_relative_error(terms: np.ndarray, times: np.ndarray) -> np.ndarray:
    """No weight is negative, so a prediction beyond the examples is still a time."""
    from scipy.optimize import lsq_linear

    if not (known := np.isfinite(times)).any():
        return np.zeros(terms.shape[1])
    relative = terms[known] / times[known, None]
    scales = np.abs(relative).max(axis=0).clip(min=np.finfo(float).tiny)
    fitted = lsq_linear(relative / scales, np.ones(known.sum()), (0, np.inf), method="bvls")
    return fitted.x.clip(min=0) / scales
