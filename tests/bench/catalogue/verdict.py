"""Put one kernel of the catalogue through all that a winner must pass."""

from pathlib import Path

from kernelsweep.bench.executor import Entry
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.declaration import catalogue
from kernelsweep.tuning.checks import Checks, first_fault

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/operation.py"))


def verdict(executor, folder, **config):
    operation = catalogue.load(folder)
    (implementation,) = operation.implementations_on(executor.hardware.kind)
    source, entry = Declared(operation), Entry(implementation, config)
    timed = Problem(source, operation.cases("default", "cpu")[0], 0)
    checks = Checks(executor, [Problem(source, c, 0, timed=False) for c in operation.edge_cases()])
    trial = checks.examine(entry, timed)
    return (trial.ok and first_fault(checks.at_edges(entry))) or trial
