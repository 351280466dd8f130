"""What a job asks of its worker: a problem, and something to solve it with."""

import os
import shlex
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from uuid import uuid4

from kernelsweep.backends.build import Program
from kernelsweep.bench.stored_arrays import Store, mapped_array, save_array
from kernelsweep.core.files import digest
from kernelsweep.core.records import Config, Row, Trial
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.contenders import Contender
from kernelsweep.declaration.operation import Array, Arrays, Case, Operation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.problem import Expected, make_inputs, make_reference, tolerances

# Judges the bytes that a configuration wrote, by buffer. Raises `WrongResult`.
Verify = Callable[[Config, Arrays], None]


class OperationSource(ABC):
    """Where an operation and its arrays come from.

    It is pickled for the worker. An operation's functions cannot be, so each kind of source has its
    own way to give the worker what it needs. Its `repr` tells it from others, in both processes.
    """

    verify: Verify | None = None  # a further check, which runs in the job's process
    has_reference = True  # that answers any inputs; and another seed gives other inputs

    @abstractmethod
    def load(self) -> Operation: ...

    def command(self, case: Case, seed: int, contender: str, config: Config) -> str | None:
        """The one that repeats a trial."""
        return None

    def facts(self, case: Case) -> Row:
        """What the job has to know beside the arrays' layout. Asked in the worker."""
        return {}

    def tolerances(self, contender: Contender, values: Mapping[str, Any], layout: "Layout") -> Row:
        return tolerances(self.load(), contender, values, layout.buffers)

    def process_of(self, contender: Contender, config: Config) -> str | None:
        """A name for the worker of a contender that must not share one."""
        return None

    def builder_of(self, contender: Contender, config: Config) -> tuple[Any, ...] | None:
        """For such a one: a function of a session that builds it, with its further arguments."""
        return None

    def review(self, executor: Any, problem: "Problem", entry: Any, trial: Trial) -> Trial:
        """An implementation's verdict, with whatever more can be said of it."""
        return trial

    def inputs(self, case: Case, seed: int, xp: ModuleType, config: Config) -> Arrays:
        """`config` is the operation's `reference_config` of the configuration on trial."""
        return make_inputs(self.load(), case, seed, xp)

    def expected(
        self, case: Case, inputs: Arrays, xp: ModuleType, config: Config
    ) -> dict[str, Expected]:
        return make_reference(self.load(), {**case.dimensions, **config}, inputs, xp)


class Declared(OperationSource):
    """A declaration in a folder. The job keeps it as the config has changed it. The worker loads
    it from the folder, as the changes that concern it are in the case."""

    def __init__(self, operation: Operation) -> None:
        self._folder: Path = operation.folder
        self._operation: Operation | None = operation

    def load(self) -> Operation:
        return self._operation or catalogue.load(self._folder)

    def command(self, case: Case, seed: int, contender: str, config: Config) -> str:
        operation = self.load()
        labels = [*operation.named_cases(), *(each.label for each in operation.edge_cases())]
        is_named = case.label in labels
        values = config if is_named else {**case.dimensions, **config}
        words = [operation.name, contender, *(f"{name}={each}" for name, each in values.items())]
        words += [f"--size={case.label}"] * is_named + [f"--seed={seed}"]
        return shlex.join(["kernelsweep", "try", *words])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_operation": None}

    def __repr__(self) -> str:
        return f"Declared({self._folder})"


def source_for(operation: Operation) -> OperationSource:
    return operation.source or Declared(operation)


@dataclass
class GivenArrays(OperationSource):
    """An operation whose arrays exist already, and may differ between configurations. Its
    `reference_config` is what `share_arrays` returned for them, or nothing for the `usual` ones."""

    operation: Operation = field(repr=False)
    usual: Config = field(repr=False)
    verify: Verify | None = field(default=None, repr=False)
    token: str = field(default_factory=lambda: uuid4().hex)
    has_reference = False

    def load(self) -> Operation:
        return self.operation

    def inputs(self, case: Case, seed: int, xp: ModuleType, config: Config) -> Arrays:
        return {
            name: mapped_array(file, "r") for name, file in (config or self.usual)["inputs"].items()
        }

    def expected(
        self, case: Case, inputs: Arrays, xp: ModuleType, config: Config
    ) -> dict[str, Expected]:
        files = (config or self.usual)["answers"]
        return {
            name: Expected(inputs[name].dtype, [mapped_array(files[name], "r")]) for name in files
        }

    def __getstate__(self) -> dict[str, Any]:
        bare = Operation(sizes=self.operation.sizes, on_host=self.operation.on_host)
        return vars(self) | {"operation": bare, "verify": None}


def share_arrays(inputs: Arrays, answers: Arrays, files: ExitStack) -> Config:
    """Into nameless files, which a new worker can read after a crash and which nothing can leave
    behind. Each answer has the name of the input that it replaces."""

    def shared(array: Array) -> str:
        file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        save_array(file, array)
        file.flush()
        return f"/proc/{os.getpid()}/fd/{file.fileno()}"

    return {
        "inputs": {name: shared(array) for name, array in inputs.items()},
        "answers": {name: shared(array) for name, array in answers.items()},
    }


@dataclass(frozen=True)
class Rules:
    """Where another tool's format asks for other checks or samples than a declaration gets."""

    atol: float | None = None  # compare as `numpy.allclose`, in place of the tolerances
    # If not, any input may be written too. One that is, is from then on restored as in-place.
    outputs_declared: bool = True
    constant: tuple[str, ...] = ()  # those that may not, even so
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
    bus_bytes: float | None = None  # in the busier direction, if any operand stays on the host
    facts: Row = field(default_factory=dict)  # from the operation's source

    @property
    def operand_bytes(self) -> int:
        return sum(each.nbytes for each in self.buffers)


@dataclass(frozen=True)
class Callee:
    """A baseline or a Python implementation in one configuration. The worker has its function."""

    name: str
    config: Config
    is_baseline: bool = False
    folder: Path | None = None  # of its declaration, if that is another revision's

    def declared_in(self, problem: Problem) -> Contender:
        operation = catalogue.load(self.folder) if self.folder else problem.operation
        return operation.contender(self.name)


@dataclass(frozen=True)
class Candidate:
    """A compiled plan, or a function to call."""

    tolerances: Mapping[str, float]
    reference_config: Config = field(default_factory=dict)
    plan: Plan | None = None
    program: Program | None = None
    callee: Callee | None = None
    returns_outputs: bool = False  # for a check in the job's process
    capture: bool = True  # into a graph, where that can be done

    @property
    def is_baseline(self) -> bool:
        return bool(self.callee and self.callee.is_baseline)


@dataclass(frozen=True)
class Checked:
    """A trial that passed in the worker. If its candidate asks, `outputs` has the bytes that each
    checked call wrote, after the words that name the call; a repetition is left out."""

    trial: Trial
    outputs: list[tuple[str, Arrays]]


class Step(NamedTuple):
    """What a generator yields in the worker. The job learns of it at once and is not waited for, so
    it knows how far the work got even if the worker dies."""

    state: Any
    is_patient: bool = False  # what follows is no trial, and does not count against the timeout
