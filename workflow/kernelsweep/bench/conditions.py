"""Watch what can spoil a measurement on a GPU: throttling, and other processes."""

import statistics
from dataclasses import dataclass, field

from kernelsweep.core.machine import Hardware, ask_gpu

# NVML's clock event reasons: power cap, hardware slowdown, two thermal ones and the power brake.
POWER_CAP = 0x04
THROTTLING = POWER_CAP | 0x08 | 0x20 | 0x40 | 0x80
THROTTLED_SHARE = 0.25  # with fewer throttled readings than this, the median is unaffected


@dataclass
class Conditions:
    hardware: Hardware
    clocks: list[int] = field(default_factory=list)
    throttled: list[bool] = field(default_factory=list)
    shared: bool = False

    def read_clocks(self) -> None:
        clock = ask_gpu(
            self.hardware, lambda n, gpu: n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM)
        )
        reasons = ask_gpu(
            self.hardware, lambda n, gpu: n.nvmlDeviceGetCurrentClocksEventReasons(gpu)
        )
        if clock is not None:
            self.clocks.append(clock)
        if reasons is not None:
            self.throttled.append(bool(reasons & THROTTLING))

    def read_processes(self) -> None:
        # Counted and not identified: in a container, NVML's process ids are the host's.
        processes = ask_gpu(
            self.hardware, lambda n, gpu: n.nvmlDeviceGetComputeRunningProcesses(gpu)
        )
        self.shared |= len(processes or ()) > 1

    @property
    def clock_mhz(self) -> float | None:
        return statistics.median(self.clocks) if self.clocks else None

    @property
    def flags(self) -> list[str]:
        throttled = bool(self.throttled) and statistics.mean(self.throttled) >= THROTTLED_SHARE
        raised = {"throttled": throttled, "shared_device": self.shared}
        return [flag for flag, is_raised in raised.items() if is_raised]
