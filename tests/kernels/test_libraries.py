"""The baselines' calls into NVIDIA's libraries, as far as they need no GPU."""

import runpy
from types import SimpleNamespace

import pytest
from kernels.declared import KERNELS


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
