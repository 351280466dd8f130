"""A run: settings, devices and versions, resolved once and handed to every job as a file."""

import os
import re
import shutil
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelsweep.backends.compiler import compiler_version
from kernelsweep.config.compilers import choose_compilers
from kernelsweep.config.overrides import load_overridden, with_true_names
from kernelsweep.config.problems import ProblemFiles, find_problems, with_overrides
from kernelsweep.config.selection import with_selection
from kernelsweep.config.settings import Settings, choose
from kernelsweep.config.targets import Target, resolve_targets
from kernelsweep.config.workload import workload_of
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import digest, read_json, write_json
from kernelsweep.core.machine import CUPY_PACKAGES, allowed_cores, package_versions
from kernelsweep.core.paths import RUNS
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.validation import validate
from kernelsweep.frontends.pytorch.source import operation_of
from kernelsweep.search.strategies import check_search

LIBRARIES = ("numpy", "scipy", *CUPY_PACKAGES, "torch", "triton", "kernel_tuner")
OPENMP = re.compile(r"G?OMP_(?!NUM_THREADS).*")  # variables that change how threads run
BASELINE_LIBRARIES = tuple(
    f"nvidia-{name}{suffix}"
    for name in ("cublas", "cusparse", "cudnn")
    for suffix in ("", "-cu12", "-cu13")
)


@dataclass(frozen=True)
class Run:
    settings: Settings
    targets: list[Target]
    operation_names: list[str]
    versions: dict[str, str]  # of libraries by name, and of compilers by language
    threads: dict[str, int]  # that a job has, by the label of a CPU
    requested: list[str] = field(default_factory=list)  # the targets on the command line
    forced: list[str] = field(default_factory=list)  # stages that measure again
    beside_another: bool = False  # a dry run, which must not disturb the real one that is under way
    renders_only: bool = False  # the tables of other machines, so nothing is measured
    lanes: int = 1  # jobs that may be on the GPU at once
    # The file of each PyTorch problem, with its candidates'.
    problems: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)

    @cached_property
    def path(self) -> Path:
        return RUNS / f"run-{digest(self)[:10]}.json"

    @property
    def receipts(self) -> Path:
        return RUNS / ("dry-run" if self.beside_another else "jobs")

    @property
    def cores(self) -> int:
        return allowed_cores(self.settings.cores)

    @property
    def has_gpu(self) -> bool:
        return any(target.kind == "gpu" for target in self.targets)

    def operation(self, name: str) -> Operation:
        if name not in self.problems:
            return load_overridden(self.settings, name)
        if name not in self._outlines:
            self._outlines[name] = operation_of(self.problem_files(name))
        return self._outlines[name]

    def problem_files(self, name: str) -> ProblemFiles:
        return with_overrides(ProblemFiles(name, *self.problems[name]), self.settings.overrides)

    @cached_property
    def _outlines(self) -> dict[str, Operation]:
        return {}

    def target(self, label: str) -> Target:
        by_label = {target.label: target for target in self.targets}
        return by_label[choose("device", label, by_label)]

    def save(self) -> None:
        if not self.path.exists():
            write_json(self.path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Run":
        if not path.is_file():
            raise InputError(f"{path} does not exist; snakemake writes it, also in a dry run")
        saved = read_json(path)
        saved["settings"] = Settings(**saved["settings"])
        saved["targets"] = [Target(**target) for target in saved["targets"]]
        choose_compilers(saved["settings"])
        return cls(**saved)


def resolve_run(settings: Settings) -> Run:
    """Raises `InputError` for any mistake that can be found before work begins."""
    folder = settings.kernels_folder
    if not folder.is_dir():
        raise InputError(f"kernels: {folder} is not a folder")
    settings = with_true_names(settings)
    settings = replace(settings, cluster=_by_label(settings))
    choose_compilers(settings)
    targets = resolve_targets(settings.devices, settings.tag)
    problems = {
        each.name: (each.problem, each.candidates) for each in find_problems(settings.problems)
    }
    for name in problems.keys() & operation_names(folder):
        raise InputError(f"problems: {problems[name][0]} has the name of an operation; rename it")
    run = Run(settings, targets, [], {}, {}, problems=problems)
    settings = with_selection(settings, targets, list(map(run.operation, problems)))
    names = settings.operations or []
    threads = {each.label: allowed_cores(settings.cores) for each in targets if each.kind == "cpu"}
    run = Run(settings, targets, names, {}, threads, problems=problems)
    operations = [run.operation(name) for name in names]
    for operation in (each for each in operations if each.name not in problems):
        validate(operation)
        workload_of(settings, operation)
    check_search(settings, operations, run.targets)
    languages = {each.language for op in operations for each in op.implementations.values()}
    languages |= {"cuda", "c"}  # of the probes
    versions = package_versions(*LIBRARIES, *BASELINE_LIBRARIES)
    versions |= {language: compiler_version(language) for language in sorted(languages)}
    versions |= {name: os.environ[name] for name in sorted(os.environ) if OPENMP.fullmatch(name)}
    versions["compute-sanitizer"] = "present" if shutil.which("compute-sanitizer") else "absent"
    return replace(run, versions=versions)


def _by_label(settings: Settings) -> dict[str, dict[str, Any]]:
    """`cluster` names devices as `devices` does."""
    return {resolve_targets([name])[0].label: own for name, own in settings.cluster.items()}
