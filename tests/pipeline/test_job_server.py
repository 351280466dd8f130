"""The server runs jobs as their own process would, and compiles what they will ask for."""

import re
import subprocess
from dataclasses import asdict, replace

import pytest

from kernelsweep.config.settings import read_settings
from kernelsweep.config.targets import Target
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.records import Status, Trial
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.run import resolve_run
from kernelsweep.pipeline.stages.job import Work
from kernelsweep.pipeline.stages.warm import coming_builds


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typed = dict(operations="l1_loss", devices="cpu", suite="smoke", budget=10_000)
    typed["overrides"] = {"l1_loss": {"tune": {"single_launch": dict(BLOCK=[256], LOADS=[4])}}}
    run = replace(resolve_run(read_settings(typed)), targets=[Target("h100", "gpu")])
    jobs = Jobs(run).of("h100", "l1_loss")
    operands = [("a", [2**20], "<f4"), ("b", [2**20], "<f4"), ("loss", [], "<f4")]
    with Work(run, jobs.inputs()) as work:
        work.store(
            0, {"device": [asdict(COMPILE_TARGETS[-1])], "layouts": [{"operands": operands}]}
        )
    return jobs


def test_an_exhaustive_sweep_is_compiled_without_the_device(jobs):
    builds = set(coming_builds(jobs, are_swept=False))
    fast = [dict(build.defines) for build in builds if build.source.name == "single_launch.cu"]
    assert {(macros["BLOCK"], macros["LOADS"]) for macros in fast} == {("256", "4")}
    assert {macros["ACCUMULATOR"] for macros in fast} == {"float", "double"}
    assert {build.arch for build in builds} == {"sm_90a"}
    # The misaligned edge sizes need narrow loads.
    assert any(build.templates == ("sum_terms<1>",) for build in builds)


def test_the_finalists_are_compiled_for_the_edge_sizes(jobs):
    for each in jobs.implementations:
        config = {name: values[-1] for name, values in each.tune.items()}
        trial = Trial(config, Status.OK, time_us=1.0).to_row()
        with Work(jobs.run, jobs.tune(each.name)) as work:
            work.store(0, {"trials": [trial], "spaces": [{"space_size": 1}]})
    fast = [b for b in coming_builds(jobs, are_swept=True) if b.source.name == "single_launch.cu"]
    assert {dict(build.defines)["ACCUMULATOR"] for build in fast} == {"double"}
    assert any(build.templates == ("sum_terms<1>",) for build in fast)


def test_a_jobs_command_runs_without_the_server(measured_copy):
    project, stored = measured_copy, measured_copy.measurements()
    (command,) = re.findall(r"\S+ -Pm .* check .*", project.run("-np", "check", "--force"))
    subprocess.run(f"PATH=$PWD/bin:$PATH {command}", shell=True, cwd=project.folder, check=True)
    assert project.kinds_since(stored) == {"check": 1}
