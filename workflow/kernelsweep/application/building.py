"""From a choice to the plan and program that the sweep would have run for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kernelsweep.backends.build import Program, build_for
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.device import Device
from kernelsweep.operation import Implementation, Operation
from kernelsweep.plan import Buffer, Plan
from kernelsweep.records import Config
from kernelsweep.sources import source_of


@dataclass(frozen=True)
class ChosenKernel:
    operation: Operation
    implementation: Implementation
    config: Config
    dimensions: Mapping[str, Any]
    device: Device

    def build(self, buffers: Iterable[Buffer]) -> tuple[Plan, Program]:
        values = {**self.dimensions, **self.config, "device": self.device}
        plan = self.implementation.record(values, buffers)
        source = source_of(self.operation, self.implementation, values)
        build = build_for(self.implementation, source, self.config, plan, self.device)
        return plan, compile_cached(build)
