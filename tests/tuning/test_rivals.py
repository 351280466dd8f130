"""A baseline with a space, of which some configurations miss the tolerance."""

import pytest
from stored import OPERATION, Scaling

from kernelsweep.bench.executor import open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration import catalogue
from kernelsweep.search.objectives import TIME, Goal
from kernelsweep.tuning import final
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.rivals import sweep_baseline

BASELINE = """
@op.baseline(tune=dict(OFF_BY={errors}))
def rounding(x, OFF_BY):
    return x * np.float32(2 + 2 * OFF_BY)
"""


@pytest.fixture
def declare(tmp_path):
    """Gives the problem, whose baseline `rounding` has a configuration for each error."""

    def problem_with(errors):
        declaration = Scaling(tmp_path).lay_out().folder / OPERATION
        declaration.write_text(declaration.read_text() + BASELINE.format(errors=list(errors)))
        operation = catalogue.load(declaration.parent)
        return Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)

    return problem_with


@pytest.mark.parametrize(
    "statuses", [{0: "ok", 5e-5: "skipped", 0.5: "wrong"}, {5e-5: "wrong", 6e-5: "wrong"}]
)
def test_an_imprecise_algorithm_is_no_fault_beside_a_right_one(declare, statuses):
    problem = declare(statuses)
    with open_executor(this_cpu(), 1, 30) as executor:
        trials = sweep_baseline(executor, problem, problem.operation.baselines["rounding"])
    assert {each.config["OFF_BY"]: each.status for each in trials} == statuses
    assert all("too imprecise: y[" in each.message for each in trials if each.status == "skipped")


@pytest.mark.parametrize(
    ("errors", "outcomes"),
    [
        ([5e-5, 6e-5, 0], [(0, "ok"), (5e-5, "skipped"), (6e-5, "skipped")]),
        ([0.5, 0], [(0.5, "wrong"), (0, "ok")]),
        ([5e-5, 6e-5], [(6e-5, "wrong"), (5e-5, "skipped")]),
    ],
)
def test_one_that_is_imprecise_only_in_the_final_gives_way_to_the_next(
    declare, monkeypatch, errors, outcomes
):
    swept = [Trial({"OFF_BY": each}, Status.OK, time_us=1.0) for each in errors]
    monkeypatch.setattr(final, "sweep_baseline", lambda *_: swept)
    problem = declare(errors)
    operation = problem.operation
    with open_executor(this_cpu(), 1, 30) as executor:
        assessment = Assessment(Goal((TIME,), [], []), executor)
        baselines, checks = [operation.baselines["rounding"]], Checks.of(executor, operation, 0)
        found = final.run_final(assessment, problem, {}, baselines, checks, 1, {})
    trials = [each.trial for each in (*found.baselines, *found.passed_over)]
    assert [(each.config["OFF_BY"], each.status) for each in trials] == outcomes
