"""Run each implementation's default configuration on the edge sizes and hard values.
Without a GPU, plan and compile the CUDA implementations for the same cases."""

from kernelsweep.bench.executor import Executor
from kernelsweep.bench.locks import Use
from kernelsweep.core.device import compile_targets
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.stages.job import OperationWork, in_a_lane, rows_of, untimed_problems
from kernelsweep.tuning.checks import check_compilation, check_defaults


def check(jobs: OperationJobs) -> None:
    edges = untimed_problems(jobs, jobs.operation.edge_cases())
    small = untimed_problems(jobs, jobs.operation.small_cases())
    smallest = untimed_problems(jobs, jobs.operation.cases("smoke", jobs.target.kind)[:1])
    # The smoke suite takes one build of each implementation.
    taken = slice(-1 if jobs.run.settings.suite == "smoke" else 0, None)
    targets = [
        (each, device)
        for each in jobs.compiled_only
        for device in compile_targets(each.arch)[taken]
    ]
    baselines = jobs.operation.baselines_on(jobs.target.kind)

    def run(work: OperationWork, executor: Executor) -> None:
        # Here, unlike in the jobs that follow, the other lanes go on meanwhile.
        executor.load_libraries([*jobs.implementations, *baselines])
        for number in work.pending:
            outcomes = check_defaults(executor, edges, small, jobs.implementations, work.journal)
            outcomes += check_compilation(executor, edges[taken] or smallest, targets)
            work.store(number, {"checks": rows_of(jobs, outcomes)})

    in_a_lane(jobs, jobs.check(), Use.UNTIMED, run)
