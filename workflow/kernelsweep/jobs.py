"""The output of each job, named by a fingerprint of all that the job uses.

A change gives a new name, which does not exist yet; so nothing depends on Snakemake's metadata.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from kernelsweep.catalogue import operation_names
from kernelsweep.device import COMPILE_TARGETS
from kernelsweep.errors import InputError
from kernelsweep.exchange.importing import imports_key
from kernelsweep.fingerprint import fingerprint, package_digest
from kernelsweep.machine import CUPY_PACKAGES
from kernelsweep.operation import Implementation, Operation
from kernelsweep.paths import REPORTS, RESULTS
from kernelsweep.run import BASELINE_LIBRARIES, Run
from kernelsweep.saved import SUMMARY, earlier_run_digests
from kernelsweep.search.goal import Goal, goal_for
from kernelsweep.search.setup import replay_identity, search_identity
from kernelsweep.sources import Source, source_of
from kernelsweep.space import default_config
from kernelsweep.targets import Target

KEY_LENGTH = 12
TABLE_FILES = ("trials", "summary", "checks", "environment", "catalogue", "profiles")

# The parts of the package that each kind of job runs.
PROBLEM_CODE = (
    "problem.py",
    "draws.py",
    "calling.py",
    "evaluation/store.py",
    "evaluation/reference.py",
    "input_files.py",
)
EXECUTOR_CODE = (
    *PROBLEM_CODE,
    *("backends", "evaluation", "tuning", "conditions.py", "error_measure.py", "operation.py"),
    *("plan.py", "sources.py", "space.py", "timing.py"),
)
SEARCH_CODE = ("search", "objectives.py", "metrics.py")
TABLES_CODE = (
    *("columns.py", "tables.py", "metrics.py"),
    *("stages/tables.py", "stages/ranking.py", "stages/findings.py"),
)
REPORT_CODE = ("analysis", "report", "stages/report.py")

# Stages that run only when asked for. While their outputs are current, the tables include them.
OPTIONAL_STAGES = ("sanitize", "energy", "profile")
STAGES = (
    *("environment", "inputs", "check", "tune", "measure", "tables", "report", "verdict"),
    *("ahead", "imports", "script", "strategies"),
    *("publish", "published"),
    *OPTIONAL_STAGES,
)


def sample_source(operation: Operation, implementation: Implementation) -> Source | None:
    """The source; if it is generated, that of the default configuration at the first size."""
    if not callable(implementation.source):
        return source_of(operation, implementation, {})
    values = {**operation.cases("default", "gpu")[0].dimensions, "device": COMPILE_TARGETS[-1]}
    try:
        return source_of(
            operation, implementation, values | (default_config(implementation, values) or {})
        )
    except InputError:
        raise
    except Exception:
        return None  # it becomes a row in the results


@dataclass(frozen=True, eq=False)
class OperationJobs:
    """The jobs of one operation on one device."""

    run: Run
    target: Target
    operation: Operation

    @property
    def folder(self) -> Path:
        return RESULTS / self.target.label / self.operation.name

    @property
    def implementations(self) -> list[Implementation]:
        return self.operation.implementations_on(self.target.kind)

    @property
    def compiled_only(self) -> list[Implementation]:
        """In a run without a GPU, CUDA implementations are at least compiled."""
        everything = self.operation.implementations.values()
        return [each for each in everything if each.language == "cuda" and not self.run.has_gpu]

    @cached_property
    def goal(self) -> Goal:
        settings = self.run.settings.for_operation(self.operation.name)
        return goal_for(self.operation, settings.objective)

    @cache
    def inputs(self) -> Path:
        cases = self.run.cases(self.target, self.operation)
        return self._named("inputs", cases, self._problem(), package_digest("stages/inputs.py"))

    @cache
    def check(self) -> Path:
        operation = self.operation
        return self._named(
            "check",
            operation.edge_cases() or operation.cases("smoke", self.target.kind),
            [self._implementation(each.name) for each in self.implementations + self.compiled_only],
            bool(self.compiled_only) and self.run.settings.suite == "smoke",
            self._problem(),
            self._executor("stages/check.py"),
        )

    @cache
    def tune(self, name: str) -> Path:
        return self._named(
            f"tune-{name}",
            self.inputs().name,
            self._implementation(name),
            (self._search(name), self._versions("kernel_tuner")),
            self._executor(*SEARCH_CODE, "stages/tune.py"),
        )

    def tunes(self) -> list[Path]:
        return [self.tune(each.name) for each in self.implementations]

    @cache
    def measure(self) -> Path:
        operation = self.operation
        return self._named(
            "measure",
            ([path.name for path in self.tunes()], self.run.settings.finalists),
            (operation.edge_cases(), operation.flops, operation.bytes, operation.unit),
            operation.baselines_on(self.target.kind),
            [each.unit for each in self.implementations],
            self._versions("scipy", "torch", "triton", *BASELINE_LIBRARIES),
            package_digest("stages/measure.py"),
        )

    def sanitize(self) -> Path:
        code = package_digest("stages/sanitize.py")
        return self._named(
            "sanitize", self.measure().name, self._versions("compute-sanitizer"), code
        )

    def energy(self) -> Path:
        return self._named("energy", self.measure().name, package_digest("stages/energy.py"))

    def profile(self) -> Path:
        return self._named("profile", self.measure().name, package_digest("stages/profile.py"))

    def outputs(self, stage: str) -> list[Path]:
        """An operation with nothing to run on this device is only checked."""
        if stage == "check":
            return [self.check()] if self.implementations or self.compiled_only else []
        if not self.implementations or (stage == "sanitize" and self.target.kind != "gpu"):
            return []
        return self.tunes() if stage == "tune" else [getattr(self, stage)()]

    def _named(self, stem: str, *used: object) -> Path:
        return self.folder / f"{stem}-{fingerprint(*used)[:KEY_LENGTH]}.json"

    def _versions(self, *names: str) -> list[str | None]:
        return [self.run.versions.get(name) for name in names]

    @cache
    def _problem(self) -> str:
        operation = self.operation
        return fingerprint(
            (operation.make_inputs, operation.make_reference, operation.outputs),
            [(each, repr(sample_source(operation, each))) for each in operation.reference_kernels],
            self.run.settings.seed,
            self._versions("numpy", *(CUPY_PACKAGES if self.target.kind == "gpu" else ())),
            package_digest(*PROBLEM_CODE),
        )

    @cache
    def _implementation(self, name: str) -> str:
        each = self.operation.implementations[name]
        source = sample_source(self.operation, each)
        return fingerprint(
            (name, each.function, each.source, each.tune, each.where, each.arch, each.flags),
            self.operation.limit if each.limit is None else each.limit,
            source and source.digest,
            self._versions(each.language),
        )

    @cache
    def _search(self, name: str) -> str:
        """Taken once, since an observer changes as it works."""
        operation, cases = self.operation, self.run.cases(self.target, self.operation)
        settings = self.run.settings.for_operation(operation.name)
        steering = search_identity(settings, operation, name, self.target.label, cases)
        return fingerprint(steering, self.goal.identity(operation))

    def _executor(self, *more_code: str) -> object:
        settings = self.run.settings
        cores = settings.cores if self.target.kind == "cpu" else None
        conditions = self.target.driver, cores, settings.timeout, self.operation.on_host
        return conditions, package_digest(*EXECUTOR_CODE, *more_code)


class Jobs:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._operations: dict[tuple[str, str], OperationJobs] = {}

    def of(self, device: str, operation: str) -> OperationJobs:
        if (device, operation) not in self._operations:
            self._operations[device, operation] = OperationJobs(
                self.run, self.run.target(device), self.run.operation(operation)
            )
        return self._operations[device, operation]

    def __iter__(self) -> Iterator[OperationJobs]:
        for target in self.run.targets:
            for name in self.run.operation_names:
                yield self.of(target.label, name)

    def environment(self, target: Target) -> Path:
        compiler = self.run.versions["cuda" if target.kind == "gpu" else "c"]
        code = package_digest(*EXECUTOR_CODE, "probes", "stages/environment.py")
        cores = self.run.settings.cores if target.kind == "cpu" else None
        key = fingerprint(target, compiler, cores, code)[:KEY_LENGTH]
        return RESULTS / target.label / f"environment-{key}.json"

    def imports(self) -> Path:
        return RESULTS / f"imports-{imports_key(*self.run.settings.imports)[:KEY_LENGTH]}.json"

    def script(self, target: Target, name: str) -> Path:
        return Path(self.run.script_outputs[target.label][name])

    def _scripts(self, device: str) -> list[Path]:
        return list(map(Path, self.run.script_outputs.get(device, {}).values()))

    def outputs(self, stage: str) -> list[Path]:
        if stage == "scripts":
            return [path for target in self.run.targets for path in self._scripts(target.label)]
        if stage == "imports":
            return [self.imports()] if self.run.settings.imports else []
        if stage == "strategies":
            return [self.strategies()] if stage in self.run.requested else []
        if stage == "environment":
            return [self.environment(target) for target in self.run.targets]
        return [path for jobs in self for path in jobs.outputs(stage)]

    def measurements(self) -> list[Path]:
        """All that the tables take from this run's devices."""
        stages = ("imports", "environment", "check", "tune", "measure", "scripts")
        return [path for stage in stages for path in self.outputs(stage)] + [
            path
            for stage in OPTIONAL_STAGES
            for path in self.outputs(stage)
            if stage in self.run.requested or path.exists()
        ]

    def of_other_devices(self) -> list[Path]:
        """What is stored for the selected operations on devices that are not in this run."""
        own = {target.label for target in self.run.targets}
        devices = [path.parent for path in sorted(RESULTS.glob("*/environment-*.json"))]
        return [
            path
            for device in dict.fromkeys(devices)
            if device.name not in own
            for folder in [device, *(device / name for name in self.run.operation_names)]
            for path in sorted(folder.glob("[!.]*.json"))
        ] + [
            path
            for each in self.run.script_outputs
            if each not in own
            for path in self._scripts(each)
        ]

    def only_others_measured(self) -> bool:
        """As on a laptop that was given the results of a GPU node."""
        own = any((RESULTS / target.label).exists() for target in self.run.targets)
        return not own and (RESULTS / SUMMARY).exists()

    def tables_marker(self) -> Path:
        operations = map(self.run.operation, self.run.operation_names)
        key = fingerprint(
            [str(path) for path in self.measurements()],
            self.of_other_devices(),
            (operation_names(self.run.settings.kernels_folder), self.run.settings.suite),
            [_prose(operation) for operation in operations],
            package_digest(*TABLES_CODE),
        )
        return RESULTS / f"verdict-{key[:KEY_LENGTH]}.json"

    def strategies(self) -> Path:
        """The tables remove this when the sweeps that it replays have changed."""
        code = package_digest(*SEARCH_CODE, "stages/strategies.py")
        key = fingerprint(replay_identity(self.run.settings), code)
        return RESULTS / f"strategies-{key[:KEY_LENGTH]}.json"

    def report_marker(self) -> Path:
        earlier = earlier_run_digests(self.run.settings.compare_to)
        key = fingerprint(self.tables_marker().name, earlier, package_digest(*REPORT_CODE))
        return REPORTS / f".report-{key[:KEY_LENGTH]}.json"


def _prose(operation: Operation) -> object:
    """What the catalogue table shows and no measurement depends on."""
    contenders = [*operation.implementations.values(), *operation.baselines.values()]
    sources = (sample_source(operation, each) for each in operation.implementations.values())
    return (
        operation.description,
        [(each.name, each.formula) for each in operation.metrics.values()],
        [(each.name, each.description) for each in contenders],
        [source and source.digest for source in sources],
    )
