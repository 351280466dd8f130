"""A project and programs written from the user docs of release 99306f7 still work.

`documented/` holds that release's starter (`scale`), examples from its docs, and two operations
that use the remaining arguments. Nothing here may be edited to follow a rename: users' own files
would not follow it.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from projects import Project

import kernelsweep

HERE = Path(__file__).parent
COLUMNS = yaml.safe_load((HERE / "documented/columns.yaml").read_text())
STAGES = "environment inputs check tune measure scripts imports tables report all"
ON_REQUEST = "sanitize energy profile strategies publish"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The project after one run of all its targets."""
    folder = tmp_path_factory.mktemp("documented")
    shutil.copytree(HERE / "documented", folder, dirs_exist_ok=True)
    shutil.copytree(HERE / "project/old", folder / "old")
    shutil.copytree(HERE / "results", folder / "earlier")
    shutil.copy(HERE / "project/tune_twice.py", folder)
    (folder / "data").mkdir()
    np.savez(folder / "data/small.npz", x=np.arange(1000.0))
    project = Project(folder)
    project.command("run", *STAGES.split(), *ON_REQUEST.split(), "--cores", 1)
    return project


@pytest.fixture(scope="module")
def summary(swept):
    return swept.table("summary").set_index(["operation", "implementation"])


def configs(rows):
    return [json.loads(config) for config in rows["config"]]


def python(project, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=project.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("table", COLUMNS)
def test_columns_keep_their_names_and_types(swept, table):
    schema = pq.read_schema(swept.folder / f"results/{table}.parquet")
    documented = {name: kind for kind, names in COLUMNS[table].items() for name in names}
    found = {field.name: str(field.type).removeprefix("large_") for field in schema}
    assert {name: found.get(name) for name in documented} == documented
    assert schema.metadata[b"kernelsweep.format_version"] == b"1"


def test_every_implementation_and_baseline_has_its_status(summary):
    assert summary["status"].to_dict() == {
        ("scale", "openmp"): "ok",
        ("scale", "library"): "ok",
        ("scale", "plain"): "skipped",
        ("mse", "single_launch"): "skipped",
        ("rounding", "generated"): "ok",
        ("rounding", "opencl"): "ok" if find_spec("pyopencl") else "skipped",
        ("rounding", "fortran"): "ok" if shutil.which("gfortran") else "skipped",
        ("rounding", "returning"): "ok",
        ("rounding", "prepared"): "ok",
        ("rounding", "missing"): "skipped",
        ("staged", "plain"): "ok",
        ("staged", "ampere"): "skipped",
        ("staged", "hopper"): "skipped",
        ("staged", "tensors"): "ok" if find_spec("torch") else "skipped",
        ("twice", "tune_twice"): "ok",
        ("blur", "blur"): "ok",
    }
    assert summary.loc[("blur", "blur"), "origin"] == "imported"
    assert "nothing is built in" in summary.loc[("rounding", "missing"), "message"]


def test_cuda_plans_and_headers_compile(swept):
    compiled = swept.table("checks").query("check == 'compile'")
    assert set(compiled["implementation"]) == {"plain", "single_launch", "ampere", "hopper"}
    assert set(compiled["status"]) == {"ok"}


def test_the_declarations_arguments_take_effect(summary):
    rows = summary.loc["rounding"]
    generated = rows.loc["generated"]
    assert set(rows["size"]) == {"1k"}
    assert generated[["flops", "bytes", "space_size"]].tolist() == [2048, 16384, 4]
    assert json.loads(generated["default_config"]) == {"CHUNK": 8}
    names = ["generated", "returning", "prepared"]
    assert rows.loc[names, "error_limit"].tolist() == [16 / 1024, 0.25, 1e-3]
    assert rows.loc[names, "unit"].tolist() == ["fp64", "fp64", "fp32"]
    assert generated["baseline"] == "returning"
    assert not rows.loc["prepared", "rival"]


def test_metrics_and_observers_become_columns(summary):
    row = summary.loc["rounding", "generated"]
    assert row["GB/s"] == pytest.approx(16384 / row["time_us"] / 1e3)
    assert row["slowest_ms"] > 0
    assert row["wide_chunks"] == -16
    assert list(json.loads(row["objective"])) == ["wide_chunks", "time_us"]


def test_the_config_and_its_overrides_take_effect(swept, summary):
    (machine,) = swept.table("environment").query("origin == 'measured'").itertuples()
    assert (machine.seed, machine.strategy, machine.budget) == (7, "random_sample", 4)
    assert machine.multiprocessors == 1
    sweep = swept.table("trials").query("implementation == 'openmp'").sort_values("order")
    assert len(sweep) == 2
    assert configs(sweep)[0] == {"WIDTH": 4}
    assert summary.loc[("scale", "openmp"), ["size", "space_size"]].tolist() == ["small", 3]
    assert configs(swept.table("checks").query("operation == 'mse'"))[0]["BLOCK"] == 128
    replays = swept.table("strategies")
    assert (set(replays["strategy"]), set(replays["seed"])) == ({"random_sample"}, {7, 8})


def test_the_report_is_built_and_packed(swept):
    assert "rounding" in (swept.folder / "reports/index.html").read_text()
    assert (swept.folder / "reports/comparison.html").is_file()
    with zipfile.ZipFile(swept.folder / "reports/site.zip") as site:
        assert {"index.html", "data/summary.parquet"} <= set(site.namelist())


def test_published_results_are_rendered(project):
    shutil.copytree(HERE / "results", project.folder / "results/published/cpu-epyc")
    project.command("run", "published")
    assert "shift" in (project.folder / "reports/published/index.html").read_text()


def test_the_environment_names_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(tmp_path))
    assert kernelsweep.cache_folder() == tmp_path


