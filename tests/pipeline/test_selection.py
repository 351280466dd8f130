"""Running part of a run, running it elsewhere or under a tag, and the verdict of each target."""

import re

import pytest


def times(project):
    return project.table("summary").set_index(["device", "size", "implementation"]).time_us


def test_each_target_fails_on_a_fault_that_it_finds_or_reuses(measured_copy):
    measured_copy.edit("kernels/scale/second.c", "2 * x", "3 * x")
    for target in ("check", "tune", "tables"):
        assert "FAILED scale second: wrong" in measured_copy.run(target, status=1)
    said = measured_copy.run("check", implementations="first")
    assert re.search(r"Checks of the untuned defaults: [1-9]\d* right, 0 faulty, 0 skipped", said)


def test_a_part_is_measured_again_and_the_rest_stays(measured_copy):
    measured_copy.write(
        "config/config.yaml",
        "c_compiler: cc-under-test\noverrides: {scale: {sizes: {a: 64, b: 65}}}",
    )
    measured_copy.run("tables")
    before, stored = times(measured_copy), measured_copy.measurements()
    measured_copy.run("tables", "--forcerun", "tune", sizes="b", implementations="second")
    assert measured_copy.kinds_since(stored) == {"check": 1, "tune-second": 1, "measure": 1}
    changed = before.index[times(measured_copy)[before.index] != before].droplevel("device")
    assert ("b", "second") in changed and set(changed) <= {("b", "second"), ("b", "library")}


def test_tags_stand_side_by_side(measured_copy):
    before = times(measured_copy)
    measured_copy.run(tag="one-core", cores=1)
    after, (label,) = times(measured_copy), before.index.unique("device")
    assert set(after.index.unique("device")) == {label, f"{label}@one-core"}
    assert after[before.index].equals(before)
    assert f"{label}@one-core" in (measured_copy.folder / "reports/devices.html").read_text()


def test_the_graph_names_the_operation_of_each_job(scaled):
    labels = re.findall(
        r'label = "((?:check|tune|measure)_job[^"]*)"', scaled.run("--dag", status=None)
    )
    assert len(labels) == 4 and all("scale" in label for label in labels)


def test_another_directory_keeps_the_kernels_and_the_config(measured_copy, tmp_path):
    measured_copy.write("config/config.yaml", "implementations: second")
    planned = measured_copy.planned("tune", "--directory", tmp_path / "elsewhere")
    assert planned == {"inputs", "tune second"}


@pytest.mark.parametrize(
    "words",
    [
        "tune --config seed=5 --config implementations=first",
        "--config seed=5 implementations=first tune",
    ],
)
def test_config_may_be_repeated_and_followed_by_a_target(scaled, words):
    said = scaled.command("run", "-np", "--config=devices=cpu", *words.split())
    assert "--implementation=first" in said
    assert "--implementation=second" not in said and "measure_job" not in said
