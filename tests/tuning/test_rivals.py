"""A baseline with a space, of which some configurations miss the tolerance."""

import pytest
from stored import OPERATION, Scaling

from kernelsweep.bench import timing
from kernelsweep.bench.executor import open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue
from kernelsweep.tuning.rivals import sweep_baseline

BASELINE = """
@op.baseline(tune=dict(OFF_BY={errors}))
def rounding(x, OFF_BY):
    return x * np.float32(2 + 2 * OFF_BY)
"""


@pytest.mark.parametrize(
    "statuses", [{0: "ok", 5e-5: "skipped", 0.5: "wrong"}, {5e-5: "wrong", 6e-5: "wrong"}]
)
def test_an_imprecise_algorithm_is_no_fault_beside_a_right_one(tmp_path, monkeypatch, statuses):
    monkeypatch.setitem(timing.FINAL, "cpu", timing.FINAL["cpu"])  # the declaration changes it
    declaration = Scaling(tmp_path).lay_out().folder / OPERATION
    declaration.write_text(declaration.read_text() + BASELINE.format(errors=list(statuses)))
    operation = catalogue.load(declaration.parent)
    problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
    with open_executor(this_cpu(), 1, 30) as executor:
        trials = sweep_baseline(executor, problem, operation.baselines["rounding"])
    assert {each.config["OFF_BY"]: each.status for each in trials} == statuses
    assert all("too imprecise: y[" in each.message for each in trials if each.status == "skipped")