def test_load_runs_the_winner(swept):
    rounding = kernelsweep.load("rounding", project=swept.folder)
    x, total = np.float32([0.25, 1.75, -3]), np.ones(3, np.float32)
    returned = rounding(x, total)
    assert (returned.y.tolist(), total.tolist()) == ([0, 2, -3], [1.25, 2.75, -2])
    scale, y = kernelsweep.load("scale", swept.folder), np.empty(3, np.float32)
    scale(x, y=y, factor=4.0)
    assert y.tolist() == [1, 7, -12]
    assert "openmp" in str(scale.choice(x))


def test_export_writes_every_format(swept, summary):
    formats = [f"--format={name}" for name in ("cache", "t4", "json", "header")]
    swept.command("export", "scale", *formats, "--to", "out")
    out, row = swept.folder / "out", summary.loc["scale", "openmp"]
    sweep = out / row["device"] / "scale/openmp"
    assert json.loads((sweep / "small.cache.json").read_text())["problem_size"] == [1000]
    assert json.loads((sweep / "small.t4.json").read_text())["schema_version"] == "1.0.0"
    assert "openmp" in (out / "winners.json").read_text()
    subprocess.run(["gcc", f"-I{out}", swept.folder / "lookup.c", "-o", out / "lookup"], check=True)
    assert subprocess.run([out / "lookup"]).returncode == json.loads(row["config"])["WIDTH"]


def test_compare_passes_a_table_against_itself(swept):
    shutil.copy(swept.folder / "results/summary.parquet", swept.folder / "before.parquet")
    swept.command("compare", "before.parquet", "results", "--threshold", 5, "--markdown", "new.md")
    assert "same" in (swept.folder / "new.md").read_text()


def test_the_edit_loop(project):
    project.command("init")
    project.command("new", "scale")
    assert "openmp" in project.command("list", "scale", "--suite", "smoke")
    options = "--size", "16M", "--edges", "--device", "cpu"
    assert "WIDTH=2" in project.command("try", "scale", "openmp", "WIDTH=2", "n=1e3", *options)


def test_the_workflow_is_a_module_of_another(project):
    shutil.copytree(HERE / "documented", project.folder, dirs_exist_ok=True)
    jobs = python(project, "-m", "snakemake", "--snakefile", "paper.smk", "--dry-run")
    assert "sweep_tune" in jobs
    assert "paper" in jobs


def test_a_script_runs_outside_the_workflow(swept):
    threads, doubled = python(swept, "outside.py").splitlines()[-2:]
    assert threads in {"1", "2"}
    assert doubled == "True"


@pytest.mark.parametrize("name", ["L1Loss", "KLDivLoss", "CosineEmbeddingLoss"])
def test_the_losses_stand_in_for_pytorchs(name, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    import kernelsweep.torch as ks

    monkeypatch.chdir(tmp_path)
    a, b = torch.rand(2, 3, 5, generator=torch.Generator().manual_seed(0))
    labels = [torch.tensor([1, -1, 1])] if name == "CosineEmbeddingLoss" else []
    results = []
    for module in (ks, torch.nn):
        loss = getattr(module, name)(reduction="sum")(a.requires_grad_(), b, *labels)
        results.append([loss, *torch.autograd.grad(loss, a)])
    torch.testing.assert_close(*results)


def test_the_layers_take_pytorchs_state():
    """They run only on a GPU."""
    nn = pytest.importorskip("torch").nn
    from kernelsweep.torch import Conv2d, Linear

    ours = nn.Sequential(Conv2d(3, 16, 3, relu=True), Linear(8, 10, dynamic_scaling=False))
    theirs = nn.Sequential(nn.Conv2d(3, 16, 3), nn.Linear(8, 10))
    ours.load_state_dict(theirs.state_dict())
    assert [isinstance(a, type(b)) for a, b in zip(ours, theirs, strict=True)] == [True, True]
    assert ours[1].weight.equal(theirs[1].weight)
