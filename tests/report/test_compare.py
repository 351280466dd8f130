"""The regression gate."""

import json

import numpy as np
import pandas as pd
import pytest
from report import synthetic
from report.synthetic import MARKUP, result
from typer.testing import CliRunner

from kernelsweep.cli import app
from kernelsweep.core.errors import InputError
from kernelsweep.report.build import build_report
from kernelsweep.results.analysis.comparison import compare
from kernelsweep.results.analysis.intervals import ratio_of_best
from kernelsweep.results.analysis.results import measure_again
from kernelsweep.results.analysis.sides import Side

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


def side(*rows):
    return Side.of({"summary": pd.DataFrame(rows)})


def invoke(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("old", "new", "verdict", "fails"),
    [
        ({}, dict(time_us=102.9), "same", False),
        ({}, dict(time_us=105), "slower", True),
        ({}, dict(time_us=95), "faster", False),
        (dict(spread=0.08), dict(time_us=105, spread=0.08), "undecided", False),
        (dict(spread=None), dict(time_us=105, spread=None), "slower", True),
        ({}, WRONG, "broken", True),
        ({}, SKIPPED, "broken", True),
        ({}, dict(error=None), "broken", True),
        (WRONG, {}, "fixed", False),
        (WRONG, WRONG, "broken", True),
        (BASELINE, BASELINE | dict(time_us=200), "slower", False),
        (BASELINE, BASELINE | SKIPPED, "not run", False),
        (BASELINE, BASELINE | WRONG, "broken", True),
        (dict(dimensions='{"n": 1}'), dict(dimensions='{"n": 2}'), "other problem", False),
        (dict(dimensions='{"n": 1}'), dict(dimensions='{"n": 1, "k": 2}'), "other problem", False),
        ({}, OUTDATED | dict(time_us=50), "outdated", False),
        (OUTDATED, dict(time_us=105), "slower", True),
    ],
)
def test_verdicts(old, new, verdict, fails):
    (change,) = compare(side(result(**old)), side(result(**new))).changes
    assert (change.verdict, change.fails) == (verdict, fails)


def test_a_regression_exits_1_unless_the_threshold_allows_it(gate):
    old, new = [result(config='{"BLOCK": 64}')], [result(time_us=105, config='{"BLOCK": 32}')]
    done = gate(old, new)
    assert done.exit_code == 1
    assert "+5.0%" in done.output and "BLOCK 64 → 32" in done.output
    assert done.output.endswith("1 regression. 1 slower.\n")
    assert [gate(old, new, "--threshold", each).exit_code for each in ("6", "6%", "4")] == [0, 0, 1]


@pytest.mark.parametrize(
    ("added", "verdict", "status"), [({}, "only new", 0), (WRONG, "broken", 1)]
)
def test_a_row_without_a_partner_fails_only_if_it_is_a_new_fault(gate, added, verdict, status):
    done = gate([result(), result(size="gone", **WRONG)], [result(), result(size="added", **added)])
    lines = {line.split("scale")[0].strip(): line for line in done.output.splitlines()}
    assert done.exit_code == status
    assert "gone" in lines["only old"] and "added" in lines[verdict]


def test_a_fault_that_did_not_reach_the_summary_fails(tmp_path):
    crash = result(operation="tune.py", implementation="script", status="crashed", message="boom")
    old = synthetic.write(tmp_path / "old", {"summary": [result()]})
    done = invoke(old, synthetic.write(tmp_path / "new", dict(summary=[result()], trials=[crash])))
    assert done.exit_code == 1 and "boom" in done.output


@pytest.mark.parametrize(
    ("library", "kernel", "status", "said"),
    [
        (174, 178, 0, "drifted by +74.0%"),
        (174, 250, 1, "+43.7%"),
        (100, 178, 1, "+78.0%"),
        (50, 100.5, 2, "drift could hide a change"),
    ],
)
def test_drift_that_the_baseline_shares_is_no_regression(gate, library, kernel, status, said):
    def rows(library, kernel):
        return [result(**BASELINE, implementation="numpy", time_us=library), result(time_us=kernel)]

    done = gate(rows(100, 100), rows(library, kernel))
    assert done.exit_code == status and said in done.output


def test_calls_of_a_script_are_paired_by_content(gate):
    def call(name, dtype, time):
        content = dict(arguments=dtype, source=dtype, options="", numbers="", space="")
        return result(implementation=name, time_us=time, fingerprint=json.dumps({"call": content}))

    done = gate(
        [call("k", "f4", 1), call("k (2)", "f8", 2)], [call("k", "f8", 2), call("k (2)", "f4", 1)]
    )
    assert done.exit_code == 0 and done.output.endswith("2 same.\n")


