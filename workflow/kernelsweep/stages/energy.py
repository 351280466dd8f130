"""Measure the energy of each implementation's winner and of each baseline, in sustained runs."""

import json
from functools import partial

from kernelsweep.errors import TrialError
from kernelsweep.evaluation.energy import EnergyMeter
from kernelsweep.evaluation.executor import Entry
from kernelsweep.evaluation.task import Problem
from kernelsweep.jobs import OperationJobs
from kernelsweep.records import FAULTY, Row, Status
from kernelsweep.stages.findings import identity_of
from kernelsweep.stages.job import (
    Rows,
    executor_for,
    journal_for,
    read_rows,
    row_of,
    timed_problems,
    write_rows,
)


def energy(jobs: OperationJobs) -> None:
    output = jobs.energy()
    problems = {problem.case.label: problem for problem in timed_problems(jobs)}
    right = [row for row in read_rows(jobs.measure(), "summary") if row["status"] == Status.OK]
    rows: Rows = {"energy": [], "trials": []}
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target) as executor:
            meter = EnergyMeter(executor)
            for row in right:
                work = partial(_measure, jobs, meter, problems[row["size"]], row)
                key = f"{row['size']} {row['implementation']}"
                for table, more in journal.remember(key, work).items():
                    rows[table] += more
        write_rows(output, rows, uses=[jobs.measure()])


def _measure(jobs: OperationJobs, meter: EnergyMeter, problem: Problem, row: Row) -> Rows:
    """What goes wrong only under sustained load is a faulty trial like any other."""
    name, operation = row["implementation"], jobs.operation
    contender = operation.implementations.get(name) or operation.baselines[name]
    entry = Entry(contender, json.loads(row["config"]))
    try:
        return {"energy": [identity_of(row) | meter.measure(problem, entry)]}
    except TrialError as fault:
        fault.args = (f"in the sustained run: {fault}",)
        failed = [row_of(jobs, row["size"], name, fault.as_trial(entry.config))]
        noted = identity_of(row) | {"energy_note": f"{fault.status} {fault}"}
        return {"energy": [noted], "trials": failed if fault.status in FAULTY else []}
