"""Watch what can spoil a measurement on a GPU: throttling, and other processes."""

import statistics
from dataclasses import dataclass, field
from functools import partial

from kernelsweep.core.machine import Hardware, ask_gpu

# NVML's clock event reasons: power cap, hardware slowdown, two thermal ones and the power brake.
POWER_CAP = 0x04
THROTTLING = POWER_CAP | 0x08 | 0x20 | 0x40 | 0x80
THROTTLED_SHARE = 0.25  # with fewer throttled readings than this, the median is unaffected


def is_shared(hardware: Hardware) -> bool:
    """Processes are counted and not identified: in a container, NVML's ids are the host's."""
    processes = ask_gpu(hardware, lambda n, gpu: n.nvmlDeviceGetComputeRunningProcesses(gpu))
    return len(processes or ()) > 1


@dataclass
class Conditions:
    hardware: Hardware
    clocks: list[int] = field(default_factory=list)
    throttled: list[bool] = field(default_factory=list)
    shared: bool = False

    def read_clocks(self) -> None:
        ask = partial(ask_gpu, self.hardware)
        clock = ask(lambda n, gpu: n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM))
        reasons = ask(lambda n, gpu: n.nvmlDeviceGetCurrentClocksEventReasons(gpu))
        if clock is not None:
            self.clocks.append(clock)
        if reasons is not None:
            self.throttled.append(bool(reasons & THROTTLING))

    def read_processes(self) -> None:
        self.shared |= is_shared(self.hardware)

    @property
    def clock_mhz(self) -> float | None:
        return statistics.median(self.clocks) if self.clocks else None

    @property
    def flags(self) -> list[str]:
        throttled = bool(self.throttled) and statistics.mean(self.throttled) >= THROTTLED_SHARE
        raised = {"throttled": throttled, "shared_device": self.shared}
        return [flag for flag, is_raised in raised.items() if is_raised]
