"""Operands and temporaries move in a GPU's physical memory, under graphs that go on working."""

from contextlib import closing

import numpy as np
import pytest

from kernelsweep.declaration.contenders import Baseline
from kernelsweep.declaration.plan import Buffer

pytestmark = pytest.mark.gpu

COUNT = 300_001
VALUES = np.arange(COUNT, dtype=np.float32)


@pytest.fixture
def runtime():
    from kernelsweep.backends.gpu import GpuRuntime

    made = GpuRuntime()
    yield made
    made.synchronize()
    made.cupy_stream.__exit__(None, None, None)


@pytest.fixture
def operands(runtime):
    made = {n: runtime.region(Buffer(n, (COUNT,), VALUES.dtype), 2, movable=True) for n in "xy"}
    runtime.load(made["x"], VALUES, range(2))
    return made


def pages_at(address):
    from cuda.bindings import driver as cu

    status, handle = cu.cuMemRetainAllocationHandle(address)
    if status != cu.CUresult.CUDA_SUCCESS:
        return None
    cu.cuMemRelease(handle)
    return int(handle)


def bound(runtime, operands, function):
    declared = Baseline(name="library", function=function, kinds=("gpu",))
    runnable = runtime.bind_callable(declared, {}, operands, ["y"])
    runnable.run()
    runnable.prepare(1)
    return closing(runnable)


def replayed(runnable, y):
    runnable.runtime.fill(y, b"\xff", y.every_copy, y.buffer)
    runnable.replay(1)
    runnable.collect()
    runnable.check_guards()
    return [y.array(copy).get() for copy in y.every_copy]


def test_regions_take_turns_on_the_pages_that_there_is_room_for(runtime, operands, monkeypatch):
    monkeypatch.setattr("kernelsweep.backends.gpu.MOST_PLACEMENTS", 3)
    seen = []
    with bound(runtime, operands, lambda xp, x, y: xp.add(x, x, out=y)) as runnable:
        for _ in range(6):
            runtime.relocate(operands.values())
            seen.append(pages_at(operands["x"].base))
            np.testing.assert_array_equal(replayed(runnable, operands["y"]), [2 * VALUES] * 2)
        assert len(set(seen)) == 3
        assert seen[:3] == seen[3:]
        runtime.stay([runnable])
        assert pages_at(operands["x"].base) == seen[-1]
        np.testing.assert_array_equal(replayed(runnable, operands["y"]), [2 * VALUES] * 2)


def test_pages_are_freed_with_their_last_view_even_in_a_capture(runtime, operands):
    address, views = operands["x"].base, [operands.pop("x").array(1)]
    assert pages_at(address)

    def work():
        views.clear()
        runtime.fill(operands["y"], b"\0", range(1), operands["y"].buffer)

    runtime.synchronize()
    runtime.stream.graph_of(work)()
    assert not pages_at(address)
    assert not operands["y"].array(0).get().any()


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_temporaries_move_with_a_new_graph_or_an_earlier_one(
    runtime, operands, library, monkeypatch
):
    pytest.importorskip(library)
    monkeypatch.setattr("kernelsweep.backends.gpu_callables.RECAPTURING_SECONDS", 60)
    addresses = []

    def double(x):
        half = x * 0.5
        addresses.append(half.data_ptr() if library == "torch" else half.data.ptr)
        return half * 4

    function = (lambda torch, x: double(x)) if library == "torch" else double
    with bound(runtime, operands, function) as runnable:
        seen = {addresses[-1]}
        for to_new in (True, True, False, False, False, True):
            runnable.relocate_temporaries(1, to_new)
            seen.add(addresses[-1])
            np.testing.assert_array_equal(replayed(runnable, operands["y"]), [2 * VALUES] * 2)
        assert len(seen) == 4
        runtime.stay([runnable])
        np.testing.assert_array_equal(replayed(runnable, operands["y"]), [2 * VALUES] * 2)


def test_a_callable_that_allocates_nothing_is_captured_again_only_once(runtime, operands):
    with bound(runtime, operands, lambda xp, x, y: xp.add(x, x, out=y)) as runnable:
        assert runnable.has_temporaries
        runnable.relocate_temporaries(1, to_new=True)
        assert not runnable.has_temporaries
