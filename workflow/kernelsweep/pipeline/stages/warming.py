"""CuPy and PyTorch compile a kernel when it is first called, and keep it on disk. So call the
references and baselines at the smoke size in several processes, while nothing is timed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernelsweep.backends.build import cache_folder
from kernelsweep.backends.compiler import CompilePool
from kernelsweep.bench import locks
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.operation_source import Declared
from kernelsweep.bench.task import Problem
from kernelsweep.bench.worker import Worker
from kernelsweep.core.files import digest, write_json
from kernelsweep.pipeline.jobs import OperationJobs

FEWEST_TO_WARM = 8  # operations; fewer do not repay starting more processes


def warm_libraries(pending: list[OperationJobs]) -> None:
    cold = [jobs for jobs in pending if not _marker(jobs).exists()]
    if len(cold) < FEWEST_TO_WARM:
        return
    cold.sort(key=_takes_long, reverse=True)
    run, hardware, queue = cold[0].run, cold[0].target.hardware(), iter(cold)

    def work(number: int) -> None:
        worker = Worker(hardware, cores=1, name=f"warming {number}")
        executor = Executor(hardware, worker, CompilePool(1), run.settings.timeout)
        for jobs in queue:
            with suppress(Exception):
                case = replace(jobs.operation.cases("smoke", "gpu")[0], small=False)
                problem = Problem(Declared(jobs.operation), case, run.settings.seed, timed=False)
                for baseline in jobs.operation.baselines_on("gpu"):
                    executor.verify(problem, Entry(baseline, {}))
                write_json(_marker(jobs), None)
        worker.close()

    workers = min(run.cores // 2, len(cold) // 2)
    with locks.hold(hardware, use=locks.Use.ASIDE), ThreadPoolExecutor(workers) as threads:
        list(threads.map(work, range(workers)))


def _takes_long(jobs: OperationJobs) -> bool:
    return any("compile" in each.name for each in jobs.operation.baselines_on("gpu"))


def _marker(jobs: OperationJobs) -> Path:
    return cache_folder() / "warm" / digest(jobs.operation.digest, jobs.target, jobs.run.versions)
