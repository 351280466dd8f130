"""What the worker keeps from one job of a run for the next."""

import itertools

import pytest
from stored import Scaling

from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench import session as session_module
from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.core.reads import RECORDER, Scope, logged
from kernelsweep.declaration import catalogue, space
from kernelsweep.declaration.operation import Case


@pytest.fixture
def kernels(tmp_path):
    yield Scaling(tmp_path).lay_out().folder / "kernels"
    RECORDER.start(None)


def problems_of(kernels):
    source = Declared(catalogue.load(kernels / "scale"))
    return [Problem(source, Case(str(n), dict(n=n)), 0) for n in (2**16, 2**17)]


def test_a_job_that_inherits_operands_inherits_what_they_were_made_from(kernels, tmp_path):
    session, (problem, _), found = Session(Runtime(1), tmp_path / "crash"), problems_of(kernels), []
    for log in (tmp_path / "first.log", tmp_path / "second.log"):
        RECORDER.start(Scope(kernels), log)
        session.forget(but_timed=True)
        found.append((session.workspace(problem, {}), logged(log)[0][kernels / "factor.dat"]))
        with RECORDER.paused():
            (kernels / "factor.dat").write_text("3")
    assert found[0] == found[1]
    session.forget()
    assert session.workspace(problem, {}) is not found[0][0]


@pytest.mark.parametrize(("share", "stays"), [(0.9, True), (1e-6, False)])
def test_another_size_stays_only_if_there_is_room(kernels, tmp_path, monkeypatch, share, stays):
    monkeypatch.setitem(session_module.KEPT_SHARE, "cpu", share)
    session, (one, other) = Session(Runtime(1), tmp_path / "crash"), problems_of(kernels)
    first, _, again = (session.workspace(each, {}) for each in (one, other, one))
    assert (first is again) == stays


def test_finalists_share_each_placement_and_the_spare_ones_go_before_the_last_checks(
    kernels, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # the kernel logs its calls there
    session, (problem, _), log = Session(Runtime(1), tmp_path / "crash"), problems_of(kernels), []
    session.runtime.relocate = lambda regions: log.extend(e.buffer.name for e in regions)
    session.runtime.stay = lambda runnables: log.append("stay")
    with open_executor(this_cpu(), 1, 60) as executor:
        for number, each in enumerate(problem.operation.implementations.values()):
            entry = Entry(each, space.default_config(each, executor.values(problem, {})))
            session.enter(problem, executor.candidate(problem, entry), number)
    for placement, number in itertools.product(range(3), range(2)):
        session.sample(number, placement)
    session.finish(0)
    assert log == [*session.workspace(problem, {}).operands] * 2 + ["stay"]
    session.dismiss()


def test_a_hard_case_that_does_not_count_is_not_tried_on_the_next_kernel(kernels, tmp_path):
    session, (problem, _) = Session(Runtime(1), tmp_path / "crash"), problems_of(kernels)
    sets, usual, impossible = session.hard_sets(session.workspace(problem, {})), 1e-5, -1.0
    every = sets.worth_trying({"y": usual}, after=None)
    assert sets.counts(every[2], {"y": usual}) and not sets.counts(every[2], {"y": impossible})
    assert sets.worth_trying({"y": usual}, after=every[0]) == every[1:]
    assert sets.worth_trying({"y": impossible}, after=None) == every[:2] + every[3:]


def test_pytorch_still_has_the_switch_that_keeps_a_busy_devices_choices_off_the_disk():
    assert pytest.importorskip("torch._inductor.config").autotune_local_cache is True
