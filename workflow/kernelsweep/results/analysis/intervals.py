"""The ratio of two times that were sampled in turns, with an interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import mstats

from kernelsweep.results.analysis.noise import REPEATABILITY, as_printed

BLOCK = 4  # rounds, of which the fastest counts: other work only ever adds time
FEWEST_ROUNDS = 8 * BLOCK
TRIMMED = 0.2  # at each end: the blocks in which one side alone was disturbed
ERROR_RATE = 0.01  # of one look at the samples
SWAMPED = 3  # times a kernel's best sample: what is timed then is mostly the other work

Rounds = Sequence[Sequence[float]]  # the seconds of each configuration, round by round


class Ratio(NamedTuple):
    """New over old."""

    low: float
    middle: float
    high: float
    is_swamped: bool = False

    def verdict(self, threshold: float) -> str:
        if self.is_swamped:
            return "undecided"
        low, middle, high = (as_printed(each - 1) for each in (self.low, self.middle, self.high))
        margin = as_printed(threshold)
        # Or a change of just the threshold could never be decided.
        is_narrow = high - low <= max(threshold, REPEATABILITY)
        if low > margin or (is_narrow and middle > margin and low > 0):
            return "slower"
        if high <= margin or is_narrow:
            return "faster" if middle < -margin and high < 0 else "same"
        return "undecided"


def ratio_of_best(old: Rounds, new: Rounds) -> Ratio:
    """Each block gives a ratio, so whatever slows a whole block cancels. The best new
    configuration has the least ratio to any old one, and the best old one makes that largest."""
    before, after = _block_minima(old), _block_minima(new)
    bounds = np.array([[_interval(np.log(n / o)) for n in after] for o in before])
    low, middle, high = map(float, np.exp(bounds.min(axis=1).max(axis=0)))
    is_swamped = any(np.median(each) > SWAMPED * each.min() for each in (*before, *after))
    return Ratio(low, middle, high, is_swamped)


def _block_minima(rounds: Rounds) -> np.ndarray:
    seconds = np.array(rounds)
    return seconds[:, seconds.shape[1] % BLOCK :].reshape(len(rounds), -1, BLOCK).min(axis=2)


def _interval(values: np.ndarray) -> tuple[float, float, float]:
    low, high = mstats.trimmed_mean_ci(values, (TRIMMED, TRIMMED), alpha=ERROR_RATE)
    return low, (low + high) / 2, high
