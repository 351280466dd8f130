"""What a plan may know about the hardware that it is recorded for."""

import re
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["gpu", "cpu"]

# The arithmetic units whose rates the `environment` stage measures.
UNITS = ("fp32", "fp64", "fp16", "tensor_fp16", "tensor_fp8")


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
        """The compiler's target. From Hopper on, a GPU's own instructions need the suffix."""
        return f"sm_{self.capability}{'a' * (self.capability >= 90)}"

    def supports(self, arch: str | None) -> bool:
        """`sm_80` means that or later, `sm_90a` that alone, and `sm_100f` that or later in its
        family."""
        if arch is None:
            return True
        wanted = arch_number(arch)
        last = {"a": wanted, "f": wanted // 10 * 10 + 9}.get(arch[-1], self.capability)
        return wanted <= self.capability <= last


def arch_number(arch: str) -> int:
    if not (found := re.fullmatch(r"sm_(\d+)[af]?", arch)):
        raise ValueError(f"{arch!r} is not an architecture such as sm_80, sm_90a or sm_100f")
    return int(found[1])


# Without a GPU, CUDA implementations are still planned and compiled for these.
COMPILE_TARGETS = (
    Device("gpu", "A100", 108, 40 * 2**20, 80, 163 * 1024, 2048),
    Device("gpu", "H100", 132, 50 * 2**20, 90, 227 * 1024, 2048),
)


def compile_targets(arch: str | None) -> list[Device]:
    """Oldest first. For another architecture than these, one that is like the last."""
    if usual := [each for each in COMPILE_TARGETS if each.supports(arch)]:
        return usual
    return [replace(COMPILE_TARGETS[-1], name=str(arch), capability=arch_number(str(arch)))]
