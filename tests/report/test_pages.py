"""What the built report says, and what a second build does again."""

import csv
import html
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from report import synthetic
from report.synthetic import FORMULA, MARKUP, result

from kernelsweep.core.columns import TABLES
from kernelsweep.report import formats
from kernelsweep.report.build import build_report


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page.read_text())).split())


def build(folder, tables):
    build_report(synthetic.write(folder / "results", tables), folder / "reports")
    return folder / "reports"


def test_the_overview_leads_with_what_is_partial_or_failed(eventful):
    text = text_of(eventful / "index.html")
    marks = ["Partial run.", "Imported results.", "1 failure", "6 regressions", "Winners"]
    assert sorted(marks, key=text.index) == marks
    assert "Nothing failed" not in text and "No GPU ran" not in text


def test_foreign_rows_are_labelled_wherever_they_appear(eventful):
    for name in ("index.html", "devices.html", "correctness.html", "operations/scale.html"):
        text = text_of(eventful / name)
        assert text.count("gpu-b") == text.count("gpu-b (published)") > 1
    assert "not verified" in text_of(eventful / "operations/tied.html")


def test_no_ratio_sets_one_device_against_another(tmp_path):
    rows = [result(), result(device="cpu-b", time_us=7000.0)]
    text = text_of(build(tmp_path, dict(summary=rows)) / "devices.html")
    assert "7.00 ms" in text and "×" not in text


def test_an_operations_page_has_its_verdict_and_command(eventful):
    assert "2.00× slower than library" in text_of(eventful / "operations/lost.html")
    assert "ties with library" in text_of(eventful / "operations/tied.html")
    command = "--config 'operations=[scale]' 'devices=[gpu]' suite=default seed=0"
    assert command in text_of(eventful / "operations/scale.html")


def test_energy_metrics_and_the_profile_are_on_the_operations_page(eventful):
    text = text_of(eventful / "operations/scale.html")
    assert "The sweep sought the least time (µs) and the most slack/<b>" in text
    assert "Metrics Implementation Size slack/<b> plain 1M 1M -512" in text
    assert "Energy Power Burst time Sustained time plain" in text and "idle power of 70.0 W" in text
    assert "step<4> 80.0 µs 91% 89% 12% 70% long scoreboard 83% , wait 5%" in text
    assert "ncu is not on PATH" in text


def test_the_pareto_front_is_in_the_sweeps_own_objectives(eventful):
    assert "fast at 16M 4 configurations" in text_of(eventful / "tuning/scale.html")
    plot = text_of(eventful / "plots/operations/scale/gpu-a-pareto.svg")
    assert "slack/<b>: more is better" in plot


def test_a_script_without_an_answer_is_not_verified_and_is_rerun_as_a_script(tmp_path):
    declared = dict(operation="scale", implementation="fast", script="my tunes/fast.py")
    tables = dict(summary=[result(error=None)], trials=[result(error=None)], catalogue=[declared])
    reports = build(tmp_path, tables | dict(environment=[synthetic.device()]))
    overview = text_of(reports / "index.html")
    assert "1 result not verified" in overview and "matched the reference" not in overview
    command = """'operations=[]' 'scripts=["my tunes/fast.py"]'"""
    assert command in text_of(reports / "operations/scale.html")


def test_imports_alone_claim_no_device_and_no_check(tmp_path):
    imported = result(device="old", origin="imported", error=None)
    reports = build(tmp_path, dict(summary=[imported], environment=[synthetic.device(kind="cpu")]))
    text = text_of(reports / "index.html")
    assert "Imported results." in text and "not verified" in text
    assert "Model A" not in text and "No GPU ran" not in text and "Nothing failed" not in text


def test_the_overview_does_not_hide_a_loss_at_a_smaller_size(tmp_path):
    library = dict(implementation="library", kind="baseline")
    rows = [result(bytes=1e6), result(**library, time_us=50)]
    rows += [result(size="2M", bytes=2e6), result(size="2M", **library, time_us=300)]
    text = text_of(build(tmp_path, dict(summary=rows)) / "index.html")
    assert "3.00× library ▼ 0.50×" in text
    assert "A baseline is faster at 1M" in text_of(tmp_path / "reports/operations/scale.html")


def test_an_implementation_keeps_its_colour(eventful):
    page = (eventful / "operations/scale.html").read_text()
    (colour,) = set(re.findall(r'background:(#\w+)"></i>fast<', page))
    for kind in ("implementations", "rates", "spread"):
        assert colour.lower() in (eventful / f"plots/operations/scale/gpu-a-{kind}.svg").read_text()


def test_plots_are_well_formed_whatever_the_names(eventful):
    texts = [ElementTree.parse(path).getroot().itertext() for path in eventful.rglob("*.svg")]
    assert any(text.startswith(MARKUP[:20]) for plot in texts for text in plot)


