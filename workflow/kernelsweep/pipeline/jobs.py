"""The jobs of a run, and where the store keeps what each of them measures.

Snakemake deletes outputs, and goes by their times. So a job's output is only a receipt, which
lists its measurements; a run begins by writing the receipts of the jobs that have nothing to do.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partialmethod
from pathlib import Path

from kernelsweep.config.selection import selected_cases, selected_implementations
from kernelsweep.config.targets import Target
from kernelsweep.config.workload import workload_of
from kernelsweep.core.errors import CROWDED, InputError
from kernelsweep.core.files import digest, file_digest, read_json
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import Status
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Case, Dimensions, Operation
from kernelsweep.pipeline.keys import KEY_LENGTH, OperationKeys, environment_key, key_of, script_key
from kernelsweep.pipeline.run import Run
from kernelsweep.pipeline.script_files import script_files
from kernelsweep.results.exchange.importing import import_files
from kernelsweep.results.faults import Faults, stored_in
from kernelsweep.results.measurements import INPUTS, Measurement, all_current_in, current_in

# In an order in which each needs only those before it.
USUAL_STAGES = ("imports", "environment", "inputs", "check", "tune", "measure", "scripts")
# These run only when asked for. While their measurements are current, the tables include them.
OPTIONAL_STAGES = ("dispatch", "sanitize", "energy", "profile")


class NotDone(InputError):
    """Snakemake runs a job after those that it needs, so only an edit since then can cause this."""

    def __init__(self) -> None:
        super().__init__("its files have changed since this run began; run again")


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    receipt: Path
    base: Path  # the folder of its declaration or script
    folders: Callable[[], list[Path]]  # in the store: one for each measurement
    stands: Callable[[Measurement], bool] = bool  # false once a later finding has overtaken it

    def stored(self) -> list[Measurement | None]:
        """Raises `NotDone` if its keys depend on a job that is still to run."""
        current = [current_in(folder, self.base) for folder in self.folders()]
        return [each if each and self.stands(each) else None for each in current]

    def reusable(self, run: Run) -> list[Measurement | None]:
        """What this run need not measure again."""
        is_forced = self.stage in run.forced
        return [None if is_forced or not e or _was_crowded_out(e) else e for e in self.stored()]

    def paths(self) -> list[Path]:
        try:
            return list(map(Path, read_json(self.receipt)))
        except FileNotFoundError:
            raise NotDone from None

    def measurements(self) -> list[Measurement]:
        return list(map(Measurement.read, self.paths()))


def _was_crowded_out(stored: Measurement) -> bool:
    messages = (row.get("message") or "" for rows in stored.rows.values() for row in rows)
    return any(each.endswith(CROWDED) for each in messages)


def _job(run: Run, stage: str, name: str, base: Path, keys: list[str]) -> Job:
    """`name` is a path within both the receipts and the results."""
    receipt = run.receipts / f"{name}-{digest(keys)[:KEY_LENGTH]}.json"
    return Job(stage, receipt, base, lambda: [RESULTS / f"{name}-{key}" for key in keys])


@dataclass(frozen=True, eq=False)
class OperationJobs:
    """The jobs of one operation on one device. All but `check` measure each size apart."""

    run: Run
    target: Target
    operation: Operation

    @cached_property
    def keys(self) -> OperationKeys:
        return OperationKeys(self.run, self.target, self.operation)

    @property
    def folder(self) -> Path:
        return RESULTS / self._place

    @property
    def cases(self) -> list[Case]:
        return selected_cases(self.run.settings, self.operation, self.target.kind)

    @property
    def implementations(self) -> list[Implementation]:
        selected = selected_implementations(self.run.settings, self.operation)
        return [each for each in selected if self.target.kind in each.kinds and self.cases]

    @property
    def compiled_only(self) -> list[Implementation]:
        """In a run without a GPU, CUDA and Triton are at least compiled."""
        selected = selected_implementations(self.run.settings, self.operation)
        return [each for each in selected if each.needs_gpu and not self.run.has_gpu]

    @cached_property
    def lanes(self) -> int:
        """One where a result would depend on the others' heat or on waiting for them, and for
        PyTorch problems, whose candidates have their own workers."""
        if self.run.lanes == 1 or self.operation.source:
            return 1
        goal, settings = self.keys.goal, self.run.settings.for_operation(self.operation.name)
        is_sensitive = goal.needs_energy or goal.observers or settings.budget_seconds
        return 1 if is_sensitive else self.run.lanes

    @cached_property
    def workload(self) -> list[Dimensions]:
        return workload_of(self.run.settings, self.operation)

    @cache
    def inputs(self) -> Job:
        return self._keyed("inputs", INPUTS[:-1], [self.keys.inputs(case) for case in self.cases])

    @cache
    def check(self) -> Job:
        cases = self.operation.edge_cases() + self.operation.small_cases()
        if self.compiled_only and not self.operation.edge_sizes:
            cases += self.operation.cases("smoke", self.target.kind)[:1]
        quick = bool(self.compiled_only) and self.run.settings.suite == "smoke"
        key = self.keys.check(self.implementations + self.compiled_only, cases, quick)
        return self._keyed("check", "check", [key])

    @cache
    def tune(self, name: str) -> Job:
        implementation = self.operation.implementations[name]
        keys = [self.keys.tune(implementation, case) for case in self.cases]
        return self._keyed("tune", f"tune-{name}", keys)

    def tunes(self) -> list[Job]:
        return [self.tune(each.name) for each in self.implementations]

    @cache
    def measure(self) -> Job:
        def keys() -> list[str]:
            by_size = zip(*(job.paths() for job in self.tunes()), strict=True)
            return [self.keys.measure(list(sweeps)) for sweeps in by_size]

        return replace(self._following("measure", self.tunes(), keys), stands=self.stands)

    @cache
    def dispatch(self) -> Job:
        key = self.keys.dispatch(self.implementations, self.workload)
        return replace(self._keyed("dispatch", "dispatch", [key]), stands=self.stands)

    def stands(self, stored: Measurement) -> bool:
        """Whether none of its winners has been seen wrong since."""
        right = [row for row in stored.rows.get("summary", []) if row["status"] == Status.OK]
        right += stored.rows.get("choosers", [])
        return self.faults().keys().isdisjoint((r["implementation"], r["config"]) for r in right)

    @cache
    def faults_folder(self, name: str) -> Path:
        return (
            self.folder / f"faults-{name}-{self.keys.faults(self.operation.implementations[name])}"
        )

    def stored_faults(self) -> list[Measurement]:
        """Oldest first."""
        folders = [self.faults_folder(each.name) for each in self.implementations]
        return [m for each in folders for m in all_current_in(each, self.operation.folder)][::-1]

    def faults(self) -> Faults:
        return stored_in(self.stored_faults())

    def after_measure(self, stage: str) -> Job:
        def keys() -> list[str]:
            return [self.keys.after_measure(stage, final) for final in self.measure().paths()]

        return self._following(stage, [self.measure()], keys)

    sanitize = partialmethod(after_measure, "sanitize")
    energy = partialmethod(after_measure, "energy")
    profile = partialmethod(after_measure, "profile")

    def of_stage(self, stage: str) -> list[Job]:
        """An operation with nothing to run on this device is only checked."""
        if stage == "check":
            return [self.check()] if self.implementations or self.compiled_only else []
        has_sanitizer = self.target.kind == "gpu" and not self.operation.source
        if not self.implementations or (stage == "sanitize" and not has_sanitizer):
            return []
        if stage == "dispatch" and not (self.operation.ranges or self.workload):
            return []
        return self.tunes() if stage == "tune" else [getattr(self, stage)()]

    @property
    def _place(self) -> str:
        return f"{self.target.label}/{self.operation.name}"

    def _keyed(self, stage: str, name: str, keys: list[str]) -> Job:
        return _job(self.run, stage, f"{self._place}/{name}", self.operation.folder, keys)

    def _following(self, stage: str, earlier: list[Job], keys: Callable[[], list[str]]) -> Job:
        """Its keys name the very measurements of the earlier jobs, so they are known only later."""
        named = self._keyed(stage, stage, [job.receipt.name for job in earlier])
        return Job(
            stage, named.receipt, named.base, lambda: self._keyed(stage, stage, keys()).folders()
        )


class Jobs:
    def __init__(self, run: Run) -> None:
        self.run = run

    @cache
    def of(self, device: str, operation: str) -> OperationJobs:
        return OperationJobs(self.run, self.run.target(device), self.run.operation(operation))

    def __iter__(self) -> Iterator[OperationJobs]:
        for target in self.run.targets:
            for name in self.run.operation_names:
                yield self.of(target.label, name)

    def environment(self, target: Target) -> Job:
        key = environment_key(self.run, target)
        return _job(self.run, "environment", f"{target.label}/environment", Path(), [key])

    @cache
    def imports(self) -> Job:
        files = import_files(self.run.settings.imports)
        key = key_of("imports", [(path.name, file_digest(path)) for path in files])
        return _job(self.run, "imports", "imported/imports", Path(), [key])

    @cached_property
    def script_paths(self) -> dict[str, Path]:
        return script_files(self.run.settings.scripts)

    @cache
    def script(self, target: Target, name: str) -> Job:
        path, stem = self.script_paths[name], f"{target.label}/scripts/script-{name}"
        return _job(self.run, "scripts", stem, path.parent, [script_key(self.run, target, path)])

    def of_stage(self, stage: str) -> list[Job]:
        run = self.run
        if stage == "scripts":
            # A job on a GPU runs host functions too, so the CPU gets no job beside it.
            targets = [target for target in run.targets if target.kind == "gpu"] or run.targets
            return [self.script(target, name) for target in targets for name in self.script_paths]
        if stage == "imports":
            return [self.imports()] if run.settings.imports else []
        if stage == "environment":
            return [self.environment(target) for target in run.targets]
        return [job for jobs in self for job in jobs.of_stage(stage)]

    def for_tables(self) -> list[Job]:
        """Those that have to be done before the tables."""
        optional = [stage for stage in OPTIONAL_STAGES if stage in self.run.requested]
        stages = [stage for stage in (*USUAL_STAGES, *optional) if stage != "inputs"]
        return [] if self.run.renders_only else [j for each in stages for j in self.of_stage(each)]

    def gathered(self) -> list[Path]:
        """The measurements that the tables take. Raises `NotDone` while any is lacking."""
        optional = [] if self.run.renders_only else {*OPTIONAL_STAGES} - {*self.run.requested}
        further = [
            measurement
            for stage in sorted(optional)
            for job in self.of_stage(stage)
            for measurement in filter(None, job.stored())
        ]
        further += (
            [] if self.run.renders_only else [m for each in self for m in each.stored_faults()]
        )
        return [path for job in self.for_tables() for path in job.paths()] + [
            m.path for m in further
        ]
