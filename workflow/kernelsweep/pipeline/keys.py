"""A key says what was measured: what the user gave, the machine, and the version of our method.

What a measurement turns out to read beyond that, such as modules and data, is stored with it.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.backends.gcc import banner_of
from kernelsweep.config.targets import Target
from kernelsweep.core.files import digest
from kernelsweep.core.machine import CUPY_PACKAGES, package_versions
from kernelsweep.core.named_arguments import parameters
from kernelsweep.core.stamps import stamp_of
from kernelsweep.core.syntax import declaration_digest, syntax_digest
from kernelsweep.declaration.catalogue import text_of
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Case, Dimensions, Operation
from kernelsweep.declaration.sources import sample_source
from kernelsweep.pipeline.run import BASELINE_LIBRARIES, OPENMP, Run
from kernelsweep.search.objectives import Goal, goal_for
from kernelsweep.search.strategies import search_identity

# Raise a stage's version when its method changes, and say so in the changelog: all that it has
# measured is then measured again. Nothing else of this package is part of any key.
VERSIONS = {
    "environment": 3,
    "inputs": 1,
    "check": 2,
    "tune": 3,
    "measure": 3,
    "faults": 1,
    "dispatch": 3,
    "sanitize": 2,
    "energy": 1,
    "profile": 1,
    "script": 2,
    "imports": 1,
    "tables": 2,
    "strategies": 1,
    "report": 1,
}
KEY_LENGTH = 12
SCRIPT_COMPILERS = (
    "g++",
    "gfortran",
    "nvcc",
    "nvc++",
    "nvfortran",
    "ftn",
    "ifort",
    "ifx",
    "clang++",
)
SCRIPT_LIBRARIES = ("numpy", "kernel_tuner", "pyopencl", "pocl-binary-distribution", *CUPY_PACKAGES)


def key_of(stage: str, *used: object) -> str:
    """All that is `used` must be plain data."""
    return digest(stage, VERSIONS[stage], *used)[:KEY_LENGTH]


def environment_key(run: Run, target: Target) -> str:
    compiler = run.versions["cuda" if target.kind == "gpu" else "c"]
    return key_of("environment", _machine(run, target), compiler)


def script_key(run: Run, target: Target, script: Path) -> str:
    settings = run.settings
    return key_of(
        "script",
        (stamp_of(script), settings.seed, settings.timeout, run.cores, _machine(run, target)),
        [banner_of(compiler) for compiler in SCRIPT_COMPILERS if shutil.which(compiler)],
        (settings.fortran_compiler, run.versions["c"], run.versions["cuda"]),
        package_versions(*SCRIPT_LIBRARIES),
    )


def _machine(run: Run, target: Target) -> object:
    if target.kind == "gpu":
        return target.label, target.driver
    openmp = {name: value for name, value in run.versions.items() if OPENMP.fullmatch(name)}
    return target.label, run.threads[target.label], openmp


@dataclass(frozen=True)
class OperationKeys:
    run: Run
    target: Target
    operation: Operation

    @cached_property
    def goal(self) -> Goal:
        settings = self.run.settings.for_operation(self.operation.name)
        return goal_for(self.operation, settings.objective)

    def inputs(self, case: Case) -> str:
        return key_of("inputs", self._problem, self._case(case))

    def check(self, implementations: list[Implementation], cases: list[Case], quick: bool) -> str:
        return key_of(
            "check",
            [self.inputs(case) for case in cases],
            [self._implementation(each) for each in implementations],
            quick,
            self._conditions,
        )

    def tune(self, implementation: Implementation, case: Case) -> str:
        code = self._implementation(implementation)
        return key_of("tune", self.inputs(case), code, self._search, self._conditions)

    def measure(self, sweeps: list[Path]) -> str:
        """`sweeps` are the measurements of one size, whose keys hold all the rest."""
        untimed = self.operation.edge_cases() + self.operation.small_cases()
        return key_of(
            "measure",
            [path.name for path in sweeps],
            (self.run.settings.finalists, list(map(self._case, untimed))),
            self._versions("scipy", "torch", "triton", *BASELINE_LIBRARIES),
        )

    def faults(self, implementation: Implementation) -> str:
        """Of the code alone: a fault holds whatever the size, the seed and the search."""
        operation = self.operation
        code = [self._code(each) for each in (implementation, *operation.reference_kernels)]
        return key_of("faults", operation.digest, code)

    def dispatch(self, implementations: list[Implementation], workload: list[Dimensions]) -> str:
        settings = self.run.settings.for_operation(self.operation.name)
        untimed = self.operation.edge_cases() + self.operation.small_cases()
        usual = self._value(self.operation.cases("default", self.target.kind)[0].dimensions)
        return key_of(
            "dispatch",
            (self._problem, self._whole_declaration, list(map(self._case, untimed))),
            [self._implementation(each) for each in implementations],
            self._value(workload) if workload else (settings.shapes_to_draw, usual),
            (settings.sweep_budget, self._conditions),
        )

    def after_measure(self, stage: str, final: Path) -> str:
        if stage != "sanitize":
            return key_of(stage, final.name)
        smoke = [self._case(case) for case in self.operation.cases("smoke", "gpu")]
        return key_of(stage, final.name, smoke, self._versions("compute-sanitizer"))

    @cached_property
    def _problem(self) -> str:
        operation = self.operation
        libraries = [*CUPY_PACKAGES] * (self.target.kind == "gpu")
        if operation.source or "torch" in parameters(operation.make_reference):
            libraries.append("torch")
        return digest(
            operation.digest,
            [self._implementation(each) for each in operation.reference_kernels],
            self.run.settings.seed,
            self._versions("numpy", *libraries),
        )

    @cached_property
    def _conditions(self) -> object:
        return _machine(self.run, self.target), self.run.settings.timeout

    @cached_property
    def _search(self) -> object:
        settings, goal = self.run.settings.for_operation(self.operation.name), self.goal
        objectives = [(each.column, each.maximize) for each in goal.objectives]
        metrics = goal.metrics and declaration_digest(
            text_of(self.operation), [each.name for each in goal.metrics]
        )
        return search_identity(settings), objectives, metrics, self._versions("kernel_tuner")

    @cached_property
    def _whole_declaration(self) -> str:
        operation = self.operation
        return operation.digest if operation.source else syntax_digest(text_of(operation))

    def _implementation(self, each: Implementation) -> object:
        spaces = self.run.settings.overrides.get(self.operation.name, {}).get("tune") or {}
        t1_files = [(name, own) for name, own in spaces.items() if isinstance(own, str)]
        return self._code(each), each.tune, t1_files

    def _code(self, each: Implementation) -> object:
        source = sample_source(self.operation, each)
        # Generated text follows from the declaration, and the sample from its first size.
        text = source and (source.headers if callable(each.source) else source.digest)
        return each.name, each.digest or text, self._versions(each.language)

    def _case(self, case: Case) -> object:
        files = [(file.name, file.digest) for file in case.files]
        return case.label, self._value(case.dimensions), case.small, case.misaligned, files

    def _value(self, value: Any) -> object:
        """A dimension that is no plain data is known by the text that made it."""
        if isinstance(value, Mapping):
            return [(self._value(name), self._value(each)) for name, each in value.items()]
        if isinstance(value, list | tuple):
            return type(value).__name__, [self._value(each) for each in value]
        is_numpy_type = isinstance(value, type) and issubclass(value, np.generic)
        plain = str | int | float | complex | np.generic | np.dtype | None
        return repr(value) if is_numpy_type or isinstance(value, plain) else self._whole_declaration

    def _versions(self, *names: str) -> list[str | None]:
        return [self.run.versions.get(name) for name in names]
