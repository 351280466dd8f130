"""A build overwrites and deletes only what a build wrote."""

import json
import shutil
from zipfile import ZipFile

import pytest
from report import synthetic

from kernelsweep.core.errors import InputError
from kernelsweep.report.build import build_report, write_archive
from kernelsweep.results.ownership import NAMES_ONLY, RECORD, OwnFiles

PLOT = "plots/overview/gpu-a-speedups"


def results_of(folder, *operations):
    return synthetic.write(folder / "results", synthetic.run(operations, ["1M"], ["fast"]))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    build_report(results_of(folder, "scale"), folder / "reports")
    write_archive(folder / "results", folder / "reports", folder / "reports/site.zip")
    return folder


@pytest.fixture
def reports(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy", copy_function=shutil.copyfile) / "reports"


@pytest.mark.parametrize(
    "name", ["index.html", "data/trials.csv", "static/report.css", f"{PLOT}.svg", f"{PLOT}.pdf"]
)
def test_an_edited_file_stops_the_build_before_anything_is_written(reports, name):
    (reports / name).write_bytes((reports / name).read_bytes() + b"mine")
    before = contents(reports)
    with pytest.raises(InputError, match=name):
        build_report(reports.with_name("results"), reports, reports.with_name("results"))
    assert contents(reports) == before


def test_an_edited_leftover_and_the_archive_stay(reports):
    (reports / "operations/scale.html").write_text("mine")
    build_report(results_of(reports.parent), reports)
    assert (reports / "operations/scale.html").read_text() == "mine"
    assert (reports / "site.zip").exists() and not (reports / "tuning/scale.html").exists()


def test_an_unchanged_report_is_rebuilt_without_its_record(reports):
    (reports / RECORD).unlink()
    build_report(reports.with_name("results"), reports)
    OwnFiles(reports).require_ours("index.html", f"{PLOT}.pdf")


def test_a_folder_of_the_first_release_is_taken_over(reports):
    names = OwnFiles(reports).names() - {"site.zip"}
    (reports / NAMES_ONLY).write_text(json.dumps(sorted(names)))
    (reports / RECORD).unlink()
    OwnFiles(reports).require_ours("index.html")
    build_report(results_of(reports.parent), reports)
    write_archive(reports.with_name("results"), reports, reports / "site.zip")
    assert not (reports / "operations/scale.html").exists() and not (reports / NAMES_ONLY).exists()


@pytest.mark.parametrize("has_record", [True, False])
def test_an_archive_that_the_user_added_to_is_refused(reports, has_record):
    with ZipFile(reports / "site.zip", "a") as archive:
        archive.writestr("CNAME", "mine")
    if not has_record:
        (reports / RECORD).unlink()
    with pytest.raises(InputError, match=r"site\.zip"):
        write_archive(reports.with_name("results"), reports, reports / "site.zip")
