"""What a plan may know about the hardware that it is recorded for."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["gpu", "cpu"]

# The arithmetic units whose rates the `environment` stage measures.
UNITS = ("fp32", "fp64", "fp16", "tensor_fp16")


@dataclass(frozen=True)
class Device:
    kind: Kind
    name: str
    multiprocessors: int  # on a CPU, the cores that the run may use
    cache_bytes: int  # the last level
    capability: int = 0  # 90 for compute capability 9.0
    shared_bytes: int = 0  # the most that one block can ask for
    threads_per_multiprocessor: int = 1

    @property
    def arch(self) -> str:
        """The compiler's target. Hopper's own instructions need the suffix."""
        return "sm_90a" if self.capability == 90 else f"sm_{self.capability}"

    def supports(self, arch: str | None) -> bool:
        """`sm_80` means that or later; `sm_90a` means that alone."""
        if arch is None:
            return True
        wanted = int(arch.removeprefix("sm_").removesuffix("a"))
        return self.capability == wanted if arch.endswith("a") else self.capability >= wanted


# Without a GPU, CUDA implementations are still planned and compiled for these.
COMPILE_TARGETS = (
    Device("gpu", "A100", 108, 40 * 2**20, 80, 163 * 1024, 2048),
    Device("gpu", "H100", 132, 50 * 2**20, 90, 227 * 1024, 2048),
)
