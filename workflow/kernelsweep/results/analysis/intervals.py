"""The ratio of two times that were sampled in turns, with an interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import mstats

from kernelsweep.results.analysis.noise import REPEATABILITY, as_printed

FEWEST_ROUNDS = 20
TRIMMED = 0.2  # at each end: the rounds in which one side alone was disturbed
ERROR_RATE = 0.002  # of one look at the samples; a comparison takes up to twenty

Rounds = Sequence[Sequence[float]]  # the seconds of each configuration, round by round


class Ratio(NamedTuple):
    """New over old."""

    low: float
    middle: float
    high: float

    def verdict(self, threshold: float) -> str:
        low, middle, high = (as_printed(each - 1) for each in self)
        margin = as_printed(threshold)
        # Or a change of just the threshold could never be decided.
        is_narrow = high - low <= max(threshold, REPEATABILITY)
        if low > margin or (is_narrow and middle > margin and low > 0):
            return "slower"
        if high <= margin or is_narrow:
            return "faster" if middle < -margin and high < 0 else "same"
        return "undecided"


def ratio_of_best(old: Rounds, new: Rounds) -> Ratio:
    """Each round gives a ratio, so whatever slows a whole round cancels. The best new
    configuration has the least ratio to any old one, and the best old one makes that largest."""
    bounds = np.array([[_interval(np.log(np.divide(n, o))) for n in new] for o in old])
    return Ratio(*map(float, np.exp(bounds.min(axis=1).max(axis=0))))


def _interval(values: np.ndarray) -> tuple[float, float, float]:
    low, high = mstats.trimmed_mean_ci(values, (TRIMMED, TRIMMED), alpha=ERROR_RATE)
    return low, (low + high) / 2, high
