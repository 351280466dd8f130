"""The workflow on a real one-node SLURM, and the sharing out of several GPUs."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from projects import COMMAND, ROOT, Project

from kernelsweep.bench import locks
from kernelsweep.config.settings import read_settings
from kernelsweep.config.targets import Target
from kernelsweep.core import machine
from kernelsweep.core.errors import MachineError
from kernelsweep.pipeline.placement import Placement
from kernelsweep.pipeline.run import resolve_run
from kernelsweep.pipeline.stages import job

NAMESPACES = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc"]
PLUGINS = Path(sys.prefix, "slurm")  # where .ci/run keeps them from the other tests
QUICK_POLLING = [
    "--slurm-init-seconds-before-status-checks=1",
    "--seconds-between-status-checks=1",
    "--slurm-status-command=squeue",
    "--slurm-no-account",
    "--latency-wait=1",
]


def on_slurm(project, *config):
    if not shutil.which("slurmctld") or subprocess.run([*NAMESPACES, "true"]).returncode:
        pytest.skip("needs slurmctld, slurmd and munge, and root")
    if not (PLUGINS.exists() or find_spec("snakemake_executor_plugin_slurm")):
        pytest.skip("needs the extra slurm")
    state = project.folder / "slurm"
    cluster = [*NAMESPACES, ROOT / "tests/pipeline/slurm_on_loopback.sh", state]
    run = [*COMMAND, "run", "--profile", ROOT / "profiles/slurm", *QUICK_POLLING]
    search_path = filter(None, [str(PLUGINS), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [*cluster, *run, "--config", "suite=smoke", "operations=l1_loss", *config],
        cwd=project.folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(search_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    lines = (state / "jobs.txt").read_text().splitlines()
    return done, [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


@pytest.fixture(scope="module")
def on_clusters(tmp_path_factory):
    """Side by side, as each mostly waits for the next poll."""
    clusters = {"cpu": "{CPU: {mem_mb: 1234}}", "h100": "{h100: {gpu_model: h100}}"}
    with ThreadPoolExecutor() as threads:
        runs = {}
        for device, cluster in clusters.items():
            project = Project(tmp_path_factory.mktemp(device))
            project.write("config/config.yaml", f"cluster: {cluster}")
            runs[device] = project, threads.submit(on_slurm, project, f"devices={device}")
        return {device: (project, *run.result()) for device, (project, run) in runs.items()}


def test_a_run_is_three_jobs_that_declare_what_they_need(on_clusters):
    project, done, jobs = on_clusters["cpu"]
    assert done.returncode == 0, done.stdout
    assert done.stdout.rstrip().endswith("reports/index.html")
    assert "ok" in set(project.table("summary").query("implementation == 'openmp'").status)
    assert [job["JobState"] for job in jobs] == ["COMPLETED"] * 3  # environment, l1_loss, report
    assert sorted(job["MinMemoryNode"] for job in jobs) == ["1234M", "1234M", "8000M"]
    assert sorted(job["NumCPUs"] for job in jobs) == ["1", "8", "8"]
    assert not any("gpu" in job.get("TresPerJob", "") for job in jobs)
    assert all(job["TimeLimit"] != "UNLIMITED" for job in jobs)


def test_a_gpu_job_asks_for_one_and_refuses_another_model(on_clusters):
    _, done, jobs = on_clusters["h100"]
    assert done.returncode == 1
    assert "this job is for the device h100, but this machine has no GPU" in done.stdout
    assert [job["TresPerJob"].replace("/", ":") for job in jobs] == ["gres:gpu:h100:1"] * 2


@pytest.fixture
def four_gpus(monkeypatch, tmp_path):
    names = ["NVIDIA H100 PCIe"] * 3 + ["NVIDIA A100"]
    nvml = SimpleNamespace(
        nvmlDeviceGetCount=lambda: len(names),
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetName=names.__getitem__,
        nvmlDeviceGetUUID="GPU-{}".format,
        nvmlSystemGetDriverVersion=lambda: "580",
    )
    monkeypatch.setattr(machine, "nvml", lambda: nvml)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("visible", "given"),
    [(None, [0, 1, 2]), ("2,0", [2, 0]), ("GPU-1,3", [1]), ("1,-1,2", [1])],
)
def test_each_job_gets_a_visible_gpu_of_its_own(four_gpus, monkeypatch, visible, given):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    run = resolve_run(read_settings({"operations": "[]"}))
    (target,) = run.targets
    with ExitStack() as jobs:
        held = [jobs.enter_context(locks.hold(*target.candidates())) for _ in given]
    assert [gpu.uuid for gpu in held] == [f"GPU-{number}" for number in given]

    workflow = Mock(cores=6, local_exec=True, is_main_process=True, group_settings=None)
    threads = Placement(workflow, run, None).threads(SimpleNamespace(device=target.label))
    assert 6 // threads == len(given)


def test_a_label_names_the_model(four_gpus):
    assert [gpu.uuid for gpu in Target("a100", "gpu").candidates()] == ["GPU-3"]
    with pytest.raises(MachineError, match=r"for the device h200, but .* NVIDIA H100 PCIe"):
        Target("h200", "gpu").candidates()


@pytest.mark.parametrize(("own", "gpus"), [({}, 1), ({"gres": "gpu:h100:1"}, None)])
def test_a_job_asks_for_its_gpu_only_once(four_gpus, own, gpus):
    run = resolve_run(read_settings({"operations": "[]", "cluster": {"h100-pcie": own}}))
    wildcards = SimpleNamespace(device=run.targets[0].label)
    assert Placement(Mock(), run, None).resources["gpu"](wildcards) == gpus


def test_a_lock_is_opened_for_writing_as_nfs_requires(four_gpus, monkeypatch):
    modes = []
    monkeypatch.setattr(locks.fcntl, "flock", lambda file, _: modes.append(file.writable()))
    with locks.hold(*Target("a100", "gpu").candidates()):
        assert modes == [True, True]


def test_a_job_refuses_another_model_than_its_label_first_met(four_gpus, monkeypatch):
    first = SimpleNamespace(rows={"environment": [{"name": "NVIDIA H100 80GB HBM3"}]})
    environment = SimpleNamespace(stored=lambda: [first])
    monkeypatch.setattr(job.Jobs, "environment", lambda *_: environment)
    run = resolve_run(read_settings({"operations": "[]"}))
    with pytest.raises(MachineError, match="from a NVIDIA H100 80GB HBM3, but this job has a NVI"):
        job.executor_for(run, Target("h100", "gpu"))
