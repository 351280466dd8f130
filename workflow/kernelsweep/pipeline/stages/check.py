"""Run each implementation's default configuration on the edge sizes and special values.
Without a GPU, plan and compile the CUDA implementations for the same cases."""

from kernelsweep.bench.locks import Use
from kernelsweep.bench.operation_source import Declared
from kernelsweep.bench.task import Problem
from kernelsweep.core.device import COMPILE_TARGETS, Device
from kernelsweep.declaration.operation import Implementation
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.stages.job import edge_problems, executor_for, rows_of, working_on
from kernelsweep.tuning.checks import check_compilation, check_defaults


def check(jobs: OperationJobs) -> None:
    with (
        working_on(jobs, jobs.check()) as work,
        executor_for(jobs.run, jobs.target, Use.UNTIMED) as executor,
    ):
        for number in work.pending:
            problems = edge_problems(jobs)
            outcomes = check_defaults(executor, problems, jobs.implementations, work.journal)
            outcomes += check_compilation(executor, *compile_only_work(jobs))
            work.store(number, {"checks": rows_of(jobs, outcomes)})


def _smallest(jobs: OperationJobs) -> Problem:
    case = jobs.operation.cases("smoke", jobs.target.kind)[0]
    return Problem(Declared(jobs.operation), case, jobs.run.settings.seed, timed=False)


def compile_only_work(
    jobs: OperationJobs,
) -> tuple[list[Problem], list[tuple[Implementation, Device]]]:
    """The smoke suite takes one build of each implementation."""
    quick, problems = jobs.run.settings.suite == "smoke", edge_problems(jobs)
    return (problems[-1:] if quick else problems) or [_smallest(jobs)], [
        (implementation, device)
        for implementation in jobs.compiled_only
        for devices in [[each for each in COMPILE_TARGETS if each.supports(implementation.arch)]]
        for device in (devices[-1:] if quick else devices)
    ]
