"""Count how many of the tests' faulty C kernels three checks accuse, and of their right twins.

    python benchmarks/faulty_kernels.py

The other two are stock Kernel Tuner's `answer=`, and `numpy.allclose` after one call. Both get the
same random inputs, and outputs that start as zeros. A crash counts as caught. They do not apply to
outputs that need a canonical form.
"""

import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy as np

from kernelsweep import Operation
from kernelsweep.bench.executor import open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue

TESTS = Path(__file__).absolute().parents[1] / "tests"
TOLERANCE = 1e-4

ACCUSED = 2  # an exit status; 1 is that of an exception

Check = Callable[[dict[str, Any], list[Any], int], bool]  # whether the kernel is wrong


def with_answer(call: dict[str, Any], answers: list[Any], faulty: int) -> bool:
    try:
        kernel_tuner.tune_kernel(
            **call, tune_params={"FAULTY": [faulty]}, answer=answers, atol=TOLERANCE
        )
    except RuntimeError as error:
        if "verification failed" not in str(error):
            raise
        return True
    return False


def with_allclose(call: dict[str, Any], answers: list[Any], faulty: int) -> bool:
    results = kernel_tuner.run_kernel(**call, params={"FAULTY": faulty})
    return not all(
        np.allclose(got, wanted, TOLERANCE, TOLERANCE, equal_nan=True)
        for got, wanted in zip(results, answers, strict=True)
        if wanted is not None
    )


def accuses(check: Check, operation: Operation, name: str, faulty: int) -> bool:
    (case,) = operation.cases("default", "cpu")
    problem = Problem(Declared(operation), case, seed=0)
    inputs = problem.inputs(np)
    answers = [e.answers[0].astype(e.dtype) for e in problem.expected(inputs, np, {}).values()]
    rows, columns = map(np.int64, case.dimensions.values())
    others = [*inputs.values(), np.zeros(rows * columns, np.float32), rows, columns]
    call = dict(
        kernel_name=name,
        # Shown the file's CUDA entries, Kernel Tuner would compile it with nvcc.
        kernel_source=f'#include "{operation.folder / "kernels.c"}"  // void {name}()\n',
        problem_size=1,
        arguments=[*map(np.zeros_like, answers), *others],
        lang="C",
        compiler_options=["-w", f"-I{operation.folder.parent / 'include'}"],
        quiet=True,
    )

    def run() -> None:
        os.chdir(folder)
        sys.stdout = None
        sys.exit(ACCUSED if check(call, [*answers, *[None] * len(others)], faulty) else 0)

    with tempfile.TemporaryDirectory() as folder:
        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        process.join()
    if process.exitcode == 1:
        sys.exit(f"{check.__name__} could not run {name}")
    return process.exitcode != 0


def main() -> None:
    sys.path.insert(0, str(TESTS))
    entries, own = map(import_module, ("bench.catalogue.entries", "bench.catalogue.verdict"))
    counts = Counter[tuple[str, int]]()
    with open_executor(this_cpu(), 1, 60) as executor:
        for folder in own.FOLDERS:
            operation = catalogue.load(folder)
            for name in entries.entries_in(folder, "c") if not operation.canonical_form else ():
                for faulty in (1, 0):
                    trial = own.verdict(executor, folder, NAME=name, FAULTY=faulty)
                    accused = {
                        "kernels": True,
                        "kernelsweep": not trial.ok,
                        "answer=": accuses(with_answer, operation, name, faulty),
                        "allclose": accuses(with_allclose, operation, name, faulty),
                    }
                    counts.update((check, faulty) for check in accused if accused[check])
                    print(folder.name, name, f"FAULTY={faulty}", accused, flush=True)
    for check in accused:
        print(f"{check}: {counts[check, 1]} faulty, {counts[check, 0]} right")


if __name__ == "__main__":
    main()
