"""When to stop sampling, and what the samples then say."""

import math
import statistics
from dataclasses import dataclass, field

MOST_ROUNDS = 256  # passes over the copies in one sample; bounds the size of a graph
LONG_REPLAY_SECONDS = 0.01  # beyond this, the host's latency is lost in the noise
LATENCY_SECONDS = 1e-4  # a single call that is shorter is mostly the host's latency
FAR_SLOWER = 1.5  # times the best so far: one sample shows that it will not win


@dataclass(frozen=True)
class Effort:
    sample_seconds: float  # a sample repeats the call for at least this long
    fewest: int
    most: int
    precision: float  # of the median, relative
    cap_seconds: float


# The sweep only has to find the finalists; published times come from the final.
SWEEP = {"gpu": Effort(2e-4, 3, 9, 0.003, 0.01), "cpu": Effort(2e-3, 3, 7, 0.02, 0.1)}
FINAL = {"gpu": Effort(1e-3, 9, 41, 0.001, 0.15), "cpu": Effort(5e-3, 9, 41, 0.005, 0.4)}

# A pass this long is far from bound by memory, and rotates through fewer copies.
LONGEST_PASS_SECONDS = {"gpu": 0.025, "cpu": 0.2}


def rounds_for(effort: Effort, pass_seconds: float) -> int:
    return min(math.ceil(effort.sample_seconds / max(pass_seconds, 1e-9)), MOST_ROUNDS)


@dataclass
class Samples:
    effort: Effort
    calls: int  # in each sample
    seconds: list[float] = field(default_factory=list)  # of one call

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float | None:
        """The interquartile range over the median."""
        if len(self.seconds) < 2:
            return None
        lower, _, upper = statistics.quantiles(self.seconds, n=4, method="inclusive")
        return (upper - lower) / self.median

    @property
    def exhausted(self) -> bool:
        """The cap is reached. Even then it takes a third of the usual samples."""
        count, effort = len(self.seconds), self.effort
        out_of_time = sum(self.seconds) * self.calls >= effort.cap_seconds
        return count >= effort.most or (out_of_time and 3 * count >= effort.fewest)

    @property
    def enough(self) -> bool:
        count = len(self.seconds)
        if count < self.effort.fewest:
            return self.exhausted
        # For normal noise, the median's standard error is 0.93 interquartile ranges over √n.
        return self.exhausted or (self.spread or 0) / math.sqrt(count) <= self.effort.precision
