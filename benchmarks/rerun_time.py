"""Time a run with nothing changed, in a project with one stored state and in one with many.

    python benchmarks/rerun_time.py FOLDER [STATES]

The states differ in a module that the declaration imports, and the oldest is the current one. That
is the worst case, since all of them then have one key. Projects that are in FOLDER are used again.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

DECLARATION = """
import numpy as np
from kernelsweep import Operation
from .state import NUMBER

op = Operation(sizes={"one": dict(n=4096)})
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=x))

@op.c("copy.c")
def copy(plan, y, x, n):
    plan.launch("copy", y, x, n)
"""
SOURCE = "void copy(float* y, const float* x, long n) { while (n--) y[n] = x[n]; }"
ROUNDS = 9


def run(project: Path, *targets: str) -> float:
    command = [sys.executable, "-Pm", "kernelsweep", "run", *targets, "--config", "devices=cpu"]
    begun = time.perf_counter()
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    return time.perf_counter() - begun


def project_with(states: int, root: Path) -> Path:
    project = root / f"{states}-states"
    folder = project / "kernels/copy"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "operation.py").write_text(DECLARATION)
    (folder / "copy.c").write_text(SOURCE)
    for number in [*range(len(list(project.glob("results/history/*/"))), states), 0]:
        (folder / "state.py").write_text(f"NUMBER = {number}")
        run(project, "tables")
    run(project)
    return project


def main(root: str, states: str = "100") -> None:
    projects = [project_with(count, Path(root)) for count in (1, int(states))]
    rounds = [[run(project) for project in projects] for _ in range(ROUNDS)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"1 state: {one:.2f} s; {states} states: {many:.2f} s; ratio {many / one:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
