"""When to stop sampling, what the samples then say, and what can spoil them on a GPU: throttling,
and other processes."""

import math
import statistics
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from kernelsweep.core.machine import Hardware, ask_gpu, clock_event_reasons

MOST_ROUNDS = 256  # passes over the copies in one sample; bounds the size of a graph
LONG_REPLAY_SECONDS = 0.01  # beyond this, the host's latency is lost in the noise
LEAD_INS = (1, 2, 4)  # untimed replays ahead of each try at a sample that the host submits too late
LATENCY_SECONDS = 1e-4  # a single call that is shorter is mostly the host's latency
CALIBRATIONS, CONFIRMING = 3, 0.8  # tries at a call's time, until one takes this share of the least
PYTHON_SECONDS = 1.0  # a callable's shorter call may be mostly Python, which a graph leaves out
CHECKED_CAPS = 2  # samples beyond the fewest end when, with their checks, they take this many caps
TRIMMED = 0.1  # of the samples at each end, and at least one, which a mean leaves out
PATIENCE = 4  # times the caps, for a time that is not known tolerably well
CLEARLY = 3  # standard errors
FAR_SLOWER = 1.5  # times the best so far: one sample shows that it will not win

# NVML's clock event reasons: power cap, hardware slowdown, two thermal ones and the power brake.
POWER_CAP = 0x04
THROTTLING = POWER_CAP | 0x08 | 0x20 | 0x40 | 0x80
THROTTLED_SHARE = 0.25  # with fewer throttled readings than this, the time is unaffected


class Statistic(Enum):
    """Which time the samples give."""

    MEDIAN = auto()
    TRIMMED_MEAN = auto()  # placements often fall into two groups, between which a median jumps
    LOWEST_DECILE = auto()  # where a time depends on the host, whose other work only adds to it


@dataclass(frozen=True)
class Effort:
    sample_seconds: float  # a sample repeats the call for at least this long
    fewest: int
    most: int
    precision: float  # the time's standard error, relative
    cap_seconds: float
    statistic: Statistic = Statistic.MEDIAN
    tolerable: float = math.inf  # a time with a larger standard error gets more than the caps
    is_final: bool = False


# The sweep only has to find the finalists; published times come from the final.
SWEEP = {"gpu": Effort(2e-4, 3, 9, 0.003, 0.01), "cpu": Effort(2e-3, 3, 7, 0.02, 0.1)}
FINAL = {
    "gpu": Effort(1e-3, 9, 41, 0.001, 0.15, Statistic.TRIMMED_MEAN, tolerable=0.003, is_final=True),
    "cpu": Effort(5e-3, 9, 41, 0.005, 0.4, is_final=True),
}

# A pass this long is far from bound by memory, and rotates through fewer copies.
LONGEST_PASS_SECONDS = {"gpu": 0.025, "cpu": 0.2}


@dataclass
class Samples:
    effort: Effort
    calls: int  # in each sample
    seconds: list[float] = field(default_factory=list)  # of one call
    elapsed: float = 0  # with the checks

    @property
    def time(self) -> float:
        match self.effort.statistic:
            case Statistic.MEDIAN:
                return statistics.median(self.seconds)
            case Statistic.TRIMMED_MEAN:
                return _trimmed(tuple(self.seconds))[0]
            case Statistic.LOWEST_DECILE:
                return float(np.quantile(self.seconds, 0.1))

    @property
    def error(self) -> float:
        """The time's standard error, relative."""
        if self.effort.statistic is Statistic.TRIMMED_MEAN and self.seconds:
            return _trimmed(tuple(self.seconds))[1]
        # For normal noise, a median's is 0.93 interquartile ranges over √n.
        return (self.spread or 0) / math.sqrt(len(self.seconds) or 1)

    @property
    def spread(self) -> float | None:
        """The interquartile range over the time."""
        if len(self.seconds) < 2:
            return None
        lower, _, upper = statistics.quantiles(self.seconds, n=4, method="inclusive")
        return (upper - lower) / self.time

    @property
    def exhausted(self) -> bool:
        """The cap is reached. Even then it takes a third of the usual samples."""
        count, effort = len(self.seconds), self.effort
        patience = (
            PATIENCE if math.isfinite(effort.tolerable) and self.error > effort.tolerable else 1
        )
        out_of_time = sum(self.seconds) * self.calls >= patience * effort.cap_seconds
        is_dear = self.elapsed >= patience * CHECKED_CAPS * effort.cap_seconds
        most = effort.fewest if is_dear else patience * effort.most
        return count >= most or (out_of_time and 3 * count >= effort.fewest)

    @property
    def enough(self) -> bool:
        is_many = len(self.seconds) >= self.effort.fewest
        return self.exhausted or (is_many and self.error <= self.effort.precision)

    def has_lost_to(self, other: "Samples") -> bool:
        """Clearly, with a time that is known tolerably well."""
        if min(len(self.seconds), len(other.seconds)) < self.effort.fewest:
            return False
        gap, error = self.time / other.time - 1, self.error
        is_known = error <= self.effort.tolerable < math.inf
        return is_known and gap > CLEARLY * math.hypot(error, other.error)


@lru_cache  # each round asks many times
def _trimmed(seconds: tuple[float, ...]) -> tuple[float, float]:
    """The trimmed mean, and its relative standard error."""
    count = len(seconds)
    cut = max(int(TRIMMED * count), 1) if count > 2 else 0
    middle = sorted(seconds)[cut : count - cut]
    winsorized = np.clip(seconds, middle[0], middle[-1])
    deviation = float(winsorized.std(ddof=1)) if count > 1 else 0
    return statistics.fmean(middle), deviation * math.sqrt(count) / sum(middle)


def is_shared(hardware: Hardware, own: int = 1) -> bool:
    """Processes are counted and not identified: in a container, NVML's ids are the host's."""
    processes = ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetComputeRunningProcesses(gpu))
    return len(processes or ()) > own


@dataclass
class Conditions:
    hardware: Hardware
    clocks: list[int] = field(default_factory=list)
    throttled: list[bool] = field(default_factory=list)
    shared: bool = False
    display: bool = False

    def read_clocks(self) -> None:
        clock = ask_gpu(
            self.hardware, lambda n, gpu: n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM)
        )
        reasons = clock_event_reasons(self.hardware)
        if clock is not None:
            self.clocks.append(clock)
        if reasons is not None:
            self.throttled.append(bool(reasons & THROTTLING))

    def read_processes(self, own: int = 1) -> None:
        self.shared |= is_shared(self.hardware, own)
        self.display = bool(
            ask_gpu(self.hardware, lambda n, gpu: n.nvmlDeviceGetDisplayActive(gpu))
        )

    @property
    def clock_mhz(self) -> float | None:
        return statistics.median(self.clocks) if self.clocks else None

    @property
    def flags(self) -> list[str]:
        throttled = bool(self.throttled) and statistics.mean(self.throttled) >= THROTTLED_SHARE
        raised = {"throttled": throttled, "shared_device": self.shared, "display": self.display}
        return [flag for flag, is_raised in raised.items() if is_raised]
