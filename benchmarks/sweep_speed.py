"""Time a verified sweep here and in stock Kernel Tuner, on the same source and space.

    python benchmarks/sweep_speed.py [vector_add] [unrolled_filter]

All compile caches start empty. Imports and the CUDA context are outside both times. Kernel Tuner is
handed its inputs and answer; our time includes making them.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core import machine
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.space import configurations

KERNELS = Path(__file__).parent / "kernels"
CACHES = ("KERNELSWEEP_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
ABSOLUTE_TOLERANCE = 1e-3


def problem_of(name: str) -> Problem:
    operation = catalogue.load(KERNELS / name)
    (case,) = operation.cases("default", "gpu")
    return Problem(Declared(operation), case, seed=0)


def ours(problem: Problem) -> tuple[int, float, float]:
    """Configurations, the seconds of the sweep, and those of starting the worker before it."""
    implementation = problem.operation.implementations["kernel"]
    begun = time.perf_counter()
    with open_executor(machine.visible_gpus()[0], machine.allowed_cores(), timeout=30) as executor:
        values = executor.values(problem, {})
        started = time.perf_counter()
        entries = [Entry(implementation, each) for each in configurations(implementation, values)]
        executor.compile_ahead(problem, entries)
        trials = [executor.trial(problem, entry) for entry in entries]
        ended = time.perf_counter()
    if failed := [trial for trial in trials if not trial.ok]:
        sys.exit(f"a trial failed: {failed[0]}")
    return len(trials), ended - started, started - begun


def stock(problem: Problem) -> tuple[int, float]:
    import cupy
    import kernel_tuner

    inputs = problem.inputs(np)
    (expected,) = problem.expected(inputs, cupy, {}).values()
    answer = expected.answers[0].get().astype(expected.dtype)
    (extent,) = problem.case.dimensions.values()
    arguments = [np.zeros_like(answer), *inputs.values(), np.int32(extent)]
    space = problem.operation.implementations["kernel"].tune
    begun = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        problem.operation.name,
        (problem.operation.folder / "kernel.cu").read_text(),
        answer.shape,
        arguments,
        space,
        grid_div_x=[name for name in space if name.endswith("_x")],
        grid_div_y=[name for name in space if name.endswith("_y")] or None,
        answer=[answer] + [None] * (len(arguments) - 1),
        atol=ABSOLUTE_TOLERANCE,
        quiet=True,
    )
    return sum("time" in result for result in results), time.perf_counter() - begun


def empty_caches(folder: str, user: str) -> None:
    os.environ.update({name: f"{folder}/{user}/{name}" for name in CACHES})


def main(names: list[str]) -> None:
    problems = [problem_of(name) for name in names]
    with tempfile.TemporaryDirectory() as folder:
        own = []
        for problem in problems:
            empty_caches(folder, problem.operation.name)
            own.append(ours(problem))
            count, seconds, start = own[-1]
            print(
                f"{problem.operation.name}: kernelsweep {count} configurations in {seconds:.2f} s, "
                f"after {start:.2f} s to start",
                flush=True,
            )
        empty_caches(folder, "stock")
        for problem, (_, own_seconds, _) in zip(problems, own, strict=True):
            count, seconds = stock(problem)
            print(
                f"{problem.operation.name}: stock {count} configurations in {seconds:.1f} s, "
                f"{seconds / own_seconds:.1f} times as long",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["unrolled_filter", "vector_add"])
