"""Kernel Tuner scripts as jobs of the workflow."""

import json

import pytest
from projects import Project

from kernelsweep.results.measurements import Measurement

ADD = """
    #include "cost.h"
    float add(float *c, float *a, int n) {
        if (FAULT == 2) *(volatile int *)0 = 1;
        for (int i = 0; i < n; ++i) c[i] = a[i] + 1 + FAULT;
        return COST * WEIGHT;
    }
"""
TUNE = """
    import json, sys
    import numpy as np
    import kernel_tuner
    from sizes import N

    def main():
        a = np.random.rand(N).astype(np.float32)
        arguments = [np.zeros_like(a), a, N]
        right = kernel_tuner.run_kernel("add", "add.c", N, arguments, dict(FAULT=0, COST=1))[0]
        space = dict(FAULT=[0, 1, 2], COST=json.load(open("costs.json")))
        results, env = kernel_tuner.tune_kernel(
            "add", "add.c", N, arguments, space, restrictions=["FAULT * COST <= 2 * FAULT"],
            answer=[right, None, None], metrics={"GB/s": "8 / time", "size": "COST"})
        best = min(results, key=lambda result: result["time"])
        kernel_tuner.tune_kernel("add", "add.c", N, arguments, dict(FAULT=[1], COST=[best["COST"]]))
        json.dump(results, open("results.json", "w"))
        print(file=open("runs.log", "a"))

    if __name__ == "__main__":
        sys.exit(main())
"""
CUDA = """
    import numpy as np
    from kernel_tuner import tune_kernel

    source = "__global__ void fill(float *x) { x[blockIdx.x * block_size_x + threadIdx.x] = 1; }"
    x = np.zeros(2**20, np.float32)
    results, _ = tune_kernel("fill", source, x.size, [x], {"block_size_x": [128, 256]},
                             answer=[x + 1], metrics={"rate": "1 / time"})
    print(max(result["rate"] for result in results))
"""
SCRIPTS = "my work/tune.py,cuda.py,raises.py"


def lay_out(project):
    project.write("my work/tune.py", TUNE)
    project.write("my work/add.c", ADD)
    project.write("my work/cost.h", "#define WEIGHT 1\n")
    project.write("my work/sizes.py", "N = 4096\n")
    project.write("my work/costs.json", "[3, 2]")
    project.write("cuda.py", CUDA)
    project.write("raises.py", "\nimport not_written_yet\n")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("scripts"))
    lay_out(project)
    return project, project.run(scripts=SCRIPTS, operations="[]", status=1)


def test_calls_reach_the_tables_and_the_report(ran):
    project, output = ran
    trials, summary = project.table("trials"), project.table("summary").set_index("implementation")
    own = trials[trials.implementation == "tune"]
    assert list(own.status) == ["ok", "ok", "wrong", "crashed"]
    assert set(own.operation) == {"add"} and set(own["size"]) == {"4096"}
    best = summary.loc["tune"]
    assert json.loads(best.config) == {"FAULT": 0, "COST": 2}
    assert list(best[["time_us", "default_time_us", "GB/s"]]) == pytest.approx([2000, 3000, 4])
    assert best.error == 0 and best.script_size == 2
    assert summary.loc["tune (2)"].status == "ok" and summary.error.isna()["tune (2)"]
    assert "not verified" in (project.folder / "reports/operations/add.html").read_text()
    assert "FAILED add tune: wrong" in output
    assert len(json.loads((project.folder / "my work/results.json").read_text())) == 4


def test_a_script_that_cannot_run_is_a_row(ran):
    project, output = ran
    trials = project.table("trials")
    cuda = trials[trials.implementation == "cuda"]
    assert list(cuda.operation[:2]) == ["fill"] * 2
    assert set(cuda.status) == {"skipped"} and cuda.message.str.contains("no GPU").all()
    assert "raises.py, line 2: ModuleNotFoundError" in output


def test_only_editing_what_a_script_read_runs_it_again(ran, monkeypatch):
    from kernelsweep.config.settings import read_settings
    from kernelsweep.pipeline.jobs import Jobs
    from kernelsweep.pipeline.run import resolve_run

    project, _ = ran
    monkeypatch.chdir(project.folder)
    run = resolve_run(read_settings(dict(scripts=SCRIPTS, operations=[], devices="cpu")))

    def due():
        jobs, (target,) = Jobs(run), run.targets
        return [name for name in jobs.script_paths if not all(jobs.script(target, name).stored())]

    project.write("my work/notes.txt", "unread")
    project.write("my work/results.json", "written by the script")
    assert due() == []
    for name in ("tune.py", "add.c", "cost.h", "sizes.py", "costs.json"):
        path = project.folder / "my work" / name
        text = path.read_text()
        path.write_text(text + ("\nEDITED = 1\n" if name.endswith(".py") else "\n"))
        assert due() == ["tune"], name
        path.write_text(text)
        assert due() == []
    project.write("not_written_yet.py", "")
    project.write("my work/cost.h", "#define WEIGHT 2\n")
    assert due() == ["tune", "raises"]

    project.run("scripts", scripts=SCRIPTS, operations="[]", status=1)
    assert due() == []
    assert (project.folder / "my work/runs.log").read_text() == "\n\n"
    assert json.loads((project.folder / "my work/results.json").read_text())[0]["time"] == 6


def test_a_killed_script_resumes(project):
    project.write("cost.h", "#define WEIGHT 1\n")
    project.write("add.c", ADD)
    project.write(
        "killed.py",
        """
        import os, signal
        import numpy as np
        from kernel_tuner import tune_kernel

        def verify(answer, outputs):
            print(file=open("verified.log", "a"))
            if os.path.getsize("verified.log") == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            return True

        arguments = [np.zeros(9, "f4"), np.ones(9, "f4"), 9]
        tune_kernel("add", "add.c", 9, arguments, dict(FAULT=[0], COST=[1, 2, 3]), verify=verify)
        """,
    )
    output = project.run("scripts", scripts="killed.py", operations="[]", status=1)
    assert "killed from outside" in output
    project.run("scripts", scripts="killed.py", operations="[]")
    assert (project.folder / "verified.log").stat().st_size == 4
    (stored,) = project.folder.glob("results/*/scripts/*/*")
    assert len(Measurement.read(stored).rows["calls"][0]["trials"]) == 3


@pytest.mark.gpu
def test_a_run_on_a_gpu_takes_host_functions_too(project):
    lay_out(project)
    output = project.run("tables", scripts=SCRIPTS, operations="[]", devices="gpu", status=1)
    summary = project.table("summary").set_index("implementation")
    assert summary.status["cuda"] == summary.status["tune"] == "ok", output
    assert summary.device["tune"].startswith("cpu") and not summary.device["cuda"].startswith("cpu")
