"""From a choice to the plan and program that the sweep would have run for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kernelsweep.backends.build import Program, plan_and_build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.device import Device
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Implementation, Operation
from kernelsweep.declaration.plan import Buffer, Plan


@dataclass(frozen=True)
class ChosenKernel:
    operation: Operation
    implementation: Implementation
    config: Config
    dimensions: Mapping[str, Any]
    device: Device

    def build(self, buffers: Iterable[Buffer]) -> tuple[Plan, Program]:
        values = {**self.dimensions, "device": self.device}
        plan, build = plan_and_build(
            self.operation, self.implementation, self.config, values, buffers
        )
        return plan, compile_cached(build)
