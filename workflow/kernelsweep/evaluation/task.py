"""What a job asks of its worker: a problem, and something to solve it with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from kernelsweep import catalogue
from kernelsweep.backends.build import Program
from kernelsweep.evaluation.store import Store
from kernelsweep.files import digest
from kernelsweep.operation import Arrays, Case, Operation
from kernelsweep.plan import Buffer, Plan
from kernelsweep.problem import Expected, make_inputs, make_reference
from kernelsweep.records import Config


@dataclass(frozen=True)
class Problem:
    """One case of an operation. Its arrays come from the store, or else from the seed."""

    folder: Path
    case: Case
    seed: int
    store: Store | None = None
    timed: bool = True  # if not, one copy of the operands will do

    workspace_type: ClassVar[type | None] = None  # for a problem with checks of its own

    @cached_property
    def key(self) -> str:
        return digest(self)

    @property
    def operation(self) -> Operation:
        return catalogue.load(self.folder)

    def inputs(self, xp: ModuleType) -> Arrays:
        if self.store and (stored := self.store.inputs()) is not None:
            return stored
        made = make_inputs(self.operation, self.case, self.seed, xp)
        if self.store:
            self.store.require_same(made, self.operation)
        return made

    def expected(self, inputs: Arrays, xp: ModuleType, config: Config) -> dict[str, Expected]:
        """`config` holds the tuning parameters that the reference names, if any."""
        if self.store and not config and (stored := self.store.expected()) is not None:
            return stored
        return make_reference(self.operation, {**self.case.dimensions, **config}, inputs, xp)


@dataclass(frozen=True)
class Layout:
    """What a job has to know of a problem's arrays."""

    buffers: list[Buffer]
    flops: float | None
    bytes: float


@dataclass(frozen=True)
class Candidate:
    """A compiled plan, or the name of a baseline."""

    limits: Mapping[str, float]
    reference_config: Config = field(default_factory=dict)
    plan: Plan | None = None
    program: Program | None = None
    baseline: str | None = None
