"""The order in which plans and baselines reach the CUDA driver, with a recorder in its place."""

import itertools
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

cu = pytest.importorskip("cuda.bindings.driver")

from kernelsweep.backends import callables, gpu, gpu_callables  # noqa: E402
from kernelsweep.backends.build import EntryPoint, Parameter, Program  # noqa: E402
from kernelsweep.backends.driver import Stream  # noqa: E402
from kernelsweep.backends.runtime import Runtime  # noqa: E402
from kernelsweep.core.device import COMPILE_TARGETS  # noqa: E402
from kernelsweep.core.errors import WrongResult  # noqa: E402
from kernelsweep.declaration.contenders import Baseline, Implementation  # noqa: E402
from kernelsweep.declaration.plan import Buffer, Plan  # noqa: E402

RECORDED = {
    "cuLaunchKernelEx": "call",
    "cuEventRecord": "event",
    "cuStreamBeginCapture": "begin",
    "cuStreamEndCapture": "end",
    "cuGraphLaunch": "graph",
    "cuGraphExecDestroy": "destroy",
}


@pytest.fixture
def bench(monkeypatch):
    """A GPU whose memory is the host's, with an output in two copies."""
    log, entered, runtime, nodes = [], [], Runtime(1), ["a copy"]

    def reply(name, *arguments):
        log.extend([RECORDED[name]] if name in RECORDED else [])
        return cu.CUresult.CUDA_SUCCESS, 1

    @contextmanager
    def inside(name, argument):
        entered.append(name)
        yield
        entered.pop()

    for name in [name for name in vars(cu) if name.startswith("cu") and name[2].isupper()]:
        monkeypatch.setattr(cu, name, partial(reply, name))
    cuda = SimpleNamespace(
        MemoryPool=lambda: SimpleNamespace(malloc=None, free_all_blocks=lambda: log.append("free")),
        using_allocator=partial(inside, "pool"),
    )
    runtime.xp = SimpleNamespace(cuda=cuda, asarray=np.asarray, ndarray=np.ndarray)
    runtime.device, runtime.stream = COMPILE_TARGETS[1], Stream(1)
    runtime.cupy_stream = MagicMock(ptr=1)
    graph = SimpleNamespace(
        capture_begin=lambda capture_error_mode: log.append("torch-begin"),
        capture_end=lambda: log.append("torch-end"),
        replay=lambda: log.append("torch-graph" if "stream" in entered else "stray"),
    )
    torch = SimpleNamespace(
        Tensor=SimpleNamespace,
        as_tensor=np.asarray,
        cuda=SimpleNamespace(
            ExternalStream=int, stream=partial(inside, "stream"), CUDAGraph=lambda: graph
        ),
    )
    monkeypatch.setattr(callables, "import_torch", lambda on_gpu: torch)
    monkeypatch.setattr(callables, "as_tensor", np.asarray)
    monkeypatch.setattr(gpu_callables, "nodes_of", lambda graph: nodes)
    y = runtime.region(Buffer("y", (4,), np.dtype(np.float32)), copies=2)
    return SimpleNamespace(log=log, entered=entered, runtime=runtime, y=y, nodes=nodes)


def exercise(runnable):
    runnable.run()
    runnable.lead_in(1)
    runnable.replay(1)
    runnable.collect()
    runnable.close()


def test_a_plan_is_timed_as_one_graph_over_its_copies(bench, tmp_path):
    (tmp_path / "cubin").touch()
    entries = {"fill": EntryPoint("fill", (Parameter("integer", 8),))}
    program, plan = Program("cuda", tmp_path / "cubin", entries=entries), Plan()
    plan.launch("fill", bench.y.buffer)
    exercise(bench.runtime.bind(program, plan, {"y": bench.y}))
    first, timed = "event call event", "graph event graph event"
    assert " ".join(bench.log) == f"{first} begin call call end {timed} destroy"


@pytest.mark.parametrize(
    ("with_torch", "capture", "replayed"),
    [
        (False, True, "begin call call end graph event graph event destroy"),
        (True, True, "torch-begin call call torch-end torch-graph event torch-graph event"),
        (False, False, "call call event call call event"),
        (True, False, "call call event call call event"),
    ],
)
def test_a_baseline_sets_up_untimed_and_stays_on_our_stream(bench, with_torch, capture, replayed):
    numbers = itertools.count()

    def function():
        assert set(bench.entered) == ({"pool", "stream"} if with_torch else {"pool"})
        bench.log.append("call")
        return np.full(4, next(numbers))

    called = (lambda torch: function()) if with_torch else function
    declared = Baseline(name="library", function=called, kinds=("gpu",), capture=capture)
    exercise(bench.runtime.bind_callable(declared, {}, {"y": bench.y}, ["y"]))
    survey = "begin call end " * capture
    assert " ".join(bench.log) == f"event call event {survey}call {replayed} free"
    calls = next(numbers)
    assert [bench.y.array(copy)[0] for copy in range(2)] == [calls - 2, calls - 1]


@pytest.mark.parametrize("kind", [Baseline, Implementation])
def test_an_empty_graph_is_never_timed(bench, kind):
    bench.nodes.clear()
    declared = kind(name="elsewhere", function=lambda: None, kinds=("gpu",))
    runnable = bench.runtime.bind_callable(declared, {}, {"y": bench.y}, ["y"])
    if kind is Baseline:
        runnable.replay(1)
        assert runnable.resources == {"flags": "uncaptured"}
    else:
        with pytest.raises(WrongResult, match="another stream"):
            runnable.replay(1)
    assert "graph" not in bench.log


def test_a_gpu_inherits_nothing_that_touches_the_hosts_memory():
    methods = {name for name, member in vars(Runtime).items() if callable(member)}
    assert methods - vars(gpu.GpuRuntime).keys() == {"region", "bind", "bind_callable"}
