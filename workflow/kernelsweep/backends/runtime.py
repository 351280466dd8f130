"""What the executor needs from a device, and from anything that runs on one."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

from kernelsweep.backends.build import Program
from kernelsweep.backends.region import WRITE_GUARD, Region, bytes_for
from kernelsweep.core.device import Device, Kind
from kernelsweep.core.records import Row
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.problem import Expected

# By name, since each needs a library that the others do without.
RUNNABLES = {
    "cuda": "cuda_runnable:CudaPlan",
    "c": "native:NativePlan",
    "fortran": "native:NativePlan",
    "opencl": "opencl_runnable:OpenClPlan",
    "host": "host_code:HostFunction",
}

Operands = Mapping[str, Region]


class Deviation(NamedTuple):
    error: float
    copy: int
    position: int  # in the flat array


class Runnable(ABC):
    """A plan or a baseline, bound to the operands of one case."""

    def __init__(self, operands: Operands) -> None:
        self.copies = max((region.copies for region in operands.values()), default=1)
        self.scratch: list[Region] = []  # poisoned before each check
        self.state: list[Region] = []
        self.resources: Row = {}

    @abstractmethod
    def run(self) -> float:
        """One call on the first copy. Returns its seconds, with the host's latency."""

    @abstractmethod
    def replay(self, rounds: int, lead_in: bool) -> float:
        """Call on every copy in turn, `rounds` times over. Returns the seconds of one call.
        With `lead_in`, an untimed pass comes first."""

    def prepare(self, rounds: int) -> None:  # noqa: B027
        """Get ready for `replay`. This may call, and so change the outputs."""

    def push(self) -> None:  # noqa: B027
        """The regions have been rewritten. For a runnable that works on a mirror of them."""

    def restore(self, names: Sequence[str]) -> None:  # noqa: B027
        """These regions hold their first contents again, as on each call of this."""

    def collect(self) -> None:  # noqa: B027
        """The regions are about to be checked: results that lie elsewhere go there now."""

    def close(self) -> None:  # noqa: B027
        """Free what Python does not."""


class Runtime(ABC):
    """The memory of one device, and checks that run where the data is."""

    device: Device
    xp: ModuleType
    rotation_bytes: int  # the copies of all operands together should reach this

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def allocate(self, nbytes: int, byte: int, on_host: bool) -> tuple[Array, int]:
        """Aligned memory filled with `byte`, and its address."""

    @abstractmethod
    def fill(self, region: Region, byte: int) -> None:
        """Fill every copy, but not the guards."""

    @abstractmethod
    def load(self, region: Region, array: Array) -> None:
        """Write a contiguous array into every copy."""

    @abstractmethod
    def seal(self, region: Region) -> object:
        """What `intact` needs to tell whether the copies have changed since."""

    @abstractmethod
    def intact(self, region: Region, seal: object) -> bool: ...

    @abstractmethod
    def guard_damage(self, region: Region) -> int | None:
        """The offset, from the start of its copy, of a guard byte that was overwritten."""

    @abstractmethod
    def scale(self, expected: Expected) -> float:
        """rms(ref), as `error_measure` defines it."""

    @abstractmethod
    def deviation(
        self, region: Region, expected: Expected, scale: float, tolerance: float, copies: int
    ) -> Deviation:
        """The largest error in the first `copies`. Its place is sought only over `tolerance`."""

    @abstractmethod
    def to_host(self, array: Array) -> Array: ...

    def release(self) -> None:  # noqa: B027
        """Hand back memory that libraries keep for reuse."""

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the device. Raises `Crashed` if it can no longer be used."""

    def region(
        self, buffer: Buffer, copies: int = 1, guard: int = WRITE_GUARD, on_host: bool = False
    ) -> Region:
        return Region(
            buffer, copies, guard, *self.allocate(bytes_for(buffer, copies), guard, on_host)
        )

    def regions_for(self, plan: Plan, runnable: Runnable, operands: Operands) -> dict[str, Region]:
        """Give the runnable its scratch and its zeroed state; return all that the plan can name."""
        runnable.scratch = [self.region(buffer) for buffer in plan.scratch_buffers]
        runnable.state = [self.region(buffer) for buffer in plan.state_buffers]
        for region in runnable.state:
            self.fill(region, 0)
        return {**operands, **{r.buffer.name: r for r in runnable.scratch + runnable.state}}

    def bind(self, program: Program, plan: Plan, operands: Operands) -> Runnable:
        runnable = pkgutil.resolve_name(f"{__package__}.{RUNNABLES[program.language]}")
        return runnable(self, program, plan, operands)


def start_runtime(kind: Kind, cores: int) -> Runtime:
    if kind == "gpu":
        return pkgutil.resolve_name(f"{__package__}.gpu:GpuRuntime")()
    return pkgutil.resolve_name(f"{__package__}.cpu:CpuRuntime")(cores)
