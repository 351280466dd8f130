"""The main job on shipped operations, and the contract of its tables."""

import json
import re

import pytest
from projects import ROOT, Project

LOSSES = ["l1_loss", "kl_div_loss", "cosine_embedding_loss"]
TRIAL_COLUMNS = {"device", "operation", "size", "implementation", "config", "status", "time_us"}
SUMMARY_COLUMNS = {"kind", "spread", "error", "flops", "bytes", "speedup", "limit_fraction"}
SETTINGS = dict(suite="smoke", operations=",".join(LOSSES))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("workflow"))
    return project, project.run(devices="auto", env={"CUDA_VISIBLE_DEVICES": ""}, **SETTINGS)


def test_without_a_gpu_it_says_so_and_makes_up_no_time(run):
    project, said = run
    assert "No GPU ran" in said
    assert "No GPU ran" in (project.folder / "reports/index.html").read_text()
    cuda = project.table("summary").query("language == 'cuda'")
    assert len(cuda) == 2 * len(LOSSES)
    assert set(cuda.message) == {"no GPU: compiled for sm_90a, but not run"}
    assert cuda.time_us.isna().all()


def test_the_tables_keep_the_contract(run):
    trials, summary = map(run[0].table, ["trials", "summary"])
    assert {*TRIAL_COLUMNS, "message", "format_version"} <= set(trials) & set(summary)
    assert {*SUMMARY_COLUMNS, "energy_mj"} <= set(summary)
    assert all(isinstance(json.loads(config), dict) for config in trials.config)
    swept = trials.query("implementation == 'openmp'")
    assert swept.groupby("operation").config.nunique().to_dict() == dict.fromkeys(LOSSES, 4)


def test_ratios_follow_from_the_times(run):
    rows = run[0].table("summary").query("operation == 'l1_loss'").set_index("implementation")
    (ceilings,) = run[0].table("environment").itertuples()
    ours = rows.loc["openmp"]
    assert ours.bytes == 8 * 2**20 + 4
    assert ours.speedup == pytest.approx(rows.time_us["numpy"] / ours.time_us)
    assert ours.limit_fraction == pytest.approx(
        ours.bytes / ceilings.bandwidth * 1e6 / ours.time_us
    )


def test_a_rerun_changes_nothing(run):
    table = run[0].folder / "results/summary.parquet"
    written = table.stat().st_mtime_ns
    assert "Report: " in run[0].run(**SETTINGS)
    assert table.stat().st_mtime_ns == written


def test_snakemake_advises_nothing_but_conda(project):
    advice = re.findall(r"^ +\* (.*):$", project.run("--lint", status=None), re.MULTILINE)
    assert set(advice) == {"Specify a conda environment or container for each rule."}


def test_declarations_import_only_public_names():
    declarations = (ROOT / "kernels").rglob("*.py")
    private = re.compile(r"^\s*(from|import) kernelsweep\.", re.MULTILINE)
    assert [path for path in declarations if private.search(path.read_text())] == []
