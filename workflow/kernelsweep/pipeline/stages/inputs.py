"""Make an operation's seeded inputs and its reference, at each size."""

import re
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from kernelsweep.bench.executor import Executor
from kernelsweep.bench.locks import Use
from kernelsweep.bench.session import Session
from kernelsweep.bench.stored_arrays import Store
from kernelsweep.core.dtypes import dtype_text
from kernelsweep.core.errors import TrialError
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.keys import KEY_LENGTH
from kernelsweep.pipeline.stages.job import OperationWork, in_a_lane, timed_problems
from kernelsweep.results.measurements import INPUTS

KEPT_BYTES = 9 * 10**8  # of all stored arrays, once the tables are built
INPUT_FOLDERS = INPUTS + "[0-9a-f]" * KEY_LENGTH
OUR_FILES = re.compile(r"(\.partial-\w+-)?((input|answer)-\d+\.npy|(index|\d{6}-\w{8})\.json)")


def inputs(jobs: OperationJobs) -> None:
    def run(work: OperationWork, executor: Executor) -> None:
        in_use = {each.path.parent for each in work.done if each}
        for folder in set(jobs.folder.glob(INPUT_FOLDERS + "/")) - in_use:
            _remove(folder)
        problems, folders = timed_problems(jobs), jobs.inputs().folders()
        for number in work.pending:
            problem, layouts = (
                replace(problems[number], store=Store(folders[number].absolute())),
                [],
            )
            # With no arrays stored the sweep meets the same fault, and makes rows of it.
            with suppress(TrialError):
                buffers = executor.worker.call(Session.store, problem)
                layouts = [{"operands": [(b.name, b.shape, dtype_text(b.dtype)) for b in buffers]}]
            work.store(number, {"device": [asdict(executor.device)], "layouts": layouts})

    in_a_lane(jobs, jobs.inputs(), Use.UNTIMED, run)


def discard_large_arrays(results: Path, kept_bytes: int = KEPT_BYTES) -> None:
    """The smallest stay. A job that misses one makes it again from its seed."""
    found = results.glob(f"*/*/{INPUT_FOLDERS}/**/*.npy")
    sizes = {path: path.stat().st_size for path in found if OUR_FILES.fullmatch(path.name)}
    for path in sorted(sizes, key=sizes.__getitem__):
        if (kept_bytes := kept_bytes - sizes[path]) < 0:
            path.unlink()


def _remove(folder: Path) -> None:
    """Arrays are large and can be made again, so only those of the last run stay."""
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        if OUR_FILES.fullmatch(path.name):
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
