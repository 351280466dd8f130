"""Whether two times really differ."""

import math
from typing import Literal

from kernelsweep.core.records import Row, timed_alike

Verdict = Literal["faster", "slower", "same"]

# Times move by about this much between runs, however tight each run's samples are.
REPEATABILITY = 0.01
DEFAULT_THRESHOLD = 0.03
STANDARD_ERRORS = 2


def margin(one: Row, other: Row, threshold: float = REPEATABILITY) -> float:
    """The least relative gap that counts: the middle halves of the samples must not overlap."""
    return max(threshold, ((one["spread"] or 0.0) + (other["spread"] or 0.0)) / 2)


def verdict(row: Row, against: Row, threshold: float = REPEATABILITY) -> Verdict:
    own, other = timed_alike(row, against)
    if max(own, other) / min(own, other) <= 1 + margin(row, against, threshold):
        return "same"
    return "faster" if own < other else "slower"


def uncertainty(*rows: Row) -> float:
    """Of a ratio of their times. For normal noise, a median's standard error is 0.93
    interquartile ranges over √n, and a trimmed mean's less."""
    errors = (0.93 * (row["spread"] or 0.0) / math.sqrt(row["samples"] or 1) for row in rows)
    return STANDARD_ERRORS * math.hypot(*errors)


def as_printed(share: float) -> float:
    """Verdicts go by the figures that the reader sees."""
    return round(share, 3)
