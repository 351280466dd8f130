"""The report's targets, through Snakemake."""

import shutil
from zipfile import ZipFile

import pytest
from projects import Project
from report import synthetic

from kernelsweep.core.errors import InputError
from kernelsweep.results.locations import earlier_run_digests

OPERATION = '''
    """Doubles a vector."""
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"small": dict(n=2**16)})
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=2 * x))

    @op.c("twice.c", tune=dict(UNUSED=[1, 2]))
    def loop(plan, x, y, n):
        plan.launch("twice", y, x, n)
'''
SOURCE = "void twice(float* y, float* x, int n) { while (n--) y[n] = 2 * x[n]; }  // UNUSED"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("measured"))
    project.write("kernels/double/operation.py", OPERATION)
    project.write("kernels/double/twice.c", SOURCE)
    assert "reports/site.zip" in project.run("publish")
    return project


def test_the_archive_is_the_report_without_the_projects_path(measured):
    with ZipFile(measured.folder / "reports/site.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert b"Doubles a vector." in files["operations/double.html"]
    assert not [name for name in files if bytes(measured.folder) in files[name]]


def test_snakemakes_own_report_holds_the_plots_and_tables(measured):
    measured.run("--report", "provenance.zip")
    with ZipFile(measured.folder / "provenance.zip") as archive:
        names = " ".join(archive.namelist())
    assert "-spread.svg" in names and "summary.csv" in names


def test_the_report_follows_the_run_it_is_compared_to(measured):
    def compare_to_a_run_that_took(factor):
        table = measured.table("summary")
        times = table.time_us.where(table.kind == "baseline", table.time_us * factor)
        table.assign(time_us=times).to_parquet(measured.folder / "old.parquet")
        stored = sorted((measured.folder / "results").rglob("*.json"))
        measured.run("report", compare_to="old.parquet")
        assert sorted((measured.folder / "results").rglob("*.json")) == stored
        return (measured.folder / "reports/comparison.html").read_text()

    assert "No regression" in compare_to_a_run_that_took(1)
    assert "1 regression" in compare_to_a_run_that_took(1e-6)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("results", "this run overwrites"), ("old", "does not exist"), ("a.csv", "not a parquet")],
)
def test_a_bad_compare_to_is_refused(project, monkeypatch, typed, cause):
    monkeypatch.chdir(synthetic.write(project.folder / "results", {}).parent)
    project.write("a.csv", "device,time_us")
    with pytest.raises(InputError, match=f"compare_to: .*{cause}"):
        earlier_run_digests(typed)


@pytest.mark.parametrize("names", [["summary", "trials"], ["summary"]])
def test_published_results_are_rendered_from_few_tables_and_labelled(project, names):
    (project.folder / "kernels").mkdir()
    for device in ("gpu-a", "gpu-b"):
        folder = project.folder / "results/published" / device
        tables = synthetic.run(["scale"], sizes=["1M"], kernels=["fast"], label=device)
        synthetic.write(project.folder / "whole", tables)
        folder.mkdir(parents=True)
        for name in names:
            shutil.copy(project.folder / "whole" / f"{name}.parquet", folder)

    assert "reports/published/index.html" in project.run("published")
    assert {path.stem for path in (project.folder / "results").iterdir()} == {"published"}
    site = project.folder / "reports/published"
    assert all("Published results." in page.read_text() for page in site.rglob("*.html"))
    assert "gpu-b (published)" in (site / "devices.html").read_text()
    assert ",measured," not in (site / f"data/{names[-1]}.csv").read_text()
