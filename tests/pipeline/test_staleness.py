"""Edit something, and the jobs that used it rerun."""

import os
import shutil
from dataclasses import replace

import pytest
from stored import OPERATION

from kernelsweep.config.settings import read_settings
from kernelsweep.config.targets import Target
from kernelsweep.core.errors import CROWDED
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.run import resolve_run
from kernelsweep.results.measurements import Measurement

FIRST = {"check", "tune first", "measure", "tables"}
ALL = {*FIRST, "inputs", "tune second"}
METRIC = 'op.metric("rate", "n / time_us")\n@op.baseline'
EDITS = {
    "nothing": (OPERATION, "Scales", "Scales", set()),
    "comment": (OPERATION, "# a comment", "# another\n", {"tables"}),
    "docstring": (OPERATION, "Scales", "Doubles", {"tables"}),
    "metric": (OPERATION, "@op.baseline", METRIC, {"tables"}),
    "comment in a module": ("kernels/late.py", "1", "1  # one", {"tables"}),
    "source": ("kernels/scale/first.c", "2 * x[i]", "x[i] * 2", FIRST),
    "header": ("kernels/include/inner.h", "1", "2", FIRST),
    "size": (OPERATION, "2**12", "2**11", ALL - {"check"}),
    "edge size": (OPERATION, "n=3", "n=5", {"check", "measure", "tables"}),
    "space": (OPERATION, "[1, 2]", "[1, 4]", ALL),
    "tolerance": (OPERATION, "1e-6", "2e-6", ALL),
    "inputs": (OPERATION, "rng.random", "rng.standard_normal", ALL),
    "reference": (OPERATION, "factor() * x", "x * factor()", ALL),
    "baseline": (OPERATION, "np.add(x, x", "np.multiply(x, 2", ALL),
    "module": ("kernels/shared.py", "ONE * float", "ONE + float", ALL),
    "module imported in a function": ("kernels/late.py", "1", "2", ALL),
    "file read by path": ("kernels/factor.dat", "2", "3", ALL),
    "seed": ("config/config.yaml", "seed: 0", "seed: 1", ALL),
    "compiler": ("bin/cc-under-test", "version 1", "version 2", ALL - {"inputs"} | {"environment"}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_reruns_what_used_it(measured_copy, edit):
    name, old, new, jobs = EDITS[edit]
    measured_copy.edit(name, old, new)
    assert measured_copy.planned() == jobs


def test_of_the_package_only_a_stages_version_counts(measured_copy):
    env, package = measured_copy.with_own_package(), measured_copy.folder / "package"
    for module in package.rglob("*.py"):
        module.write_text(module.read_text() + "\n_ADDED = 1\n")
    assert measured_copy.planned(env=env) == set()
    (keys,) = package.rglob("keys.py")
    measured_copy.edit(keys, '"measure": ', '"measure": 100 + ')
    assert measured_copy.planned(env=env) == {"measure", "tables"}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_threads_that_are_really_there_count(measured_copy):
    cores = os.sched_getaffinity(0)
    assert measured_copy.planned(cores=len(cores) + 5) == set()
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert measured_copy.planned() == ALL - {"inputs"} | {"environment"}
    finally:
        os.sched_setaffinity(0, cores)


def test_a_new_driver_reruns_all_but_the_inputs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run = resolve_run(read_settings({"operations": "l1_loss", "devices": "cpu"}))
    old, new = (Jobs(replace(run, targets=[Target("h100", "gpu", d)])) for d in ("570", "580"))
    assert {job.receipt for job in old.for_tables()}.isdisjoint(j.receipt for j in new.for_tables())
    assert old.of_stage("inputs")[0].receipt == new.of_stage("inputs")[0].receipt


def test_a_baselines_library_counts_for_the_final_alone(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run = resolve_run(read_settings({"operations": "l1_loss", "devices": "cpu"}))
    runs = (replace(run, versions=run.versions | {"torch": each}) for each in ("1", "2"))
    old, new = (next(iter(Jobs(each))) for each in runs)
    assert old.keys.measure([]) != new.keys.measure([])
    assert old.tune("openmp").folders() == new.tune("openmp").folders()


def test_an_edited_reference_gives_a_new_verdict_and_the_old_one_comes_back(measured_copy):
    project, before = measured_copy, measured_copy.table("summary")
    project.edit("kernels/late.py", "1", "2")  # of the same length, and perhaps in the same second
    project.run("tables", status=1)
    assert set(project.table("summary").status) == {"wrong"}
    calls = project.calls()
    project.edit("kernels/late.py", "2", "1")
    project.run("results/summary.parquet")
    assert project.table("summary").equals(before) and project.calls() == calls


@pytest.mark.parametrize("where", ["declaration", "overrides"])
def test_a_size_added_or_removed_leaves_the_others_alone(measured_copy, where):
    project, stored = measured_copy, measured_copy.measurements()
    times = list(project.table("summary").time_us)
    name, old, new = {
        "declaration": (OPERATION, '{"one"', '{"new": dict(n=100), "one"'),
        "overrides": (
            "config/config.yaml",
            "seed",
            "overrides: {scale: {sizes: [100, one]}}\nseed",
        ),
    }[where]
    project.edit(name, old, new)
    project.run("tables")
    assert project.kinds_since(stored) == {"tune-first": 1, "tune-second": 1, "measure": 1}
    assert list(project.table("summary").query("size == 'one'").time_us) == times
    project.edit(name, new, old)
    assert project.planned() == {"tables"}


def test_forcerun_tune_measures_again_and_keeps_the_old(measured_copy):
    project = measured_copy
    before, stored = project.table("trials").time_us, project.measurements()
    assert "resumed" not in project.run("tables", "--forcerun", "tune")
    assert (project.table("trials").time_us != before).all()
    assert stored.items() < project.measurements().items()
    assert project.kinds_since(stored) == {"tune-first": 1, "tune-second": 1, "measure": 1}
    assert project.planned() == set()


def test_what_another_process_crowded_out_is_tried_again(measured_copy):
    project = measured_copy
    (path,) = (each for each in project.measurements() if each.parent.name.startswith("measure"))
    stored = Measurement.read(path)
    for ending, planned in (("", set()), (CROWDED, {"measure"})):
        stored.rows["summary"][-1].update(status="skipped", message=f"out of memory{ending}")
        stored.write()
        assert project.planned("measure") == planned
    project.run("tables")
    assert (project.table("summary").status == "ok").all()


def test_deleted_results_are_rebuilt(measured_copy):
    shutil.rmtree(measured_copy.folder / "results")
    assert measured_copy.planned() == ALL | {"environment"}
