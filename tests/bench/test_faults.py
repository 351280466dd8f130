"""One run over kernels with every fault, in C and in CUDA."""

import json
import re
from types import SimpleNamespace

import pytest
from projects import ROOT, Project

CAUGHT = {
    "writes_nothing": ("wrong", r"y\[0\] is nan, expected \d.*e-20"),
    "writes_zeros": ("wrong", r"y\[\d+\] is 0.0, expected \d.*e-20"),
    "lower_half": ("wrong", r"y\[32768\] is nan"),
    "upper_half": ("wrong", r"y\[0\] is nan"),
    "not_a_number": ("wrong", r"y\[77\] is nan"),
    "drops_tail": ("wrong", r"y\[65535\] is nan"),
    "first_call_only": ("wrong", r"on repeated calls: y\[\d+\] is"),
    "trusts_scratch": ("wrong", r"y\[0\] is nan"),
    "changes_input": ("wrong", r"changes its input x: x\[5\] is 0.0, expected"),
    "before_start": ("wrong", "writes before the start of y: element -1"),
    "past_end": ("wrong", "writes past the end of y: element 65536 of 65536"),
    "illegal_access": ("crashed", "Segmentation fault|illegal memory access"),
    "hangs": ("timeout", "no result after 4 s"),
    "syntax/error)": ("compile_error", r"faults\.c.*error"),
}
CAUGHT_IN_CUDA = {
    "refused_launch": ("launch_error", r"block \(2048, 1, 1\)"),
    "much_shared": ("skipped", "1,048,576 bytes of shared memory"),
    "many_registers": ("skipped", r"\d+ registers for each of 1024 threads"),
}


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faults"))
    kernels = ROOT / "tests/bench/faulty_kernels"
    said = project.run(status=1, devices=request.param, kernels=kernels, timeout=4)
    suffix = "_c" if request.param == "cpu" else ""

    def rows(table, operation, name, size="small"):
        frame = project.table(table)
        chosen = frame.implementation == name + suffix
        return frame[chosen & (frame.operation == operation) & (frame["size"] == size)]

    return SimpleNamespace(project=project, said=said, rows=rows)


def trial_with(run, fault):
    trials = run.rows("trials", "doubling", "faults")
    (trial,) = trials[trials.config == json.dumps({"FAULT": fault})].itertuples()
    return trial


def assert_caught(trial, fault, status, words):
    assert trial.status == status, trial.message
    assert re.search(words, trial.message, re.DOTALL), trial.message
    assert status == "skipped" or trial.message.startswith(f"FAULT={fault}: ")


@pytest.mark.parametrize("fault", CAUGHT)
def test_fault_is_caught(run, fault):
    assert_caught(trial_with(run, fault), fault, *CAUGHT[fault])


@pytest.mark.parametrize("run", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("fault", CAUGHT_IN_CUDA)
def test_launch_that_does_not_fit(run, fault):
    assert_caught(trial_with(run, fault), fault, *CAUGHT_IN_CUDA[fault])


def test_the_sweep_goes_on_and_only_right_trials_have_a_time(run):
    assert {trial_with(run, f).status for f in ("none", "fills_scratch", "none_again")} == {"ok"}
    for table in ("trials", "summary"):
        rows = run.project.table(table)
        assert (rows.time_us.notna() == (rows.status == "ok")).all()


def test_the_closing_lines_name_the_faults_and_the_report(run):
    assert re.search(r"FAILED doubling faults\w*: timeout", run.said)
    assert run.said.rstrip().endswith("reports/index.html")
    assert "the library gave up" in (run.project.folder / "reports/correctness.html").read_text()


def test_every_configuration_failing(run):
    assert list(run.rows("summary", "doubling", "hopeless").status) == ["wrong"]


def test_an_empty_space(run):
    (row,) = run.rows("summary", "doubling", "empty").itertuples()
    assert row.status == "skipped"
    assert "the space is empty" in row.message


def test_a_size_that_cannot_fit(run):
    (row,) = run.rows("summary", "doubling", "faults", "vast").itertuples()
    assert row.status == "skipped"
    assert re.search(r"[\d,]+ bytes needed.*[\d,]+ bytes free", row.message)


def test_a_baseline_that_raises_is_no_rival(run):
    summary = run.project.table("summary").query("size == 'small'").set_index("implementation")
    assert summary.status["raises"] == "launch_error"
    assert re.search(r"operation.py, line \d+: RuntimeError: the lib", summary.message["raises"])
    assert list(run.rows("summary", "doubling", "faults").baseline) == ["library"]


def test_a_reference_that_raises(run):
    (row,) = run.rows("summary", "broken_reference", "anything").itertuples()
    assert row.status == "crashed"
    assert re.search(r"operation.py, line 11: ZeroDivisionError", row.message)


def test_what_is_wrong_at_an_edge_size_cannot_win(run):
    (winner,) = run.rows("summary", "edge_trap", "fours", "even").itertuples()
    assert (winner.status, json.loads(winner.config)) == ("ok", {"CAREFUL": 1})
    careful, hasty = run.rows("trials", "edge_trap", "fours", "even").itertuples()
    assert (careful.status, hasty.status) == ("ok", "wrong")
    assert "at the edge size n=7: y[4] is nan" in hasty.message


def test_a_rate_above_the_limit_is_flagged(run):
    assert "above_limit" in run.rows("summary", "edge_trap", "fours", "even")["flags"].item()
    assert re.search("faster than the hardware.*edge_trap", run.said)


def test_in_place_kernels_are_timed_on_valid_data(run):
    assert list(run.rows("summary", "in_place", "double").status) == ["ok"]


def test_atomic_accumulation_is_right_only_from_zero(run):
    assert list(run.rows("trials", "histogram", "atomic").status) == ["ok", "wrong"]
