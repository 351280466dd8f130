"""Run the final at each size, and write the winners, the baselines and what was overturned."""

from collections import defaultdict
from functools import partial

from kernelsweep.evaluation.task import Problem
from kernelsweep.jobs import OperationJobs, sample_source
from kernelsweep.stages.job import (
    Rows,
    edge_problems,
    executor_for,
    journal_for,
    provenance,
    rows_of,
    timed_problems,
    write_rows,
)
from kernelsweep.stages.tune import read_sweep
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import EdgeChecks
from kernelsweep.tuning.final import run_final


def measure(jobs: OperationJobs) -> None:
    output = jobs.measure()
    rows: Rows = defaultdict(list, provenance=[provenance(jobs.run, jobs.target)])
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target) as executor:
            edges = EdgeChecks(executor, edge_problems(jobs))
            assessment = Assessment(jobs.goal, executor)
            for problem in timed_problems(jobs):
                work = partial(_measure_size, jobs, assessment, edges, problem)
                for table, more in journal.remember(problem.case.label, work).items():
                    rows[table] += more
        write_rows(output, rows, uses=jobs.tunes())


def _measure_size(
    jobs: OperationJobs, assessment: Assessment, edges: EdgeChecks, problem: Problem
) -> Rows:
    size, baselines = problem.case.label, jobs.operation.baselines_on(jobs.target.kind)
    sweeps = {each.name: read_sweep(jobs, each.name, size) for each in jobs.implementations}
    final = run_final(assessment, problem, sweeps, baselines, edges, jobs.run.settings.finalists)
    kernels = rows_of(jobs, final.kernels)
    for row, implementation in zip(kernels, jobs.implementations, strict=True):
        source = sample_source(jobs.operation, implementation)
        row["source_digest"] = source and source.digest
    return {
        "summary": kernels + rows_of(jobs, final.baselines),
        "overturned": rows_of(jobs, final.overturned),
        "checks": rows_of(jobs, final.checks),
        "pareto": rows_of(jobs, final.pareto),
    }
