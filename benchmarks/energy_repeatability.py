"""Measure the energy of the same kernels several times on a GPU, and print how far they differ.

    python benchmarks/energy_repeatability.py [REPEATS]

The kernels run in their default configurations, and in another order each time.
"""

import random
import statistics
import sys
import time
from collections import defaultdict

from kernelsweep.bench.energy import EnergyMeter
from kernelsweep.bench.executor import Entry, Executor, open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core import machine
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.space import default_config

# At the power limit; bound by memory; a few microseconds long; in place; in float64.
WORK = (
    ("gemm_fp16", "4096", ("wgmma", "mma_sync", "cublas_gemm")),
    ("vector_add", "80M", ("wide", "library_add")),
    ("l1_loss", "2^20", ("single_launch", "plain")),
    ("complex_flip", "3000x4000", ("flat",)),
    ("expdist", "2000", ("fused",)),
)


def contests(executor: Executor) -> list[tuple[Problem, list[Entry]]]:
    found = []
    for name, size, contenders in WORK:
        operation = catalogue.load(SHIPPED / "kernels" / name)
        (case,) = (each for each in operation.cases("default", "gpu") if each.label == size)
        problem = Problem(Declared(operation), case, seed=0)
        values = executor.values(problem, {})
        entries = [
            Entry(kernel, default_config(kernel, values) or {})
            if (kernel := operation.implementations.get(contender))
            else Entry(operation.baselines[contender], {})
            for contender in contenders
        ]
        found.append((problem, entries))
    return found


def main(repeats: int) -> None:
    hardware, order = machine.visible_gpus()[0], random.Random(0)
    energies, seconds = defaultdict(list), []
    with open_executor(hardware, machine.allowed_cores(), timeout=30) as executor:
        meter, work = EnergyMeter(executor), contests(executor)
        if meter.obstacle:
            sys.exit(meter.obstacle)
        print(f"{hardware.name}, idle at {meter.idle_watts:.0f} W")
        for _ in range(repeats):
            for problem, entries in order.sample(work, len(work)):
                executor.compile_ahead(problem, entries)
                for entry in order.sample(entries, len(entries)):
                    label = f"{problem.operation.folder.name} {entry.contender.name}"
                    begun, row = time.monotonic(), meter.measure(problem, entry)
                    seconds.append(time.monotonic() - begun)
                    energies[label].append(row["energy_mj"])
                    print(f"{label}: {row['energy_mj']:.4g} mJ at {row['power_w']:.0f} W")
    print(f"A measurement takes {statistics.median(seconds):.2f} s. Highest over lowest:")
    for label, own in sorted(energies.items()):
        print(f"{label}: {max(own) / min(own) - 1:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4)
