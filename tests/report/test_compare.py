"""The regression gate."""

import pandas as pd
import pytest
from report import synthetic
from report.synthetic import MARKUP, result
from typer.testing import CliRunner

from kernelsweep.cli import app
from kernelsweep.core.errors import InputError
from kernelsweep.report.build import build_report
from kernelsweep.results.analysis.comparison import compare

WRONG = dict(status="wrong", time_us=None, message="y[3] is off")
SKIPPED = dict(status="skipped", time_us=None)
BASELINE = dict(kind="baseline")
OUTDATED = dict(flags="warm,outdated")


@pytest.fixture
def gate(tmp_path):
    """Runs the command on two lists of summary rows: a folder and a file."""

    def run(old, new, *options):
        for name, rows in dict(old=old, new=new).items():
            synthetic.write(tmp_path / name, {"summary": rows})
        return invoke(tmp_path / "old", tmp_path / "new/summary.parquet", *options)

    return run


def invoke(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("old", "new", "verdict", "fails"),
    [
        ({}, dict(time_us=102.9), "same", False),
        ({}, dict(time_us=105), "slower", True),
        ({}, dict(time_us=95), "faster", False),
        (dict(spread=0.08), dict(time_us=105, spread=0.08), "same", False),
        (dict(spread=None), dict(time_us=105, spread=None), "slower", True),
        ({}, WRONG, "broken", True),
        ({}, SKIPPED, "broken", True),
        ({}, dict(error=None), "broken", True),
        (WRONG, {}, "fixed", False),
        (WRONG, WRONG, "no time", False),
        (BASELINE, BASELINE | dict(time_us=200), "slower", False),
        (BASELINE, BASELINE | SKIPPED, "not run", False),
        (BASELINE, BASELINE | WRONG, "broken", True),
        (dict(dimensions='{"n": 1}'), dict(dimensions='{"n": 2}'), "other problem", False),
        ({}, OUTDATED | dict(time_us=50), "outdated", False),
        (OUTDATED, dict(time_us=105), "slower", True),
    ],
)
def test_verdicts(old, new, verdict, fails):
    (change,) = compare(pd.DataFrame([result(**old)]), pd.DataFrame([result(**new)])).changes
    assert (change.verdict, change.fails) == (verdict, fails)


def test_a_regression_exits_1_unless_the_threshold_allows_it(gate):
    old, new = [result(config='{"BLOCK": 64}')], [result(time_us=105, config='{"BLOCK": 32}')]
    done = gate(old, new)
    assert done.exit_code == 1
    assert "+5.0%" in done.output and "BLOCK 64 → 32" in done.output
    assert done.output.endswith("1 regression. 1 slower.\n")
    assert [gate(old, new, "--threshold", each).exit_code for each in ("6", "6%", "4")] == [0, 0, 1]


def test_one_sided_rows_are_listed_and_do_not_fail(gate):
    done = gate([result(), result(size="gone")], [result(), result(size="added", **WRONG)])
    lines = {line.split("scale")[0].strip(): line for line in done.output.splitlines()}
    assert done.exit_code == 0
    assert "gone" in lines["only old"] and "y[3] is off" in lines["only new"]


def test_runs_with_nothing_in_common_do_not_pass(gate):
    done = gate([result()], [result(device="gpu-b")])
    assert done.exit_code == 2
    assert "Old devices: gpu-a. New devices: gpu-b." in done.output


def test_a_pass_that_rests_on_noisy_rows_says_so(gate):
    done = gate([result(spread=0.3)], [result(spread=0.3, time_us=120)])
    assert "Noise of up to 30% could hide a change in 1 row" in done.output


def test_markdown_keeps_names_as_text(gate, tmp_path):
    named = dict(implementation="a|b\n*c*", operation=MARKUP[:30])
    gate([result(**named)], [result(**named, **WRONG)], "--markdown", tmp_path / "pr.md")
    heading, *_, row = (tmp_path / "pr.md").read_text().split("\n\nA change")[0].splitlines()
    assert heading == "## Kernel benchmarks: 1 regression"
    assert row.startswith("| **broken** | \\<img") and "| a\\|b \\*c\\* |" in row


@pytest.mark.parametrize("folder", ["published", "published/gpu-a"])
def test_published_results_can_be_the_old_side(tmp_path, folder):
    synthetic.write(tmp_path / "published/gpu-a", {"summary": [result()]})
    done = invoke(tmp_path / folder, synthetic.write(tmp_path / "new", {"summary": [result()]}))
    assert done.exit_code == 0 and "old published" in done.output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent", "run"], "absent does not exist"),
        (["run", "empty"], "empty holds no summary.parquet"),
        (["run", "notes.txt"], "notes.txt is not a parquet table"),
        (["run", "run/trials.parquet"], "is not a summary table"),
        (["run", "run", "--threshold", "nan"], "not a percentage"),
        (["run", "run", "--threshold", "0.05"], "write 0.05% or 5.0%"),
        (["run", "run", "--markdown", "run/summary.parquet"], "name a .md file"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    synthetic.write(tmp_path / "run", {"summary": [result()]})
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("not a table")
    with pytest.raises(InputError, match=cause):
        invoke(*arguments)


@pytest.mark.parametrize(
    ("old", "new", "measured", "status"),
    [
        ({}, {}, 100, 2),  # nothing was measured after the edit
        ({}, {}, 101, 0),  # carried along beside what was measured
        (OUTDATED, {}, 100, 0),  # carried along on both sides
        ({}, dict(time_us=90), 101, 2),
        (dict(size="other"), {}, 101, 2),
        ({}, dict(time_us=90), 200, 1),
    ],
)
@pytest.mark.parametrize("elsewhere", [dict(device="gpu-b"), dict(operation="other")])
def test_outdated_rows_fail_unless_only_carried_along(gate, elsewhere, old, new, measured, status):
    stale = result(**elsewhere, **OUTDATED, **new)
    done = gate([result(), result(**elsewhere, **old)], [result(time_us=measured), stale])
    verdict = done.output.splitlines()[-1]
    assert done.exit_code == status
    assert ("No regression" in verdict, "kernelsweep run" in verdict) == (not status, bool(status))
    assert f"{stale['operation']} on {stale['device']}" in verdict


def test_an_edit_since_the_last_run_is_never_excused():
    old, new = (pd.DataFrame([result(operation="edited"), result(time_us=t)]) for t in (100, 101))
    comparison = compare(old, new, flag_edits=lambda rows: rows[0].update(OUTDATED))
    assert (comparison.exit_status, comparison.counts) == (2, {"outdated": 1, "same": 1})


def test_a_published_summary_alone_can_be_compared_with(tmp_path):
    results = synthetic.write(tmp_path / "new", {"summary": [result()]})
    (folder := tmp_path / "published/gpu-a").mkdir(parents=True)
    (folder / "summary.parquet").write_bytes((results / "summary.parquet").read_bytes())
    assert invoke(folder.parent, results).exit_code == invoke(results, folder).exit_code == 0
    build_report(results, tmp_path / "reports", compare_to=folder.parent)
    assert "No regression" in (tmp_path / "reports/comparison.html").read_text()
