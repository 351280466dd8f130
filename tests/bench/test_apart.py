"""Workers of their own start side by side, and only as many as fit."""

import threading
from types import SimpleNamespace

import pytest

from kernelsweep.bench import apart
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
    workers.start(list("abcd"), new("usual"), operand_bytes=0)
    assert alive == {"usual", "reference", "a", "b", "c"}
    workers.worker("b", operand_bytes=2**30)
    assert alive == {"usual", "reference", "b"}
