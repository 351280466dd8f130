"""Tell Snakemake which jobs are up to date, in its own terms: outputs and their times."""

import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from kernelsweep.core.files import write_json
from kernelsweep.pipeline.derived import FILES, Derived
from kernelsweep.pipeline.jobs import OPTIONAL_STAGES, USUAL_STAGES, Jobs, NotDone

START = "start"  # an input of the tables and the report, which is newer than their stale receipts
CURRENT_TIME, STALE_TIME = 200_000_000, 100_000_000  # long before any file that a job writes


def write_receipts(jobs: Jobs) -> None:
    """A receipt for each job that has nothing to measure, and for no other."""
    run = jobs.run
    for stage in (*USUAL_STAGES, *(each for each in OPTIONAL_STAGES if each in run.requested)):
        for job in jobs.of_stage(stage):
            job.receipt.unlink(missing_ok=True)
            with suppress(NotDone):
                if stage not in run.forced and all(stored := job.stored()):
                    _write(job.receipt, [str(each.path) for each in stored if each], CURRENT_TIME)
    for derived in (Derived(jobs, stage) for stage in FILES):
        # Asked for results/summary.parquet, Snakemake would overlook a missing receipt; and it
        # overlooks an old one beside a file whose time is zero.
        is_current = derived.is_current()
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
