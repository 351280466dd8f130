"""The sweep and the final without a job, on a kernel whose fastest configuration fails an edge."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration import catalogue
from kernelsweep.search.ledger import Search
from kernelsweep.search.objectives import TIME, Goal
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.final import fields_for, run_final
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.sweep import Sweeper, Swept

TRAP = Path(__file__).parents[1] / "bench/faulty_kernels/edge_trap"


@pytest.fixture
def assessment():
    with open_executor(this_cpu(), 1, 30) as executor:
        yield Assessment(Goal((TIME,), [], []), executor)


def finals(assessment, operation, count=1):
    (implementation,) = operation.implementations_on("cpu")
    source = Declared(operation)
    problem = Problem(source, operation.cases("default", "cpu")[0], 0)
    swept = Sweeper(assessment, problem, implementation, Journal(None)).run(Search("brute_force"))
    assert [trial.status for trial in swept.trials] == ["ok", "ok"] and swept.space_size == 2
    swept.trials[0].time_us, swept.trials[1].time_us = 30.0, 1.0  # whatever the machine does
    problems = [Problem(source, case, 0, timed=False) for case in operation.edge_cases()]
    edges, sweeps = Checks(assessment.executor, problems), {implementation.name: swept}
    return [run_final(assessment, problem, sweeps, [], edges, 3, {}) for _ in range(count)]


def test_each_final_lists_its_edge_checks_though_they_run_once(assessment):
    first, second = finals(assessment, catalogue.load(TRAP), 2)
    for final in (first, second):
        checks = [(each.trial.config["CAREFUL"], each.trial.status) for each in final.checks]
        assert checks == [(0, "wrong"), (1, "ok"), (1, "ok"), (1, "ok")]
        assert [each.check for each in final.checks] == ["edge", "edge", "hard", "hard"]
        assert final.kernels[0].trial.extra["fresh_seed"] != 0
        assert final.kernels[0].trial.config == {"CAREFUL": 1}
        assert "CAREFUL=0: at the edge size n=7" in final.overturned[0].to_row()["message"]
    assert first.checks[0] is second.checks[0]


def test_what_the_default_has_passed_is_not_run_again_but_a_fault_is(assessment, monkeypatch):
    operation, executor = catalogue.load(TRAP), assessment.executor
    (implementation,) = operation.implementations_on("cpu")
    careful, careless = (Entry(implementation, {"CAREFUL": each}) for each in (1, 0))
    first, second = (Checks.of(executor, operation, 0) for _ in range(2))
    rows = [each.to_row() for entry in (careful, careless) for each in first.at_edges(entry)]
    second.take_over(rows)
    verified, verify = [], executor.verify
    monkeypatch.setattr(executor, "verify", lambda *run: verified.append(run[1]) or verify(*run))
    again = [each.to_row() for entry in (careful, careless) for each in second.at_edges(entry)]
    assert again == rows and verified == [careless]


def test_an_implementation_that_is_far_behind_sends_one_leader():
    def swept(best):
        return Swept([Trial({"A": n}, Status.OK, time_us=best + n) for n in range(4)], 4)

    sweeps = dict(fast=swept(100), close=swept(140), far=swept(160))
    operation = SimpleNamespace(implementations=dict.fromkeys(sweeps))
    fields = fields_for(operation, sweeps, (TIME,), 3)
    assert [len(each.leaders()) for each in fields.values()] == [3, 3, 1]


def test_a_condition_from_the_config_holds_at_the_edge_sizes(assessment):
    declared = catalogue.load(TRAP)
    changed = copy.copy(declared)
    changed.implementations = {
        name: replace(each, where=lambda n, CAREFUL: CAREFUL or n % 4 == 0)
        for name, each in declared.implementations.items()
    }
    (final,) = finals(assessment, changed)
    assert final.kernels[0].trial.config == {"CAREFUL": 0} and not final.overturned
    assert pickle.loads(pickle.dumps(Declared(changed))).load() is declared


def test_a_sweep_reads_back_from_its_rows():
    right = Trial({"A": 1}, Status.OK, time_us=2.0, extra={"registers": 8})
    swept = Swept([right, Trial({"A": 2}, Status.WRONG, "y[0] is 0")], 5)
    rows = [each.to_row() | {"device": "cpu"} for each in swept.outcomes("add", "1M", "plain")]
    assert rows[1]["message"] == "A=2: y[0] is 0"
    assert Swept.from_rows(rows, 5) == swept
