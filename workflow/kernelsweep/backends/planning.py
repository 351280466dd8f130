"""The one way from an implementation and a configuration to a plan and what it needs compiled."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from kernelsweep.backends.build import Build, Program, build_for
from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, LaunchError, TrialError, describe
from kernelsweep.core.records import Config
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Implementation, Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.sources import source_of


class ForeignImplementation(Implementation, ABC):
    """One in another tool's format, which has its own rules for sources, macros and arguments."""

    @abstractmethod
    def prepare(self, config: Config, device: Device) -> tuple[Plan, Build]: ...

    @abstractmethod
    def fitted(self, plan: Plan, program: Program) -> Plan:
        """The plan to run, now that the kernels' parameters are known."""


def plan_and_build(
    operation: Operation,
    implementation: Implementation,
    config: Config,
    values: Mapping[str, Any],
    buffers: Iterable[Buffer],
) -> tuple[Plan, Build]:
    """`values` holds the dimensions and `device`, which need not be present. Raises a `TrialError`
    if the implementation cannot run there, or if one of its functions raises."""
    values, device = {**values, **config}, values["device"]
    implementation.require_device(device)
    if isinstance(implementation, ForeignImplementation):
        return implementation.prepare(config, device)
    try:
        plan = implementation.record(values, buffers)
        source = source_of(operation, implementation, values)
    except (TrialError, InputError):
        raise
    except Exception as error:
        place = where_raised(error, operation.folder.parent)
        raise LaunchError(f"no plan: {place}: {describe(error)}") from error
    return plan, build_for(implementation, source, config, plan, device)
