"""Measure the energy of each implementation's winner and of each baseline, in sustained runs."""

import json
from functools import partial

from kernelsweep.bench.energy import EnergyMeter
from kernelsweep.bench.executor import Entry
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import FAULTY, Row
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.stages.derived_columns import identity_of
from kernelsweep.pipeline.stages.job import Work, executor_for, for_winners, rows_of, timed_problems
from kernelsweep.results.measurements import Rows
from kernelsweep.tuning.outcomes import Outcome


def energy(jobs: OperationJobs) -> None:
    for_winners(jobs, "energy", partial(_measure_all, jobs))


def _measure_all(jobs: OperationJobs, right: list[Row], work: Work) -> Rows:
    problems = {problem.case.label: problem for problem in timed_problems(jobs)}
    rows: Rows = {"energy": [], "trials": []}
    with executor_for(jobs.run, jobs.target) as executor:
        meter = EnergyMeter(executor)
        for row in right:
            measure = partial(_measure, jobs, meter, problems[row["size"]], row)
            key = f"{row['size']} {row['implementation']}"
            for table, more in work.journal.remember(key, measure).items():
                rows[table] += more
    return rows


def _measure(jobs: OperationJobs, meter: EnergyMeter, problem: Problem, row: Row) -> Rows:
    """What goes wrong only under sustained load is a faulty trial like any other."""
    name, operation = row["implementation"], jobs.operation
    entry = Entry(operation.contender(name), json.loads(row["config"]))
    try:
        return {"energy": [identity_of(row) | meter.measure(problem, entry)]}
    except TrialError as fault:
        fault.args = (f"in the sustained run: {fault}",)
        failed = Outcome(operation.name, row["size"], name, fault.as_trial(entry.config))
        noted = identity_of(row) | {"energy_note": f"{fault.status} {fault}"}
        return {"energy": [noted], "trials": rows_of(jobs, [failed] * (fault.status in FAULTY))}
