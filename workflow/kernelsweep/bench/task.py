"""What a job asks of its worker: a problem, and something to solve it with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType

from kernelsweep.backends.build import Program
from kernelsweep.bench.operation_source import OperationSource
from kernelsweep.bench.stored_arrays import Store
from kernelsweep.core.files import digest
from kernelsweep.core.records import Config, Trial
from kernelsweep.declaration.operation import Arrays, Case, Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.problem import Expected


@dataclass(frozen=True)
class Rules:
    """Where another tool's format asks for other checks or samples than a declaration gets."""

    atol: float | None = None  # compare as `numpy.allclose`, in place of the tolerances
    # If not, any input may be written too. One that is, is from then on restored as in-place.
    outputs_declared: bool = True
    samples: int | None = None  # in a trial, in place of as many as its time needs to settle
    few_copies: bool = False  # no more for in-place operands than for others


@dataclass(frozen=True)
class Problem:
    """One case of an operation. Its arrays come from the store, or else from the source."""

    source: OperationSource
    case: Case
    seed: int
    store: Store | None = None
    timed: bool = True  # if not, one copy of the operands will do
    rules: Rules = Rules()

    @cached_property
    def key(self) -> str:
        return digest(self)

    @property
    def operation(self) -> Operation:
        return self.source.load()

    def inputs(self, xp: ModuleType, config: Config | None = None) -> Arrays:
        if self.store and (stored := self.store.inputs()) is not None:
            return stored
        made = self.source.inputs(self.case, self.seed, xp, config or {})
        if self.store:
            self.store.require_same(made, self.operation)
        return made

    def expected(self, inputs: Arrays, xp: ModuleType, config: Config) -> dict[str, Expected]:
        """`config` holds the tuning parameters that the reference names, if any."""
        if self.store and not config and (stored := self.store.expected()) is not None:
            return stored
        return self.source.expected(self.case, inputs, xp, config)


@dataclass(frozen=True)
class Layout:
    """What a job has to know of a problem's arrays."""

    buffers: list[Buffer]
    flops: float | None
    bytes: float


@dataclass(frozen=True)
class Candidate:
    """A compiled plan, or the name of a baseline."""

    tolerances: Mapping[str, float]
    reference_config: Config = field(default_factory=dict)
    plan: Plan | None = None
    program: Program | None = None
    baseline: str | None = None
    returns_outputs: bool = False  # for a check in the job's process


@dataclass(frozen=True)
class Checked:
    """A trial that passed in the worker. If its candidate asks, `outputs` has the bytes that each
    checked call wrote, by the words that name the call; a repetition is left out."""

    trial: Trial
    outputs: dict[str, Arrays]
