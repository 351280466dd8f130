import os
import shutil

import pytest
from projects import Project
from stored import Scaling

from kernelsweep.bench import timing
from kernelsweep.bench.worker import Worker
from kernelsweep.core import machine

HAS_GPU = bool(machine.visible_gpus())


# The tests share the cores, so a thread that spins at a barrier would hold up the one it waits for.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name not in ("pipeline", "results"))  # the longest
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture(scope="session", autouse=True)
def private_locks(tmp_path_factory):
    """Tests time nothing that matters, so they need not wait for real runs or for each other."""
    folder = tmp_path_factory.mktemp("locks")
    os.environ["KERNELSWEEP_LOCKS"] = str(folder)
    yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def shared_ceilings(tmp_path_factory):
    Project.ceilings = tmp_path_factory.mktemp("ceilings") / "results"


@pytest.fixture(scope="module", autouse=True)
def no_worker_is_left(private_locks):
    """`tune_kernel` keeps its worker for the next call."""
    yield
    if Worker.is_kept:
        Worker.is_kept = False
        Worker(machine.this_cpu(), cores=1).dismiss()


@pytest.fixture(autouse=True)
def effort_is_restored(monkeypatch):
    """Loading the declaration of `Scaling` lowers it for the whole process."""
    monkeypatch.setitem(timing.FINAL, "cpu", timing.FINAL["cpu"])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def scaled(tmp_path_factory):
    project = Scaling(tmp_path_factory.mktemp("scaled")).lay_out()
    project.run("tables")
    return project


@pytest.fixture
def measured_copy(scaled, tmp_path):
    return scaled.copy_to(tmp_path / "copy")
