"""No run deletes a measurement, or a file that is not kernelsweep's."""

import json
import os
import shutil
import stat
import subprocess
import time

import pandas as pd
import pytest
from projects import ROOT, Project
from stored import DECLARATION, OPERATION

from kernelsweep.pipeline.stages.inputs import discard_large_arrays
from kernelsweep.results.winners import summary_rows, winners_in

RELEASE = ROOT / "tests/release"
SOURCE = "kernels/scale/first.c"


def add_second_operation(project):
    shutil.copytree(project.folder / "kernels/scale", project.folder / "kernels/other")
    project.write("kernels/other/operation.py", DECLARATION)


@pytest.mark.parametrize("other", [dict(suite="smoke"), dict(seed=1), dict(budget=1)], ids=str)
def test_going_back_to_earlier_settings_measures_nothing(measured_copy, other):
    project = measured_copy
    summary, stored = project.table("summary"), project.measurements()
    project.run("tables", **other)
    assert stored.items() < project.measurements().items()
    assert not project.table("summary").equals(summary)
    calls = project.calls()
    project.run("tables")
    assert project.table("summary").equals(summary) and project.calls() == calls
    assert project.table("history").groupby("state").current.all().sum() == 1


def test_an_operation_that_is_left_out_stays_in_the_tables_until_it_is_deleted(measured_copy):
    project, times = measured_copy, list(measured_copy.table("summary").time_us)
    add_second_operation(project)
    project.edit(SOURCE, "2 * x[i]", "x[i] * 2")
    project.run("tables", operations="other")
    kept = project.table("summary").query("operation == 'scale'")
    assert list(kept.time_us) == times
    assert list(kept["flags"].str.contains("outdated")) == [True, False, False]
    assert not project.table("catalogue").query("operation == 'scale'").selected.any()
    shutil.rmtree(project.folder / "kernels/scale")
    project.run("tables")
    assert set(project.table("summary").operation) == {"other"}
    assert f"{min(times[:2]):,.2f} us" in project.command("history", "scale")


def test_the_history_names_revisions_and_prune_deletes_only_old_states(measured_copy):
    project = measured_copy

    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.check_output(command, cwd=project.folder, text=True).strip()

    git("init", "-q")
    for edit, commits in (("x[i] * 2", True), ("x[i] + x[i]", False)):
        project.write(SOURCE, (project.folder / SOURCE).read_text() + f"// {edit}\n")
        if commits:
            git("add", "kernels")
            git("commit", "-qm", "edit")
        project.run("tables")
    project.run("tables", suite="smoke")
    project.run("tune", seed=5)  # not yet in any tables
    headings = [line for line in project.command("history", "scale").splitlines() if " on " in line]
    commit = git("rev-parse", "--short=12", "HEAD")
    wanted = ["no git commit", f"{commit} (clean)", f"{commit} (dirty)", "(in the tables)"]
    assert all(words in line for words, line in zip(wanted, headings, strict=True))
    winner = project.table("summary").query("kind == 'kernel'").time_us.min()
    assert f"{winner:,.2f} us" in project.command("history", "scale")
    assert "did you mean 'scale'" in project.command("history", "scael", status=2)

    stored, mine = project.measurements(), project.write("results/history/notes.txt", "mine")
    announced = project.command("prune", "--dry-run")
    assert project.measurements() == stored
    assert "To delete: 2 of 4 states" in project.command("prune")
    gone = set(stored) - set(project.measurements())
    assert f"Would delete: 2 of 4 states and {len(gone)} measurements" in announced
    # The project may have been given the ceilings of other tests' settings, which go too.
    assert sum("environment-" not in str(each) for each in gone) == 6 and mine.exists()
    assert project.command("history", "scale").count("tables: ") == 2
    assert project.planned() == {"tables"} and project.planned("tune", seed=5) == set()
    assert "Nothing to delete" in project.command("prune")


@pytest.fixture
def upgraded(tmp_path):
    shutil.copytree(RELEASE / "project", tmp_path, dirs_exist_ok=True)
    shutil.copytree(RELEASE / "results", tmp_path / "results")
    return Project(tmp_path)


def test_the_first_releases_tables_enter_the_history_whole(upgraded):
    project, old = upgraded, pd.read_parquet(RELEASE / "results/summary.parquet")
    assert "chunked CHUNK=" in project.command("history", "shift")
    project.run("tables", operations="scale")
    kept = sorted((project.folder / "results/history").glob("0*"))[0]
    for table in (RELEASE / "results").glob("*.parquet"):
        assert (kept / table.name).read_bytes() == table.read_bytes()
    assert project.command("history", "scale").count("tables: ") == 2
    assert all(
        (project.folder / f.relative_to(RELEASE)).exists() for f in RELEASE.glob("results/*/*/*")
    )

    columns = [name for name in old if name in ("size", "config", "status", "time_us", "flags")]
    before, now = (
        t.query("operation == 'shift'")[columns] for t in (old, project.table("summary"))
    )
    assert now.to_dict("list") == before.to_dict("list")
    winners = winners_in(summary_rows(project.folder / "results/summary.parquet", "shift"))
    assert {each.time_us for each in winners} <= set(before.time_us) and winners  # for `load`
    assert "same" in project.command("compare", kept, "results", status=None)
    project.command("export", "shift", "--format", "json")
    winners = json.loads((project.folder / "exports/winners.json").read_text())["winners"]
    right = old.query("operation == 'shift' and kind == 'kernel'")
    assert {winner["time_us"] for winner in winners} == set(right.time_us)

    # Pruning takes the measured-again operation out of the old tables, and leaves the rest.
    project.command("prune")
    project.edit("kernels/shift/shift.c", "void", "// edited\nvoid")
    project.run("tables", operations="scale")
    kernels = project.table("summary").query("operation == 'shift' and kind == 'kernel'")
    assert list(kernels.time_us) == list(right.time_us)
    assert kernels["flags"].str.contains("outdated").all()


