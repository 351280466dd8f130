"""Beside a run on a GPU, fill the caches of compiled code for the jobs that are still to come.

Jobs take turns on the device, and each would wait for its compiler while most cores stand idle.
Nothing depends on this: what fails here is met again, and reported, by the job itself.
"""

import math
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

from kernelsweep.backends.build import Build, cache_folder, plan_and_build
from kernelsweep.backends.compiler import CompilePool
from kernelsweep.bench import locks
from kernelsweep.bench.executor import Entry, Executor, uses_torch_compile
from kernelsweep.bench.server import end_with
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.bench.worker import OWNER_VARIABLE, Worker
from kernelsweep.core.device import Device
from kernelsweep.core.files import digest, make_file
from kernelsweep.core.machine import free_memory, further_contexts
from kernelsweep.core.named_arguments import call
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.problem import operand_buffers
from kernelsweep.declaration.space import configurations, default_config
from kernelsweep.pipeline.jobs import Job, Jobs, OperationJobs
from kernelsweep.pipeline.stages.job import untimed_problems
from kernelsweep.pipeline.stages.tune import opening, sweeps_of
from kernelsweep.search.ledger import Space
from kernelsweep.tuning.final import fields_for

SPARE_CORES = 2  # for the job that is timing, and its worker
BEHIND_THE_JOBS = 19  # niceness
POLL_SECONDS = 0.2
ELEMENT_BYTES = 16  # for each of the largest operand's: all operands, and what they are made from
FEWEST_TO_WARM = 8  # operations; fewer do not repay starting more workers


def warm(jobs: Jobs) -> None:
    owner = psutil.Process(int(os.environ.pop(OWNER_VARIABLE, os.getppid())))
    threading.Thread(target=end_with, args=(owner,), daemon=True).start()
    # The environment is timed and comes first, so it would have to wait for the libraries.
    while not all(job.receipt.exists() for job in jobs.of_stage("environment")):
        if any(job.receipt.exists() for job in jobs.of_stage("inputs")):
            break
        time.sleep(POLL_SECONDS)
    pending = [
        each for each in jobs if each.implementations and not each.measure().receipt.exists()
    ]
    pending = [each for each in pending if not each.operation.source]  # they have their own ways
    libraries = threading.Thread(target=_call_libraries, args=(pending,))
    libraries.start()
    pool = CompilePool(max(jobs.run.cores - SPARE_CORES, 1), BEHIND_THE_JOBS)
    for needed, are_swept in ((lambda each: [each.inputs()], False), (OperationJobs.tunes, True)):
        for each in _as_they_are_done(pending, needed):
            with suppress(Exception):
                for build in coming_builds(each, are_swept):
                    pool.submit(build)
    wait(pool.unfinished())
    libraries.join()


def _as_they_are_done(
    pending: Iterable[OperationJobs], needed: Callable[[OperationJobs], list[Job]]
) -> Iterator[OperationJobs]:
    waiting = {each: [job.receipt for job in needed(each)] for each in pending}
    while waiting:
        for each in [each for each, paths in waiting.items() if all(map(Path.exists, paths))]:
            del waiting[each]
            yield each
        time.sleep(POLL_SECONDS)


def coming_builds(jobs: OperationJobs, are_swept: bool) -> Iterator[Build]:
    """Those of the check and of each sweep's first batch; or, later, those of the finalists."""
    stored, operation = jobs.inputs().measurements(), jobs.operation
    device = Device(**stored[0].rows["device"][0])
    sizes = [
        (
            {**case.dimensions, "device": device},
            [Buffer(n, tuple(s), np.dtype(t)) for n, s, t in own],
        )
        for case, each in zip(jobs.cases, stored, strict=True)
        for own in (layout["operands"] for layout in each.rows["layouts"])
    ]
    edges = [
        ({**problem.case.dimensions, "device": device}, _buffers(problem))
        for problem in untimed_problems(jobs, operation.edge_cases())
    ]
    goal = jobs.keys.goal.objectives, jobs.run.settings.finalists
    finals = [fields_for(operation, each, *goal) for each in sweeps_of(jobs)] if are_swept else []
    for each in (each for each in jobs.implementations if each.language == "cuda"):
        if are_swept:
            fields = [final[each.name] for final in finals]
            finalists = [[*(entry.config for entry in f.leaders()), f.default] for f in fields]
            work = [
                (config, *place)
                for own, size in zip(finalists, sizes, strict=False)
                for config in own
                for place in (size, *edges)
                if config is not None and each.admits(place[0] | config)
            ]
        else:
            work = [
                (c, *edge) for edge in edges if (c := default_config(each, edge[0])) is not None
            ]
            for size in [] if jobs.tune(each.name).receipt.exists() else sizes:
                space = Space(each.tune, list(configurations(each, size[0])))
                work += [(c, *size) for c in opening(jobs, each, space)]
        for config, values, buffers in work:
            with suppress(Exception):
                yield plan_and_build(operation, each, config, values, buffers)[1]


def _buffers(problem: Problem) -> list[Buffer]:
    inputs = problem.inputs(np)
    return operand_buffers(problem.case, inputs, problem.expected(inputs, np, {}))


def _call_libraries(pending: list[OperationJobs]) -> None:
    """CuPy and PyTorch compile a kernel when it is first called, and keep it on disk. So call the
    references and baselines in several workers, while nothing is timed."""

    def marker(jobs: OperationJobs) -> Path:
        return cache_folder() / "warm" / digest(jobs.operation.digest, jobs.target, run.versions)

    def work(number: int) -> None:
        worker = Worker(hardware, cores=1, name=f"warming {number}")
        executor = Executor(hardware, worker, CompilePool(1), run.settings.timeout)
        for jobs in queue:
            with suppress(Exception):
                _call_baselines(executor, jobs, room // workers)
                make_file(marker(jobs))
        worker.close()

    if not pending:
        return
    run, hardware = pending[0].run, pending[0].target.hardware()
    cold = [jobs for jobs in pending if not marker(jobs).exists()]
    # Those that compile for each shape take longest, and go first.
    queue = iter(sorted(cold, key=_compiles, reverse=True))
    workers = further_contexts(hardware, min(run.cores // 2, len(cold) // 2))
    room = (free_memory(hardware) or 0) // 2
    if len(cold) >= FEWEST_TO_WARM and workers:
        with locks.hold(hardware, use=locks.Use.ASIDE), ThreadPoolExecutor(workers) as threads:
            list(threads.map(work, range(workers)))


def _call_baselines(executor: Executor, jobs: OperationJobs, room: int) -> None:
    operation = jobs.operation
    (smoke,) = untimed_problems(jobs, [replace(operation.cases("smoke", "gpu")[0], small=False)])
    fitting = [case for case in jobs.cases if ELEMENT_BYTES * _elements(operation, case) <= room]
    for baseline in operation.baselines_on("gpu"):
        if uses_torch_compile(baseline):
            for problem in untimed_problems(jobs, fitting):
                executor.worker.call(Session.compile_baseline, problem, baseline.name)
        elif (config := default_config(baseline, executor.values(smoke, {}))) is not None:
            executor.verify(smoke, Entry(baseline, config))


def _compiles(jobs: OperationJobs) -> bool:
    return any(map(uses_torch_compile, jobs.operation.baselines.values()))


def _elements(operation: Operation, case: Case) -> float:
    """Of the largest operand, if the declaration says."""
    shapes = call(operation.shapes, case.dimensions).values() if operation.shapes else ()
    stated: list[Any] = [shape for shape in shapes if all(isinstance(side, int) for side in shape)]
    return max(map(math.prod, stated), default=math.inf)
