"""What the measuring stages share: the executor, the problems, the journal and the store."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Self

from kernelsweep.bench.executor import Executor, open_executor
from kernelsweep.bench.locks import Use
from kernelsweep.bench.stored_arrays import Store
from kernelsweep.bench.task import Problem, source_for
from kernelsweep.config.targets import Target
from kernelsweep.core.errors import Crowded, MachineError
from kernelsweep.core.files import digest, make_file, write_json
from kernelsweep.core.reads import RECORDER, logged, may_be_read_unseen, stamps_from
from kernelsweep.core.records import Row, Status
from kernelsweep.core.stamps import Stamps, portable, stamp_of
from kernelsweep.declaration.catalogue import DECLARATION
from kernelsweep.declaration.operation import Case
from kernelsweep.declaration.sources import files_of
from kernelsweep.pipeline.jobs import Job, Jobs, OperationJobs
from kernelsweep.pipeline.run import Run
from kernelsweep.results import faults, history
from kernelsweep.results.identity import Identity
from kernelsweep.results.measurements import Measurement, Provenance, Rows, next_in, numbered
from kernelsweep.results.outdated import fingerprint_of
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.outcomes import Outcome, ParetoMark

READS = "reads"


def executor_for(
    run: Run, target: Target, use: Use = Use.TIMED, lanes: int = 1
) -> AbstractContextManager[Executor]:
    _require_one_model(run, target)
    return open_executor(target.candidates(), run.cores, run.settings.timeout, use, lanes)


def _require_one_model(run: Run, target: Target) -> None:
    """On a cluster, a short label such as `h100` may lead each job to another model."""
    if target.kind == "gpu" and not target.driver:
        for stored in filter(None, Jobs(run).environment(target).stored()):
            if (first := stored.rows["environment"][0]["name"]) != target.hardware().name:
                raise MachineError(
                    f"the results of {target.label} are from a {first}, but this job has a "
                    f"{target.hardware().name}; give each model a longer label, and its own nodes"
                )


def timed_problems(jobs: OperationJobs) -> list[Problem]:
    """With stored arrays only where those answer the declaration as it is now."""
    source, seed = source_for(jobs.operation), jobs.run.settings.seed
    return [
        Problem(source, case, seed, Store(stored.path.parent.absolute()) if stored else None)
        for case, stored in zip(jobs.cases, jobs.inputs().stored(), strict=True)
    ]


def untimed_problems(jobs: OperationJobs, cases: Iterable[Case]) -> list[Problem]:
    source, seed = source_for(jobs.operation), jobs.run.settings.seed
    return [Problem(source, case, seed, timed=False) for case in cases]


def rows_of(jobs: OperationJobs, outcomes: Iterable[Outcome | ParetoMark]) -> list[Row]:
    return [each.to_row() | {"device": jobs.target.label} for each in outcomes]


class Work:
    """A job at work. Each measurement goes into the store as soon as it is whole."""

    def __init__(self, run: Run, job: Job, given: object = None) -> None:
        """`given` is whatever its trials depend on beside its keys and what it reads itself."""
        self._job, self._folders = job, job.folders()
        self.done = job.reusable(run)
        self.pending = [number for number, measurement in enumerate(self.done) if not measurement]
        # Named by the keys, and kept in the results: it holds the trials of an interrupted job.
        unfinished = self._folders[0].with_name("unfinished") / digest(self._folders, given)
        resumable = filter(_read_what_is_there, reversed(numbered(unfinished)))
        self.folder = next(resumable, next_in(unfinished)).absolute()
        self.reads = make_file(self.folder / READS)
        self.journal = Journal(self.folder / "journal")

    def store(self, number: int, rows: Rows, stamps: Stamps | None = None) -> None:
        self.done[number] = self._write(self._folders[number], rows, stamps or {})

    def _write(self, folder: Path, rows: Rows, stamps: Stamps) -> Measurement:
        path, provenance = next_in(folder, ".json"), _provenance(self._job.base)
        rows = Identity.here().removed_from_messages(rows)
        measurement = Measurement(path, rows, stamps, provenance, history.newest_number())
        measurement.write()
        return measurement

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        if not failure:
            shutil.rmtree(self.folder)
            with suppress(OSError):  # as far as they are empty
                os.removedirs(self.folder.parent)
            write_json(self._job.receipt, [str(m.path) for m in self.done if m], durable=False)


def _read_what_is_there(unfinished: Path) -> bool:
    read, _ = logged(make_file(unfinished / READS))
    return all(stamp_of(path) == stamp for path, stamp in read.items())


class OperationWork(Work):
    """What this process has read so far, and all that it and its worker read from now, counts."""

    def __init__(self, jobs: OperationJobs, job: Job) -> None:
        # Stored arrays spare a job from reading what they were made from.
        stored = (
            []
            if job.stage in ("inputs", "check", "dispatch")
            else filter(None, jobs.inputs().stored())
        )
        self._inherited = {name: stamp for each in stored for name, stamp in each.stamps.items()}
        super().__init__(jobs.run, job, sorted(self._inherited.items()))
        self._jobs = jobs
        RECORDER.write_to(self.reads)
        inputs = [file.path for own in jobs.operation.input_files.values() for file in own]
        keyed = [str(job.base / DECLARATION), *inputs]
        self._keyed = {Path(os.path.normpath(Path.cwd() / file)) for file in keyed}

    def store(self, number: int, rows: Rows, stamps: Stamps | None = None) -> None:
        assert RECORDER.scope
        own = stamps_from(
            self.reads, RECORDER.scope, self._job.base, self._keyed, may_be_read_unseen
        )
        with RECORDER.paused():  # it looks at the other implementations' sources
            self._store_faults(rows, self._inherited | own)
        super().store(number, rows, self._inherited | own)

    def _store_faults(self, rows: Rows, stamps: Stamps) -> None:
        if not (found := faults.found_in(rows)):
            return
        jobs, known = self._jobs, self._jobs.faults()
        sources = {
            each.name: portable(dict.fromkeys(files_of(jobs.operation, each)), self._job.base)
            for each in jobs.operation.implementations.values()
        }
        for name in (each.name for each in jobs.implementations):
            new = [row for key, row in found.items() if key[0] == name and key not in known]
            # An edit to another implementation must not clear this one's fault.
            others = set().union(*sources.values()) - sources[name].keys()
            if new:
                own = {file: stamp for file, stamp in stamps.items() if file not in others}
                source = {"fingerprint": fingerprint_of(jobs.operation, name, own)}
                rows = {faults.TABLE: [row | source for row in new]}
                self._write(jobs.faults_folder(name), rows, own)


def in_a_lane(
    jobs: OperationJobs, job: Job, use: Use, body: Callable[[OperationWork, Executor], None]
) -> None:
    """Where the other lanes get in its way, the job resumes with the whole device."""
    for lanes in dict.fromkeys([jobs.lanes, 1]):
        with (
            suppress(Crowded),
            OperationWork(jobs, job) as work,
            executor_for(jobs.run, jobs.target, use, lanes) as executor,
        ):
            return body(work, executor)


def for_winners(jobs: OperationJobs, stage: str, study: Callable[[list[Row], Work], Rows]) -> None:
    """Have the right rows of the summary studied, at the sizes where that is still to do."""
    with OperationWork(jobs, jobs.after_measure(stage)) as work:
        if not (pending := work.pending):
            return
        finals = jobs.measure().measurements()
        summary = [row for number in pending for row in finals[number].rows["summary"]]
        found = study([row for row in summary if row["status"] == Status.OK], work)
        for number in pending:
            others = {case.label for case in jobs.cases} - {jobs.cases[number].label}
            # What is of no timed size goes with each.
            own = {
                name: [r for r in rows if r.get("size") not in others]
                for name, rows in found.items()
            }
            work.store(number, own)


def _provenance(folder: Path) -> Provenance:
    return Provenance(datetime.now(UTC).isoformat(timespec="seconds"), *_revision(folder))


@cache
def _revision(folder: Path) -> tuple[str | None, bool | None]:
    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=False)
        return done.stdout.strip()

    if not shutil.which("git"):
        return None, None
    described = git("describe", "--always", "--dirty", "--exclude=*", "--abbrev=12")
    commit, dirty, _ = described.partition("-dirty")
    if not commit:
        return None, None
    untracked = ["ls-files", "--others", "--exclude-standard", "--exclude=__pycache__"]
    is_project = folder.absolute() == Path.cwd()  # which may hold anything
    return commit, bool(dirty or (not is_project and git(*untracked, str(folder))))
