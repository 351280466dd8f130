"""A baseline with a space, of which some configurations miss the tolerance."""

import pytest

from kernelsweep.bench.executor import open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue
from kernelsweep.tuning.rivals import sweep_baseline

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes=dict(only=dict(n=2**16)))

    @op.inputs
    def inputs(rng, n):
        return dict(x=rng.random(n, np.float32))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=2 * x)

    @op.python()
    def kernel(x):
        return x + x

    @op.baseline(tune=dict(OFF_BY={errors}))
    def library(x, OFF_BY):
        return x * np.float32(2 + 2 * OFF_BY)
"""


@pytest.mark.parametrize(
    "statuses", [{0: "ok", 5e-5: "skipped", 0.5: "wrong"}, {5e-5: "wrong", 6e-5: "wrong"}]
)
def test_an_imprecise_algorithm_is_no_fault_beside_a_right_one(project, statuses):
    project.write("kernels/twice/operation.py", DECLARATION.format(errors=list(statuses)))
    operation = catalogue.load(project.folder / "kernels/twice")
    problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
    with open_executor(this_cpu(), 1, 30) as executor:
        trials = sweep_baseline(executor, problem, operation.baselines["library"])
    assert {each.config["OFF_BY"]: each.status for each in trials} == statuses
    assert all("too imprecise: y[" in each.message for each in trials if each.status == "skipped")
