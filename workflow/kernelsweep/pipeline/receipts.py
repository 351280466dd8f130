"""Tell Snakemake which jobs are up to date, in its own terms: outputs and their times."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from kernelsweep.core.columns import TABLES
from kernelsweep.core.files import file_digest, write_json
from kernelsweep.core.paths import REPORTS, RESULTS
from kernelsweep.pipeline.jobs import OPTIONAL_STAGES, USUAL_STAGES, Jobs, NotDone
from kernelsweep.pipeline.keys import key_of
from kernelsweep.results import history
from kernelsweep.results.locations import earlier_run_digests
from kernelsweep.results.measurements import Damaged, read_sealed, write_sealed
from kernelsweep.search.strategies import replay_identity

START = "start"  # an input of the tables and the report, which is newer than their stale receipts
CURRENT_TIME, STALE_TIME = 200_000_000, 100_000_000  # long before any file that a job writes
TABLE_FILES = [RESULTS / f"{name}.parquet" for name in TABLES if name != "strategies"]
STRATEGIES_FILE = RESULTS / "strategies.parquet"
REPORT_FILE = REPORTS / "index.html"
FILES = {"tables": TABLE_FILES, "strategies": [STRATEGIES_FILE], "report": [REPORT_FILE]}


def write_receipts(jobs: Jobs) -> None:
    """A receipt for each job that has nothing to measure, and for no other."""
    run = jobs.run
    for stage in (*USUAL_STAGES, *(each for each in OPTIONAL_STAGES if each in run.requested)):
        for job in jobs.of_stage(stage):
            job.receipt.unlink(missing_ok=True)
            with suppress(NotDone):
                if all(stored := job.reusable(run)):
                    _write(job.receipt, [str(each.path) for each in stored if each], CURRENT_TIME)
    for derived in (Derived(jobs, stage) for stage in FILES):
        # Asked for results/summary.parquet, Snakemake would overlook a missing receipt; and it
        # overlooks an old one beside a file whose time is zero.
        is_current = derived.stage not in run.forced and derived.is_current()
        _write(derived.receipt, [], CURRENT_TIME if is_current else STALE_TIME)
        timeless = [
            file for file in FILES[derived.stage] if file.exists() and not file.stat().st_mtime
        ]
        if timeless and not is_current:
            derived.receipt.unlink()
    # With new content each time, or Snakemake would find it unchanged whatever its time.
    _write(run.receipts / f"{START}.json", [uuid4().hex], CURRENT_TIME)


def _write(receipt: Path, paths: list[str], time: int) -> None:
    write_json(receipt, paths, durable=False)
    os.utime(receipt, (time, time))


@dataclass(frozen=True)
class Derived:
    """The tables, the replays or the report, and whether it still follows from what it was built
    of. Its record lies beside its files, since two projects may share their results."""

    jobs: Jobs
    stage: str

    @property
    def receipt(self) -> Path:
        return self.jobs.run.receipts / f"{self.stage}.json"

    def is_current(self) -> bool:
        with suppress(Damaged, NotDone):
            return read_sealed(self._record, "")["built"] == self._built()
        return False

    def finish(self, note: Any = None) -> None:
        write_sealed(self._record, {"built": self._built(), "note": note})
        write_json(self.receipt, [], durable=False)

    def note(self) -> Any:
        return read_sealed(self._record, "run again")["note"]

    @property
    def _record(self) -> Path:
        return FILES[self.stage][0].with_name(f".{self.stage}.json")

    def _built(self) -> list[Any]:
        return [key_of(self.stage, self._sources()), *_digests(FILES[self.stage])]

    def _sources(self) -> object:
        run, settings = self.jobs.run, self.jobs.run.settings
        if self.stage == "strategies":
            return replay_identity(settings)
        if self.stage == "report":
            tables = _digests([*TABLE_FILES, STRATEGIES_FILE])
            return tables, earlier_run_digests(settings.compare_to)
        return (
            list(map(str, self.jobs.gathered())),
            ([folder.name for folder in history.folders()], history.current_names()),
            (run.operation_names, settings.suite, run.renders_only, "sanitize" in run.requested),
            "dispatch" in run.requested,
            (settings.sizes, settings.implementations),
            _project_files(settings.kernels_folder),
        )


def _digests(files: list[Path]) -> list[str | None]:
    return [file_digest(file) if file.is_file() else None for file in files]


def _project_files(kernels: Path) -> object:
    """For prose, metrics and the flag `outdated`, on which no measurement depends."""
    files = sorted(p for p in kernels.rglob("[!.]*") if p.is_file() and p.suffix != ".pyc")
    return list(zip((str(f.relative_to(kernels)) for f in files), _digests(files), strict=True))
