"""Beside a run, fill the compile caches for jobs that are still to come.

Jobs take turns on the device, and each would wait for its compiler while most cores stand idle.
Nothing depends on this: what fails here is met again, and reported, by the job itself.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

import numpy as np
import psutil

from kernelsweep.backends.build import Build
from kernelsweep.backends.compiler import CompilePool, compile_cached
from kernelsweep.backends.planning import plan_and_build
from kernelsweep.bench import locks
from kernelsweep.bench.executor import Entry
from kernelsweep.bench.server import end_with
from kernelsweep.bench.task import Problem
from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.core.errors import TrialError
from kernelsweep.declaration.operation import Case, Implementation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import operand_buffers
from kernelsweep.declaration.space import configurations, default_config
from kernelsweep.pipeline.jobs import Job, Jobs, OperationJobs
from kernelsweep.pipeline.stages.check import compile_only_work
from kernelsweep.pipeline.stages.inputs import recorded_layouts
from kernelsweep.pipeline.stages.job import edge_problems
from kernelsweep.pipeline.stages.tune import opening, sweep_in
from kernelsweep.pipeline.stages.warming import warm_libraries
from kernelsweep.search.ledger import Space
from kernelsweep.tuning.final import Field

SPARE_CORES = 2  # for the job that is timing, and its worker
BEHIND_THE_JOBS = 19  # niceness
POLL_SECONDS = 0.2


def ahead(jobs: Jobs) -> None:
    owner = psutil.Process(int(os.environ.pop(OWNER_VARIABLE, os.getppid())))
    threading.Thread(target=end_with, args=(owner,), daemon=True).start()
    # The environment is timed and comes first, so it would have to wait for all of this.
    while not any(map(_is_done, jobs.of_stage("environment") + jobs.of_stage("inputs"))):
        time.sleep(POLL_SECONDS)
    (_beside_gpu if jobs.run.has_gpu else _beside_cpu)(jobs)


def _is_done(job: Job) -> bool:
    return job.receipt.exists()


def _beside_cpu(jobs: Jobs) -> None:
    """Only what the checks compile: nothing may run while a CPU is timed."""
    os.nice(BEHIND_THE_JOBS)
    with locks.hold(jobs.run.targets[0].hardware(), use=locks.Use.ASIDE):
        for each in jobs:
            with suppress(Exception):
                for build in _builds_of_check(each):
                    compile_cached(build)


def _builds_of_check(jobs: OperationJobs) -> Iterator[Build]:
    """Until the check itself is done."""
    problems, pairs = compile_only_work(jobs)
    for problem in problems:
        buffers = None
        for implementation, device in pairs:
            values = {**problem.case.dimensions, "device": device}
            config = default_config(implementation, values)
            if config is not None and not _is_done(jobs.check()):
                buffers = buffers or _buffers(problem)
                with suppress(TrialError):
                    yield plan_and_build(jobs.operation, implementation, config, values, buffers)[1]


def _buffers(problem: Problem) -> list[Buffer]:
    inputs = problem.inputs(np)
    return operand_buffers(problem.case, inputs, problem.expected(inputs, np, {}))


def _beside_gpu(jobs: Jobs) -> None:
    pending = [each for each in jobs if each.implementations and not _is_done(each.measure())]
    warming = threading.Thread(target=warm_libraries, args=(pending,))
    warming.start()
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
    warming.join()


def _as_they_appear(
    pending: Iterable[OperationJobs], outputs: Callable[[OperationJobs], list[Job]]
) -> Iterator[OperationJobs]:
    waiting = {each: outputs(each) for each in pending}
    while waiting:
        for each in [each for each, paths in waiting.items() if all(map(_is_done, paths))]:
            del waiting[each]
            yield each
        time.sleep(POLL_SECONDS)


class Compiler:
    """Submits the builds that the jobs of one operation will ask for."""

    def __init__(self, jobs: OperationJobs, pool: CompilePool) -> None:
        self._jobs, self._pool = jobs, pool
        self._device, self._sizes = recorded_layouts(jobs)
        self._implementations = [each for each in jobs.implementations if each.language == "cuda"]
        self._edges = [(each.case, _buffers(each)) for each in edge_problems(jobs)]

    def checks(self) -> None:
        for implementation in self._implementations:
            for case, buffers in self._edges:
                if (config := default_config(implementation, self._values(case))) is not None:
                    self._submit(Entry(implementation, config), case, buffers)

    def sweeps(self) -> None:
        for implementation in self._implementations:
            if _is_done(self._jobs.tune(implementation.name)):
                continue
            for case, buffers in self._sizes:
                configs = list(configurations(implementation, self._values(case)))
                space = Space(implementation.tune, configs)
                for config in opening(self._jobs, implementation, space):
                    self._submit(Entry(implementation, config), case, buffers)

    def finalists(self) -> None:
        jobs = self._jobs
        for implementation in self._implementations:
            for measurement in jobs.tune(implementation.name).measurements():
                objectives, most = jobs.keys.goal.objectives, jobs.run.settings.finalists
                field = Field(implementation, sweep_in(measurement), objectives, most)
                for entry in field.leaders():
                    for case, buffers in self._edges:
                        if implementation.admits(self._values(case) | entry.config):
                            self._submit(entry, case, buffers)

    def _values(self, case: Case) -> dict[str, Any]:
        return {**case.dimensions, "device": self._device}

    def _submit(self, entry: Entry, case: Case, buffers: list[Buffer]) -> None:
        with suppress(Exception):
            assert isinstance(entry.contender, Implementation)
            work = entry.contender, entry.config, self._values(case), buffers
            self._pool.submit(plan_and_build(self._jobs.operation, *work)[1])
