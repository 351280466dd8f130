"""What is compiled ahead of the jobs is what they will ask for."""

from dataclasses import asdict, replace

from kernelsweep.config.settings import read_settings
from kernelsweep.config.targets import Target
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.run import resolve_run
from kernelsweep.pipeline.stages.ahead import Compiler
from kernelsweep.pipeline.stages.job import working


class Pool(set):
    submit = set.add


def test_an_exhaustive_sweep_is_compiled_without_the_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typed = dict(operations="l1_loss", devices="cpu", suite="smoke", budget=10_000)
    typed["overrides"] = {"l1_loss": {"tune": {"single_launch": dict(BLOCK=[256], LOADS=[4])}}}
    run = replace(resolve_run(read_settings(typed)), targets=[Target("h100", "gpu")])
    jobs, pool = Jobs(run).of("h100", "l1_loss"), Pool()
    operands = [("a", [2**20], "<f4"), ("b", [2**20], "<f4"), ("loss", [], "<f4")]
    with working(run, jobs.inputs()) as work:
        work.store(
            0, {"device": [asdict(COMPILE_TARGETS[-1])], "layouts": [{"operands": operands}]}
        )

    compiler = Compiler(jobs, pool)
    compiler.sweeps()
    fast = [dict(build.defines) for build in pool if build.source.name == "single_launch.cu"]
    assert {(macros["BLOCK"], macros["LOADS"]) for macros in fast} == {("256", "4")}
    assert {macros["ACCUMULATOR"] for macros in fast} == {"float", "double"}
    assert {build.arch for build in pool} == {"sm_90a"}

    compiler.checks()  # the misaligned edge sizes need narrow loads
    assert any(build.templates == ("sum_terms<1>",) for build in pool)
