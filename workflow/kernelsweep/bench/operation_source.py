"""Where an operation and its arrays come from.

A source is made in the job and is pickled for the worker. An operation's functions cannot be, so
each kind of source has its own way to give the worker what it needs.
"""

import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

import numpy as np

from kernelsweep.core.records import Config
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Array, Arrays, Case, Operation
from kernelsweep.declaration.problem import Expected, make_inputs, make_reference

# Judges the bytes that a configuration wrote, by buffer. Raises `WrongResult`.
Verify = Callable[[Config, Arrays], None]


class OperationSource(ABC):
    """Its `repr` tells it from every other source, in both processes."""

    verify: Verify | None = None  # a further check, which runs in the job's process

    @abstractmethod
    def load(self) -> Operation: ...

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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_operation": None}

    def __repr__(self) -> str:
        return f"Declared({self._folder})"


@dataclass
class GivenArrays(OperationSource):
    """An operation whose arrays exist already, and may differ between configurations. Its
    `reference_config` is what `share_arrays` returned for them, or nothing for the `usual` ones."""

    operation: Operation = field(repr=False)
    usual: Config = field(repr=False)
    verify: Verify | None = field(default=None, repr=False)
    token: str = field(default_factory=lambda: uuid4().hex)

    def load(self) -> Operation:
        return self.operation

    def inputs(self, case: Case, seed: int, xp: ModuleType, config: Config) -> Arrays:
        return {name: _mapped(file) for name, file in (config or self.usual)["inputs"].items()}

    def expected(
        self, case: Case, inputs: Arrays, xp: ModuleType, config: Config
    ) -> dict[str, Expected]:
        files = (config or self.usual)["answers"]
        return {name: Expected(inputs[name].dtype, [_mapped(files[name])]) for name in files}

    def __getstate__(self) -> dict[str, Any]:
        bare = Operation(sizes=self.operation.sizes, on_host=self.operation.on_host)
        return vars(self) | {"operation": bare, "verify": None}


def share_arrays(inputs: Arrays, answers: Arrays, files: ExitStack) -> Config:
    """Into nameless files, which a new worker can read after a crash and which nothing can leave
    behind. Each answer has the name of the input that it replaces."""

    def shared(array: Array) -> str:
        file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        np.save(file, array)
        file.flush()
        return f"/proc/{os.getpid()}/fd/{file.fileno()}"

    return {
        "inputs": {name: shared(array) for name, array in inputs.items()},
        "answers": {name: shared(array) for name, array in answers.items()},
    }


def _mapped(file: str) -> Array:
    return np.asarray(np.load(file, mmap_mode="r"))