def test_a_report_of_copied_tables_measures_nothing(upgraded):
    upgraded.run("report")
    assert "chunked" in (upgraded.folder / "reports/operations/shift.html").read_text()
    assert not list(upgraded.folder.glob("results/*/environment-*"))


def test_another_machines_tables_stay_beside_our_own(measured_copy):
    project, times = measured_copy, list(measured_copy.table("summary").time_us)
    published = RELEASE / "h100-80gb-hbm3"
    for table in published.iterdir():
        shutil.copy(table, project.folder / "results")
    calls = project.calls()
    for _ in range(2):
        project.run("tables", "--force")
        for name in ("summary", "trials", "checks", "profiles", "environment"):
            theirs = project.table(name).query("device == @published.name")
            assert len(theirs) == len(pd.read_parquet(published / f"{name}.parquet"))
    assert list(project.table("summary").query("operation == 'scale'").time_us) == times
    assert project.calls() == calls


@pytest.mark.parametrize(
    "name", ["results/summary.parquet", "results/strategies.parquet", "reports/index.html"]
)
def test_somebody_elses_file_is_refused_by_name(measured_copy, name):
    mine = measured_copy.write(name, "mine")
    assert f"refusing to overwrite or delete {name}" in measured_copy.run(status=2)
    assert mine.read_text() == "mine"


def test_a_table_that_the_user_rewrote_is_theirs(measured_copy):
    table = measured_copy.folder / "results/trials.parquet"
    pd.read_parquet(table).assign(remark="mine").to_parquet(table)
    assert "results/trials.parquet" in measured_copy.run("tables", status=2)
    assert "remark" in pd.read_parquet(table)


@pytest.mark.parametrize("when", [0, time.time() + 10**6], ids=["long ago", "ahead"])
def test_file_times_do_not_matter(measured_copy, when):
    project, stored = measured_copy, measured_copy.measurements()
    for path in (project.folder / "results").rglob("*"):
        os.utime(path, (when, when))
    assert project.planned() <= {"tables"}
    project.edit(SOURCE, "2 * x[i]", "x[i] * 2")
    project.run("tables")
    assert project.kinds_since(stored) == {"check": 1, "tune-first": 1, "measure": 1}


@pytest.mark.parametrize("key", ["c_compiler", "fortran_compiler"])
def test_a_compiler_that_does_not_exist_is_refused(measured_copy, key):
    said = measured_copy.run(status=2, **{key: "gccc -O2"})
    assert f"{key}: there is no compiler named gccc" in said and "Building DAG" not in said


def cut_off(path):
    os.truncate(path, path.stat().st_size // 2)


def zero_a_block(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(32))


@pytest.mark.parametrize("damage", [cut_off, zero_a_block])
def test_damaged_inputs_and_measurements_are_made_anew(measured_copy, damage):
    project = measured_copy
    for pattern in ("inputs-*/*.npy", "tune-first-*/*.json"):
        for path in project.folder.glob(f"results/*/scale/{pattern}"):
            damage(path)
    assert "is damaged" in project.run("tables")
    assert set(project.table("trials").status) == {"ok"}


@pytest.mark.parametrize("damage", [cut_off, zero_a_block])
@pytest.mark.parametrize(
    "name", ["summary.parquet", "history/0*/summary.parquet", "*/0*/states.json"]
)
def test_a_damaged_table_is_named_with_the_remedy(measured_copy, damage, name):
    (path,) = measured_copy.folder.glob(f"results/{name}")
    damage(path)
    said = measured_copy.run("tables", operations="[]", status=None)
    assert str(path.relative_to(measured_copy.folder)) in said and "away" in said
    assert "Traceback" not in said


def test_two_projects_share_one_results_folder(measured_copy, tmp_path):
    ours, theirs = measured_copy, measured_copy.copy_to(tmp_path / "theirs")
    shutil.rmtree(theirs.folder / "results")
    (theirs.folder / "results").symlink_to(ours.folder / "results")
    for folder in (ours.folder / "results").glob("**"):
        folder.chmod(0o775)
    theirs.edit(OPERATION, "[1, 2]", "[1, 2, 3]")
    summary, before = ours.table("summary"), set((ours.folder / "results").rglob("*"))
    umask = os.umask(0o077)
    try:
        theirs.run("tables")
    finally:
        os.umask(umask)
    made = set((ours.folder / "results").rglob("*")) - before
    assert made and all(path.stat().st_mode & stat.S_IWGRP for path in made)
    calls = ours.calls()
    ours.run("tables")
    assert ours.table("summary").equals(summary) and ours.calls() == calls
    assert theirs.planned() == {"tables"}


def test_only_the_smallest_arrays_stay_and_the_others_are_made_again(measured_copy):
    def stored():
        return sorted(path.stat().st_size for path in results.glob("*/*/inputs-*/**/*.npy"))

    results = measured_copy.folder / "results"
    before, winners = stored(), len(measured_copy.table("summary"))
    own = next(results.glob("*/*/inputs-*/")) / "mine.npy"
    own.write_bytes(bytes(10**6))
    discard_large_arrays(results, kept_bytes=before[0])
    assert len(before) > 1 and stored() == [before[0], 10**6]
    measured_copy.run("tables", "--forcerun", "measure")
    assert list(measured_copy.table("summary").status) == ["ok"] * winners