def test_csv_holds_no_formula_and_parquet_is_exact(eventful):
    with (eventful / "data/summary.csv").open(encoding="utf-8-sig", newline="") as file:
        names = {row["implementation"] for row in csv.DictReader(file)}
    assert f"'{FORMULA}" in names and FORMULA not in names
    original = pd.read_parquet(eventful.parent / "results/summary.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(eventful / "data/summary.parquet"), original)


def test_empty_tables_claim_nothing(tmp_path):
    text = text_of(build(tmp_path, {}) / "index.html")
    assert "Nothing was timed" in text and "Nothing failed" not in text


def test_a_cpu_run_says_so_on_every_page(tmp_path):
    compiled = result(status="skipped", message="only compiled", time_us=None, error=None)
    tables = dict(summary=[compiled], environment=[synthetic.device(kind="cpu")])
    reports = build(tmp_path, tables)
    assert all("No GPU ran" in text_of(page) for page in reports.rglob("*.html"))
    assert "skipped only compiled" in text_of(reports / "operations/scale.html")


def test_only_the_changed_operation_and_the_overview_are_redrawn(tmp_path):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in reports.glob("plots/**/*.svg")}

    tables = synthetic.run(["kept", "changed"], sizes=["1M"], kernels=["fast"])
    reports = build(tmp_path, tables)
    before = stamps()
    tables["summary"][2]["time_us"] *= 1.2
    build(tmp_path, tables)
    redrawn = {path.parent.name for path, stamp in stamps().items() if stamp != before[path]}
    assert redrawn == {"changed", "overview"}

    (reports / "plots/mine.svg").write_text("the user's own")
    build(tmp_path, synthetic.run(["kept"], sizes=["1M"], kernels=["fast"]))
    assert not [
        path for path in reports.rglob("*.*") if "changed" in str(path.relative_to(reports))
    ]
    assert (reports / "plots/mine.svg").exists()


def test_names_that_differ_get_different_files():
    names = ["a", "A", "a b", "a/b", "a-b", "..", "", "é", "è", "x" * 300]
    slugs = {formats.slug(name) for name in names}
    assert len(slugs) == len(names)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,70}", slug) for slug in slugs)


@pytest.mark.parametrize(
    ("microseconds", "text"),
    [(0.25, "250 ns"), (6.4, "6.40 µs"), (999.6, "1.00 ms"), (2.5e6, "2.50 s"), (None, "–")],
)
def test_durations_have_three_digits(microseconds, text):
    assert formats.duration(microseconds).split() == text.split()


def test_the_data_page_explains_every_column(eventful):
    text = text_of(eventful / "data.html")
    for table in ("summary", "trials", "checks", "environment", "catalogue"):
        for name, column in TABLES[table].items():
            assert f"{name} {column.type} {column.meaning}" in text


def test_a_history_runs_from_the_oldest_state_to_the_current_one(eventful):
    text = text_of(eventful / "operations/scale.html")
    assert "5 current 2030-01-05 12:00 abc0005 default 0 fast 86.4 µs fast 5.40 µs" in text
    assert "abc0003 default 0 no winner no winner 2 2030-01-02 12:00 abc0002 with changes" in text
    assert "winner's time (µs)" in text_of(eventful / "plots/operations/scale/gpu-a-history.svg")


def test_one_state_on_each_device_is_no_history(tmp_path):
    states = synthetic.history([1.0]) + synthetic.history([2.0], device="gpu-b", state="other")
    reports = build(tmp_path, dict(summary=[result()], history=states))
    assert "History" not in text_of(reports / "operations/scale.html")


def test_an_operation_that_was_carried_along_is_whole_and_keeps_its_settings(tmp_path):
    tables = synthetic.run(["carried", "ran"], sizes=["1M"], kernels=["fast"])
    tables["environment"] = [synthetic.device(suite="smoke", budget=4)]
    tables["history"] = synthetic.history([1.0], "carried", suite="full")
    for row in tables["catalogue"]:
        row["selected"] = row["operation"] == "ran"
    reports = build(tmp_path, tables)
    assert "Partial" not in text_of(reports / "index.html")
    carried, ran = (text_of(reports / f"operations/{name}.html") for name in ("carried", "ran"))
    assert "did not select" in carried and "Scales x" in carried and "fast.cu" in carried
    assert "suite=full seed=0" in carried and "budget" not in carried and "Smoke" not in carried
    assert "did not select" not in ran and "Smoke run" in ran

    tables["catalogue"].append(dict(operation="absent", selected=False))
    text = text_of(build(tmp_path, tables) / "index.html")
    assert "2 of 3 operations have results. Left out: absent." in text
