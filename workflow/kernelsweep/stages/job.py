"""What the measuring stages share: the executor, the problems, the journal and the output."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from kernelsweep.columns import FORMAT_VERSION
from kernelsweep.errors import InputError
from kernelsweep.evaluation.executor import Executor, open_executor
from kernelsweep.evaluation.locks import Use
from kernelsweep.evaluation.store import Store
from kernelsweep.evaluation.task import Problem
from kernelsweep.files import read_json, write_json
from kernelsweep.jobs import KEY_LENGTH, OperationJobs
from kernelsweep.journal import Journal
from kernelsweep.records import Row, Trial
from kernelsweep.run import Run
from kernelsweep.search.choice import search_for
from kernelsweep.targets import Target
from kernelsweep.tuning.outcomes import Outcome, ParetoMark

Rows = dict[str, list[Row]]  # by table


def executor_for(
    run: Run, target: Target, use: Use = Use.TIMED
) -> AbstractContextManager[Executor]:
    return open_executor(target.candidates(), run.cores, run.settings.timeout, use)


def timed_problems(jobs: OperationJobs) -> list[Problem]:
    arrays = jobs.inputs().with_suffix("").absolute()
    return [
        Problem(jobs.operation.folder, case, jobs.run.settings.seed, Store(arrays / str(position)))
        for position, case in enumerate(jobs.run.cases(jobs.target, jobs.operation))
    ]


def edge_problems(jobs: OperationJobs) -> list[Problem]:
    folder, seed = jobs.operation.folder, jobs.run.settings.seed
    return [Problem(folder, case, seed, timed=False) for case in jobs.operation.edge_cases()]


def row_of(jobs: OperationJobs, size: str, implementation: str, trial: Trial) -> Row:
    return rows_of(jobs, [Outcome(jobs.operation.name, size, implementation, trial)])[0]


def rows_of(jobs: OperationJobs, records: Iterable[Outcome | ParetoMark]) -> list[Row]:
    return [record.to_row() | {"device": jobs.target.label} for record in records]


@contextmanager
def journal_for(output: Path) -> Iterator[Journal]:
    """Snakemake deletes the outputs of a failed job, so the journal is not one. It goes on
    success, or a forced rerun would replay it."""
    journal = Journal(output.with_suffix(".journal"))
    yield journal
    journal.remove()


def write_rows(output: Path, rows: Rows, uses: Sequence[Path] = ()) -> None:
    """Write a job's output, and remove what the same job wrote under other fingerprints."""
    names = [path.name for path in uses]
    write_json(output, {"format_version": FORMAT_VERSION, "uses": names, "rows": rows})
    stem = output.stem[:-KEY_LENGTH]
    for sibling in output.parent.iterdir():
        key = sibling.stem.removeprefix(stem)
        if sibling.stem.startswith(stem) and len(key) == KEY_LENGTH and sibling.stem != output.stem:
            shutil.rmtree(sibling) if sibling.is_dir() else sibling.unlink(missing_ok=True)


def read_output(path: Path) -> Row:
    """A job's output: `rows` by table, and the names of the outputs that it `uses`."""
    try:
        content = read_json(path)
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged; delete it and run again") from error
    if content["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer kernelsweep; upgrade")
    return content


def read_rows(path: Path, table: str) -> list[Row]:
    return read_output(path)["rows"].get(table, [])


def provenance(run: Run, target: Target) -> Row:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
    try:
        commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:
        commit = ""
    return {
        "device": target.label,
        "suite": run.settings.suite,
        "seed": run.settings.seed,
        "strategy": run.settings.strategy,
        "budget": search_for(run.settings).budget,
        "commit": commit or None,
        "measured_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": run.versions,
    }
