"""Run the final at each size, and store the winners, the baselines and what was overturned."""

from functools import partial

from kernelsweep.bench.executor import Executor
from kernelsweep.bench.locks import Use
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.stages.job import (
    OperationWork,
    in_a_lane,
    rows_of,
    timed_problems,
)
from kernelsweep.pipeline.stages.tune import sweeps_of
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.final import check_finalists, fields_in_final, run_final
from kernelsweep.tuning.rivals import compile_baselines


def measure(jobs: OperationJobs) -> None:
    in_a_lane(jobs, jobs.measure(), Use.TIMED, partial(_run_finals, jobs))


def _run_finals(jobs: OperationJobs, work: OperationWork, executor: Executor) -> None:
    baselines, most = jobs.operation.baselines_on(jobs.target.kind), jobs.run.settings.finalists
    checks = Checks.of(executor, jobs.operation, jobs.run.settings.seed)
    for stored in filter(None, jobs.check().stored()):
        checks.take_over(stored.rows["checks"])
    assessment, problems = Assessment(jobs.keys.goal, executor), timed_problems(jobs)
    sweeps = sweeps_of(jobs)
    if executor.lane.number:
        executor.lane.await_sweeps()
        with executor.lane.untimed():
            executor.load_libraries([*jobs.implementations, *baselines])
            for number in work.pending:
                problem, known = problems[number], jobs.faults()
                fields = fields_in_final(assessment, problem, sweeps[number], checks, most, known)
                check_finalists(executor, problem, fields.values(), checks)
                compile_baselines(executor, problem, baselines)
    with executor.lane.timed():
        # A fault at one size takes the win from its configuration at the others.
        while due := [n for n, each in enumerate(work.done) if not (each and jobs.stands(each))]:
            number, known = due[0], jobs.faults()
            final = run_final(
                assessment, problems[number], sweeps[number], baselines, checks, most, known
            )
            rows = {
                "summary": rows_of(jobs, [*final.kernels, *final.baselines]),
                "trials": rows_of(jobs, final.passed_over),
                "overturned": rows_of(jobs, final.overturned),
                "checks": rows_of(jobs, final.checks),
                "pareto": rows_of(jobs, final.pareto),
            }
            work.store(number, rows)
