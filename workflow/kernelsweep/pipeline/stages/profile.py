"""Run the fastest CUDA implementation of each size under Nsight Compute."""

import json
from functools import partial
from pathlib import Path

from kernelsweep.bench import locks, nsight, standalone
from kernelsweep.bench.executor import Entry
from kernelsweep.core.errors import MachineError, TrialError
from kernelsweep.core.files import atomic
from kernelsweep.core.machine import is_exclusive
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import Row
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.stages.derived_columns import identity_of
from kernelsweep.pipeline.stages.job import Work, executor_for, for_winners, timed_problems
from kernelsweep.results.measurements import Rows

SLOWDOWN = 10  # times `timeout`, for each call: the profiler replays a kernel many times


def profile(jobs: OperationJobs) -> None:
    for_winners(jobs, "profile", partial(_profile_fastest, jobs))


def _profile_fastest(jobs: OperationJobs, right: list[Row], work: Work) -> Rows:
    winners: dict[str, Row] = {}
    for size in dict.fromkeys(row["size"] for row in right):
        if own := [row for row in right if row["size"] == size and row.get("language") == "cuda"]:
            winners[size] = min(own, key=lambda row: row["time_us"])
    if winners:
        rows = _profile(jobs, winners, jobs.folder / f"profile-{work.folder.name}.ncu-rep")
    else:
        reason = "Nsight Compute profiles CUDA kernels on a GPU, and none ran"
        rows = [{"device": jobs.target.label, "operation": jobs.operation.name, "message": reason}]
    return {"profiles": rows}


def _profile(jobs: OperationJobs, winners: dict[str, Row], report: Path) -> list[Row]:
    nsight.require_ncu()
    calls, launches, problems = [], [], timed_problems(jobs)
    with executor_for(jobs.run, jobs.target) as executor:
        for problem in (each for each in problems if each.case.label in winners):
            row = winners[problem.case.label]
            implementation = jobs.operation.implementations[row["implementation"]]
            entry = Entry(implementation, json.loads(row["config"]))
            try:
                calls.append(standalone.call_for(executor, problem, entry))
            except TrialError as fault:
                raise MachineError(f"{implementation.name} no longer runs: {fault}") from None
            launches += [
                identity_of(row) | {"launch": number}
                for number in range(len(calls[-1].plan.launches))
            ]
        if is_exclusive(executor.hardware):
            executor.worker.stop()
    timeout = SLOWDOWN * jobs.run.settings.timeout * len(calls)
    with locks.hold(executor.hardware), atomic(report) as partial:
        nsight.record(calls, executor.hardware, partial, timeout)
    figures = nsight.read_launches(report)
    if len(figures) != len(launches):
        raise MachineError(f"{report} has {len(figures)} launches, and not {len(launches)}")
    where = {"report_file": str(report.relative_to(RESULTS))}
    return [launch | own | where for launch, own in zip(launches, figures, strict=True)]
