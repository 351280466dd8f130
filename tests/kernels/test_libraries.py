"""The baselines' calls into NVIDIA's libraries."""

import runpy
from types import SimpleNamespace

import pytest
from kernels.declared import KERNELS, load

from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import visible_gpus
from kernelsweep.core.records import FAULTY, UNCAPTURED, has_flag
from kernelsweep.declaration.operation import Case
from kernelsweep.tuning.rivals import sweep_baseline


@pytest.fixture
def import_anew(monkeypatch):
    """Imports families/nvidia.py as a new job does. Any library serves to keep handles on."""
    pathfinder = pytest.importorskip("cuda.pathfinder")
    monkeypatch.setattr(
        pathfinder, "load_nvidia_dynamic_lib", lambda name: SimpleNamespace(abs_path="libm.so.6")
    )
    return lambda: SimpleNamespace(**runpy.run_path(KERNELS / "families/nvidia.py"))


def test_later_jobs_use_the_handle_that_the_first_made(import_anew):
    first = import_anew().once_a_process("cublas", 0, object)
    assert import_anew().once_a_process("cublas", 0, object) is first
    assert import_anew().once_a_process("cublas", 1, object) is not first


@pytest.mark.gpu
@pytest.mark.parametrize("gradient", ["", "_grad_input", "_grad_weight"])
def test_cudnn_is_right_with_each_of_several_engines(gradient):
    pytest.importorskip("torch")
    operation = load(f"conv2d_fp16{gradient}")
    shape = dict(batch=3, height=13, width=20, channels=24, filters=40, stride=2, padding=1)
    shape |= dict(window_height=3, window_width=2, dtype="bfloat16", biased=True)
    problem = Problem(Declared(operation), Case("uneven", operation.defaults | shape), 0)
    with open_executor(visible_gpus()[0], 1, 60) as executor:
        trials = sweep_baseline(executor, problem, operation.baselines["cudnn"])
    assert sum(each.ok for each in trials) > 1, trials[0].message
    assert not [each.message for each in trials if each.status in FAULTY]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["hit_graph", "dense_to_sparse"])
def test_listing_links_with_cupy_never_waits_for_the_device(name):
    operation = load(name)
    problem = Problem(Declared(operation), operation.cases("smoke", "gpu")[0], 0)
    with open_executor(visible_gpus()[0], 1, 60) as executor:
        trial = executor.trial(problem, Entry(operation.baselines["cupy_sort"], {}))
    assert trial.ok, trial.message
    assert not has_flag(trial.extra, UNCAPTURED)
