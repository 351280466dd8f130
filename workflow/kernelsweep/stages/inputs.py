"""Make an operation's seeded inputs and its reference, at each size."""

from contextlib import suppress

from kernelsweep.errors import TrialError
from kernelsweep.evaluation.session import Session
from kernelsweep.jobs import OperationJobs
from kernelsweep.stages.job import executor_for, timed_problems, write_rows


def inputs(jobs: OperationJobs) -> None:
    with executor_for(jobs.run, jobs.target) as executor:
        for problem in timed_problems(jobs):
            # With nothing stored the sweep meets the same fault, and makes rows of it.
            with suppress(TrialError):
                executor.worker.call(Session.store, problem)
    write_rows(jobs.inputs(), {})
