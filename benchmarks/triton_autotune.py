"""Time a verified sweep of a Triton matmul against `triton.autotune`, which verifies nothing.

    python benchmarks/triton_autotune.py

Each starts with an empty cache of Triton's. Imports, the CUDA context, the inputs and our reference
are outside both times. At the end, both winners are timed in turns by our timer.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core import machine
from kernelsweep.core.records import Config, assignments
from kernelsweep.declaration import catalogue
from kernelsweep.search.ledger import Search
from kernelsweep.search.objectives import goal_for
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.final import Field
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.sweep import Sweeper
from kernelsweep.tuning.turns import Turns

OPERATION = catalogue.load(Path(__file__).parent / "kernels/triton_matmul")
PROBLEM = Problem(Declared(OPERATION), OPERATION.cases("default", "gpu")[0], seed=0)
KERNEL = OPERATION.implementations["kernel"]
FINALISTS = 3


def autotune() -> tuple[Config, float]:
    import torch

    inputs = {name: torch.from_numpy(each).cuda() for name, each in PROBLEM.inputs(np).items()}
    c, (autotuned,) = torch.empty_like(inputs["a"]), KERNEL.autotuned
    torch.cuda.synchronize()
    begun = time.perf_counter()
    KERNEL.function(torch, c, **inputs, **PROBLEM.case.dimensions)
    torch.cuda.synchronize()
    seconds, best = time.perf_counter() - begun, autotuned.kernel.best_config.all_kwargs()
    return {name: best[name] for name in autotuned.parameters}, seconds


def main(caches: str) -> None:
    os.environ["TRITON_CACHE_DIR"] = f"{caches}/triton"
    theirs, their_seconds = autotune()
    print(f"triton.autotune: {their_seconds:.1f} s; {assignments(theirs)}", flush=True)
    os.environ["TRITON_CACHE_DIR"] = f"{caches}/kernelsweep"
    with open_executor(machine.visible_gpus()[0], machine.allowed_cores(), timeout=30) as executor:
        candidate = executor.candidate(PROBLEM, Entry(KERNEL, theirs))
        executor.worker.call(Session.ready_for_callable, PROBLEM, candidate)
        goal, begun = goal_for(OPERATION, ["time_us"]), time.perf_counter()
        sweeper = Sweeper(Assessment(goal, executor), PROBLEM, KERNEL, Journal(None))
        swept = sweeper.run(Search("brute_force"))
        leaders = Field(KERNEL, swept, goal.objectives, FINALISTS).leaders()
        final = Turns(executor, PROBLEM, leaders, seed=1).run()
        ours = min(final, key=lambda trial: trial.time_us or np.inf).config
        seconds = time.perf_counter() - begun
        if failed := [trial for trial in swept.trials + final if not trial.ok]:
            sys.exit(f"a trial failed: {failed[0]}")
        print(
            f"kernelsweep: {len(swept.trials)} configurations and a final in {seconds:.1f} s, "
            f"{their_seconds / seconds:.1f} times as fast; {assignments(ours)}"
        )
        winners = Turns(executor, PROBLEM, [Entry(KERNEL, theirs), Entry(KERNEL, ours)], 1).run()
    print("The winners take {:.1f} and {:.1f} us".format(*(each.time_us for each in winners)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
