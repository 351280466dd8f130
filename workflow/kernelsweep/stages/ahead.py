"""Beside a run on a GPU, fill the compile caches for jobs that are still to come.

Jobs take turns on the device, and each would wait for its compiler while most cores stand idle.
Nothing depends on this: what fails here is met again, and reported, by the job itself.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from kernelsweep.backends.build import cache_folder
from kernelsweep.backends.compiler import CompilePool
from kernelsweep.evaluation import locks
from kernelsweep.evaluation.executor import Entry, Executor, record_build
from kernelsweep.evaluation.server import end_with
from kernelsweep.evaluation.task import Problem
from kernelsweep.evaluation.worker import OWNER_VARIABLE, Worker
from kernelsweep.files import write_json
from kernelsweep.fingerprint import fingerprint
from kernelsweep.jobs import Jobs, OperationJobs
from kernelsweep.operation import Case
from kernelsweep.plan import Buffer
from kernelsweep.problem import operand_buffers
from kernelsweep.search.ledger import Space
from kernelsweep.space import configurations, default_config
from kernelsweep.stages.inputs import recorded_layouts
from kernelsweep.stages.job import edge_problems
from kernelsweep.stages.measure import Field
from kernelsweep.stages.tune import first_batch

SPARE_CORES = 2  # for the job that is timing, and its worker
BEHIND_THE_JOBS = 19  # niceness
FEWEST_TO_WARM = 8  # operations; fewer do not repay starting more processes
POLL_SECONDS = 0.2

Layouts = list[tuple[Case, list[Buffer]]]


def ahead(jobs: Jobs) -> None:
    owner = psutil.Process(int(os.environ.pop(OWNER_VARIABLE, os.getppid())))
    threading.Thread(target=end_with, args=(owner,), daemon=True).start()
    pending = [each for each in jobs if each.implementations and not each.measure().exists()]
    warm_libraries(pending)
    pool = CompilePool(max(jobs.run.cores - SPARE_CORES, 1), BEHIND_THE_JOBS)
    compilers = {}
    for each in _as_they_appear(pending, lambda each: [each.inputs()]):
        with suppress(Exception):
            compilers[each] = Compiler(each, pool)
            compilers[each].checks()
            compilers[each].sweeps()
    for each in _as_they_appear(compilers, OperationJobs.tunes):
        with suppress(Exception):
            compilers[each].finalists()
    wait(pool.unfinished())


def _as_they_appear(
    pending: Iterable[OperationJobs], outputs: Callable[[OperationJobs], list[Path]]
) -> Iterator[OperationJobs]:
    waiting = {each: outputs(each) for each in pending}
    while waiting:
        for each in [each for each, paths in waiting.items() if all(map(Path.exists, paths))]:
            del waiting[each]
            yield each
        time.sleep(POLL_SECONDS)


class Compiler:
    """Submits the builds that the jobs of one operation will ask for."""

    def __init__(self, jobs: OperationJobs, pool: CompilePool) -> None:
        self._jobs, self._pool = jobs, pool
        self._device, self._sizes = recorded_layouts(jobs)
        self._implementations = [each for each in jobs.implementations if each.language == "cuda"]
        self._edges: Layouts = []
        for problem in edge_problems(jobs):
            inputs = problem.inputs(np)
            expected = problem.expected(inputs, np, {})
            self._edges.append((problem.case, operand_buffers(problem.case, inputs, expected)))

    def checks(self) -> None:
        for implementation in self._implementations:
            for case, buffers in self._edges:
                if (config := default_config(implementation, self._values(case))) is not None:
                    self._submit(Entry(implementation, config), case, buffers)

    def sweeps(self) -> None:
        for implementation in self._implementations:
            if self._jobs.tune(implementation.name).exists():
                continue
            for case, buffers in self._sizes:
                configs = list(configurations(implementation, self._values(case)))
                space = Space(implementation.tune, configs)
                for config in first_batch(self._jobs, implementation, space):
                    self._submit(Entry(implementation, config), case, buffers)

    def finalists(self) -> None:
        for implementation in self._implementations:
            for size, _ in self._sizes:
                for entry in Field(self._jobs, implementation, size.label).leaders():
                    for case, buffers in self._edges:
                        if implementation.admits(self._values(case) | entry.config):
                            self._submit(entry, case, buffers)

    def _values(self, case: Case) -> dict[str, Any]:
        return {**case.dimensions, "device": self._device}

    def _submit(self, entry: Entry, case: Case, buffers: list[Buffer]) -> None:
        with suppress(Exception):
            values = self._values(case) | entry.config
            self._pool.submit(record_build(self._jobs.operation, entry, values, buffers)[1])


def warm_libraries(pending: list[OperationJobs]) -> None:
    """CuPy and PyTorch compile a kernel when it is first called, and keep it on disk. Call the
    references and baselines at the smoke size in several processes, while nothing is timed."""
    cold = [jobs for jobs in pending if not _warm_marker(jobs).exists()]
    if len(cold) < FEWEST_TO_WARM:
        return
    run, hardware, queue = cold[0].run, cold[0].target.hardware(), iter(cold)

    def work(number: int) -> None:
        worker = Worker(hardware, cores=1, name=f"warming {number}")
        executor = Executor(hardware, worker, CompilePool(1), run.settings.timeout)
        for jobs in queue:
            with suppress(Exception):
                case = replace(jobs.operation.cases("smoke", "gpu")[0], small=False)
                problem = Problem(jobs.operation.folder, case, run.settings.seed, timed=False)
                for baseline in jobs.operation.baselines_on("gpu"):
                    executor.verify(problem, Entry(baseline, {}))
                write_json(_warm_marker(jobs), None)
        worker.close()

    workers = min(run.cores * 3 // 4, len(cold) // 2)
    with locks.hold(hardware), ThreadPoolExecutor(workers) as threads:
        list(threads.map(work, range(workers)))


def _warm_marker(jobs: OperationJobs) -> Path:
    operation = jobs.operation
    called = operation.make_inputs, operation.make_reference, operation.baselines_on("gpu")
    return cache_folder() / "warm" / fingerprint(called, jobs.target, jobs.run.versions)
