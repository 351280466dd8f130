"""Workers of their own start side by side, and only as many as fit."""

import threading
import time
from types import SimpleNamespace

import pytest

from kernelsweep.bench import apart, worker
from kernelsweep.core.machine import Hardware


@pytest.fixture
def workers(monkeypatch):
    """On a card with room for three."""
    monkeypatch.setattr(apart, "free_memory", lambda _: 5 * apart.PROCESS_BYTES)
    monkeypatch.setattr(apart.psutil, "virtual_memory", lambda: SimpleNamespace(total=2**40))
    return apart.Apart(Hardware("gpu", "any", "any"), SimpleNamespace(cores=8), timeout=1)


def test_those_that_fit_start_together_and_make_room_for_large_operands(workers, monkeypatch):
    together, alive = threading.Barrier(5, timeout=30), set()

    def new(name):
        def call(*_):
            together.wait()
            alive.add(name)

        return SimpleNamespace(call=call, close=lambda: alive.remove(name))

    monkeypatch.setattr(workers, "_new", new)
    monkeypatch.setattr(apart, "in_reference", new("reference").call)
    workers.start(list("abcd"), new("usual"), operand_bytes=0, then=int)
    assert alive == {"usual", "reference", "a", "b", "c"}
    workers.worker("b", operand_bytes=2**30)
    assert alive == {"usual", "reference", "b"}
    threads = workers.side_by_side(lambda _: threading.current_thread(), "ab")
    assert threads == [threading.current_thread()] * 2


def test_the_first_goes_on_while_the_usual_worker_still_imports(workers, monkeypatch):
    order, has_gone_on = [], threading.Event()
    own = SimpleNamespace(call=lambda *_: order.append("started"))
    usual = SimpleNamespace(call=lambda *_: order.append(has_gone_on.wait(30)))
    monkeypatch.setattr(workers, "_new", lambda _: own)
    monkeypatch.setattr(apart, "in_reference", lambda *_: None)
    workers.start(["a"], usual, operand_bytes=0, then=has_gone_on.set)
    assert order == ["started", True]


def test_untimed_work_runs_side_by_side_and_no_worker_is_ended_meanwhile(workers, monkeypatch):
    together, ended = threading.Barrier(2, timeout=30), []
    monkeypatch.setattr(workers, "_new", lambda n: SimpleNamespace(close=lambda: ended.append(n)))

    def work(name):
        workers.worker(name, operand_bytes=2**30)
        together.wait()
        return name, workers.at_once

    for name in "ab":
        workers.worker(name, operand_bytes=0)
    assert workers.side_by_side(work, "ab") == [("a", 2), ("b", 2)]
    assert not ended and workers.at_once == 1


def test_waiting_for_the_reference_is_no_hang_of_the_candidate(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_LOCKS", str(tmp_path))
    own = worker.Worker(hardware := Hardware("gpu", "any", "any"), cores=1)
    monkeypatch.setattr(own, "_seconds_of_children", float)

    def is_answered():
        answers = iter([False, False, True])
        own._connection = SimpleNamespace(poll=lambda t: time.sleep(t) or next(answers))
        return own._outlasts_compilers(timeout=0.01)

    assert not is_answered()
    with worker._reference_lock(hardware):
        assert is_answered()