def test_conditions_that_differ_are_named(gate):
    old, new = (json.dumps(dict(cores=n, compiler="gcc 12", flags=f"-O{n}")) for n in (2, 1))
    done = gate([result(conditions=old)], [result(conditions=new, time_us=101)])
    assert done.output.endswith("The conditions differ: cores 2 → 1; flags -O2 → -O1.\n")


def test_tags_of_one_table_can_be_compared(tmp_path):
    rows = [result(device="gpu-a@gcc"), result(device="gpu-a@clang", time_us=120)]
    folder = synthetic.write(tmp_path, {"summary": rows})
    done = invoke(f"{folder}@gcc", f"{folder}@clang")
    assert done.exit_code == 1 and "gpu-a@gcc → gpu-a@clang" in done.output
    with pytest.raises(InputError, match="did you mean 'clang'"):
        invoke(f"{folder}@gcc", f"{folder}@clnag")
    with pytest.raises(InputError, match="every row of these tables has a tag"):
        invoke(folder, f"{folder}@clang")


def test_a_tag_is_set_against_the_untagged_rows_and_not_itself(tmp_path):
    rows = [result(device="gpu-a"), result(device="gpu-a@clang", time_us=120)]
    folder = synthetic.write(tmp_path, {"summary": rows})
    done = invoke(folder, f"{folder}@clang")
    assert done.exit_code == 1 and "gpu-a → gpu-a@clang" in done.output


def test_the_command_that_measures_again_names_no_kernel_of_a_script():
    rows = [result(operation="a"), result(operation="b", fingerprint='{"call": {}}')]
    assert "'operations=[a]'" in measure_again(rows)


def test_shortened_labels_keep_what_differs(gate):
    rows = [result(size=f"{'a' * 80}{middle}{'z' * 80}") for middle in ("LEFT", "RIGHT")]
    lines = gate(rows, rows).output.splitlines()
    assert "LEFT" in lines[1] and "RIGHT" in lines[2] and len(lines[1]) < 160


@pytest.mark.parametrize(("time", "status"), [(103.04, 0), (103.06, 1)])
def test_a_verdict_follows_the_printed_figures(gate, time, status):
    done = gate([result()], [result(time_us=time)])
    assert done.exit_code == status and f"+3.{status}%" in done.output


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (1.15, "slower"), (0.85, "faster")])
def test_rounds_decide_through_drift_and_interruptions(factor, verdict):
    rng = np.random.default_rng(0)
    drift = np.repeat(rng.uniform(1, 2, 50), 8)
    for _ in range(20):
        noise = rng.lognormal(0, 0.02, (2, 400)) * rng.choice([1, 1, 1, 5], (2, 400))
        ratio = ratio_of_best([drift * noise[0]], [factor * drift * noise[1]])
        assert ratio.verdict(0.03) == verdict and ratio.middle == pytest.approx(factor, rel=0.01)


def test_rounds_that_are_noisy_or_swamped_decide_nothing():
    noisy = np.random.default_rng(0).lognormal(0, 0.2, (2, 1, 32))
    swamped = [[1.0] + [75.0] * 63], [[2.0] + [75.0] * 63]
    assert {ratio_of_best(*each).verdict(0.03) for each in (noisy, swamped)} == {"undecided"}


def test_runs_with_nothing_in_common_do_not_pass(gate):
    done = gate([result()], [result(device="gpu-b")])
    assert done.exit_code == 2
    assert "Old devices: gpu-a. New devices: gpu-b." in done.output


@pytest.mark.parametrize("time", [100.5, 120])
def test_noise_that_could_hide_a_change_does_not_pass(gate, time):
    done = gate([result(spread=0.3, samples=9)], [result(spread=0.3, samples=9, time_us=time)])
    assert done.exit_code == 2 and "noise could hide a change" in done.output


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
    old, new = (side(result(operation="edited"), result(time_us=t)) for t in (100, 101))
    comparison = compare(old, new, flag_edits=lambda rows: rows[0].update(OUTDATED))
    assert (comparison.exit_status, comparison.counts) == (2, {"outdated": 1, "same": 1})


def test_a_published_summary_alone_can_be_compared_with(tmp_path):
    results = synthetic.write(tmp_path / "new", {"summary": [result()]})
    (folder := tmp_path / "published/gpu-a").mkdir(parents=True)
    (folder / "summary.parquet").write_bytes((results / "summary.parquet").read_bytes())
    assert invoke(folder.parent, results).exit_code == invoke(results, folder).exit_code == 0
    build_report(results, tmp_path / "reports", compare_to=folder.parent)
    assert "No regression" in (tmp_path / "reports/comparison.html").read_text()
