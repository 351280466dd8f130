"""The order in which a sweep compiles, and that in which it tries."""

import pytest

from kernelsweep.bench.executor import open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue
from kernelsweep.search.ledger import Search
from kernelsweep.search.objectives import TIME, Goal
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.sweep import Sweeper

DECLARATION = """
import numpy as np
from kernelsweep import Operation

op = Operation(sizes={"one": dict(n=64)})
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=2 * x))

@op.c("twice.c", tune=dict(TILE=[2, 1, 8, 4, 3], PADDING=[0], TYPE=["float"]))
def loop(plan, y, x, n):
    plan.launch("twice", y, x, n)
"""
KERNEL = """
void twice(TYPE* y, const TYPE* x, long n) {
  for (long start = 0; start < n; start += TILE)
    for (long i = start; i < start + TILE && i < n; i++) y[i] = 2 * x[i];
}
"""


@pytest.mark.parametrize(("cores", "compiled"), [(1, "21843"), (4, "84213")])
def test_half_of_the_cores_begin_with_the_largest_values(tmp_path, monkeypatch, cores, compiled):
    (folder := tmp_path / "twice").mkdir()
    (folder / "operation.py").write_text(DECLARATION)
    (folder / "twice.c").write_text(KERNEL)
    operation, builds = catalogue.load(folder), []
    problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
    with open_executor(this_cpu(), cores, 30) as executor:
        submit = executor.pool.submit
        monkeypatch.setattr(executor.pool, "submit", lambda b: builds.append(b) or submit(b))
        assessment = Assessment(Goal((TIME,), [], []), executor)
        sweeper = Sweeper(assessment, problem, operation.implementations["loop"], Journal(None))
        trials = sweeper.run(Search("brute_force")).trials
    assert "".join(dict(each.defines)["TILE"] for each in dict.fromkeys(builds)) == compiled
    assert [each.config["TILE"] for each in trials if each.ok] == [2, 1, 8, 4, 3]
