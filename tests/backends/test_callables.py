"""Python implementations through the whole workflow: NumPy, PyTorch, CuPy and Triton."""

import json
import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from projects import Project

import kernelsweep
from kernelsweep.core.records import speedup_over
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.space import configurations

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

KERNELS = Path(__file__).with_name("callables")


def project_with(name, folder):
    shutil.copytree(KERNELS / name, folder / "kernels" / name)
    return Project(folder)


def measured(name, device, factory):
    project = project_with(name, factory.mktemp(name))
    project.run(status=1, devices=device, timeout=4)
    trials = project.table("trials").query("order >= 0")
    return SimpleNamespace(
        project=project,
        summary=project.table("summary").set_index("implementation"),
        trials={tuple(json.loads(row.config).values()): row for row in trials.itertuples()},
    )


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    return measured("twice", "cpu", tmp_path_factory)


def test_numpy_and_pytorch_callables_are_tuned_and_reported(on_cpu):
    summary = on_cpu.summary
    assert set(summary.status) == {"ok"} and summary.language["tensors"] == "python"
    assert summary.config["chunks"] == '{"CHUNK": 65536}'
    assert summary.config["faults"] == '{"FAULT": "none"}'
    assert "chunks" in (on_cpu.project.folder / "reports/operations/twice.html").read_text()


def test_a_baseline_takes_part_with_its_best_configuration(on_cpu):
    assert on_cpu.summary.config["library"] == '{"PAUSE": 0.0}'
    assert len(on_cpu.project.table("trials").query("implementation == 'library'")) == 2


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("raises", "launch_error", r"operation.py, line \d+: KeyError: 'mine'"),
        ("crashes", "crashed", "Segmentation fault"),
        ("hangs", "timeout", "no result after 4 s"),
        ("precomputes", "wrong", "inputs of an earlier call"),
        ("strided", "wrong", "a strided array"),
        ("half_written", "wrong", r"y\[32768\]"),
        ("lacks", "skipped", "pip install triton"),
    ],
)
def test_a_fault_is_a_row(on_cpu, fault, status, words):
    row = on_cpu.trials[fault,]
    assert row.status == status and re.search(words, row.message), row.message


@pytest.mark.parametrize("winner", ["chunks", "tensors"])
def test_load_calls_the_winner_and_keeps_the_programs_settings(on_cpu, monkeypatch, winner):
    monkeypatch.setattr(
        "kernelsweep.runtime.call.CallSite.implementation_groups",
        lambda site: [[site.operation.implementations[winner]]],
    )
    twice, threads = kernelsweep.load("twice", on_cpu.project.folder), torch.get_num_threads()
    twice._calls.clear()
    for x in (np.arange(9, dtype=np.float32), torch.arange(9.0), torch.ones(9)):
        assert (twice(x) == 2 * x).all() and twice.choice(x).implementation == winner
    assert torch.get_num_threads() == threads


def test_the_winners_are_exported_as_python(on_cpu):
    on_cpu.project.command("export", "--format", "triton")
    exported = runpy.run_path(on_cpu.project.folder / "exports/twice_winners.py")
    assert exported["config"]("chunks", n=1000) == {"CHUNK": 65536}


def test_an_autotuners_configurations_are_the_space():
    summed = catalogue.load(KERNELS / "autotuned").implementations["summed"]
    points = [tuple(each.values()) for each in configurations(summed, {})]
    assert list(summed.tune) == ["BLOCK", "STRIDE", "num_warps"]
    assert points == [(256, 1, 2), (1024, 1, 4), (1024, 64, 4), (4096, 1, 4)]


def test_kernels_are_found_through_classes_and_each_of_several_is_a_parameter(project):
    declaration = """
        import numpy as np, torch, triton
        from kernelsweep import Operation

        def tuned(function):
            configs = [triton.Config({}, num_warps=each) for each in (1, 2)]
            return triton.autotune(configs, [])(triton.jit(function))

        @tuned
        def first(x): pass
        @tuned
        def second(x): pass
        @tuned
        def gradient(x): pass

        class Function(torch.autograd.Function):
            @staticmethod
            def forward(context, x): first[1,](x), second[1,](x)
            @staticmethod
            def backward(context, x): gradient[1,](x)

        op = Operation(sizes={"one": dict(n=1)})
        op.inputs(lambda n: dict(x=np.ones(n)))
        op.reference(y=float)(lambda x: dict(y=x))

        @op.python(tune=dict(OWN=[1, 2]))
        def both(torch, x, OWN): return Function.apply(x)
    """
    folder = project.write("kernels/several/operation.py", declaration).parent
    both = catalogue.load(folder).implementations["both"]
    assert list(both.tune) == ["OWN", "first", "second"]
    assert len(list(configurations(both, {}))) == 8


def test_without_a_gpu_each_configuration_is_compiled_and_interpreted(tmp_path):
    project = project_with("autotuned", tmp_path)
    project.command("check", "--json", "found.json", "--config", "devices=cpu", status=1)
    rows = json.loads((tmp_path / "found.json").read_text())
    said = {(str(row["config"]), row["status"]): row["message"] for row in rows}
    assert sorted(status for _, status in said) == ["ok", "ok", "skipped", "wrong"]
    messages = " ".join(said.values())
    assert "in Triton's interpreter: total[0] is" in messages and "count prunes this" in messages


def test_a_compile_error_quotes_its_line(project):
    project.command("new", "scale", "--language", "triton")
    project.edit("kernels/scale/kernel.py", "at < n", "at < length")
    said = project.command("try", "scale", "--device", "cpu", status=1)
    assert "compile_error" in said and "inside = at < length" in said


def test_another_language_is_pointed_to_python():
    with pytest.raises(ValueError, match=r"use @op\.python"):
        kernelsweep.Operation(sizes={"one": {}}).implementation("triton", "kernel.py")


def test_a_speed_up_compares_like_with_like():
    graph = dict(time_us=5.0, uncaptured_time_us=20.0)
    assert speedup_over(graph, dict(time_us=9, uncaptured_time_us=10.0, flags="uncaptured")) == 2
    assert speedup_over(graph, dict(time_us=10.0, uncaptured_time_us=10.0)) == 0.5


@pytest.mark.gpu
def test_a_wrong_configuration_that_autotune_picks_is_reported(tmp_path_factory):
    run = measured("autotuned", "gpu", tmp_path_factory)
    assert [row.status for row in run.trials.values()].count("ok") == 2
    assert (run.trials[1024, 64, 4].status, run.trials[4096, 1, 4].status) == ("wrong", "skipped")
    winner = run.summary.loc["summed"]
    assert winner.status == "ok" and winner.registers > 0 and "uncaptured" not in winner["flags"]

    x, total = torch.ones(2**24, dtype=torch.int32, device="cuda"), torch.zeros(1).int().cuda()
    assert kernelsweep.load("autotuned", run.project.folder)(x).item() == 2**24
    theirs = runpy.run_path(KERNELS / "autotuned/kernel.py")
    theirs["add_up"](total, x)
    assert theirs["count"].best_config.kwargs["STRIDE"] == 64 and total.item() != 2**24

    run.project.command("export", "--format", "triton")
    theirs = runpy.run_path(KERNELS / "autotuned/kernel.py")
    runpy.run_path(run.project.folder / "exports/autotuned_winners.py")["pin"](theirs["count"])
    theirs["add_up"](total, x)
    assert total.item() == 2**24 and not theirs["count"].cache
    assert "4 of 4 checks are clean" in run.project.run("sanitize", status=1, devices="gpu")


@pytest.mark.gpu
def test_callables_that_a_graph_cannot_hold_and_faulty_ones(tmp_path_factory, monkeypatch):
    run = measured("streams", "gpu", tmp_path_factory)
    summary = run.summary
    assert set(summary.status) == {"ok"}, summary.message.to_dict()
    uncaptured = summary[summary["flags"].str.contains("uncaptured")]
    assert set(uncaptured.index) == {"waits", "default_stream"}
    eager = summary.uncaptured_time_us
    assert summary.speedup["waits"] == eager["library"] / eager["waits"]
    assert summary.speedup["raw"] == summary.time_us["library"] / summary.time_us["raw"]
    faults = [run.trials[name,].status for name in ("raises", "illegal", "hangs", "side_stream")]
    assert faults == ["launch_error", "crashed", "timeout", "wrong"]

    twice = kernelsweep.load("streams", run.project.folder)
    for name in ("raw", "returned", "default_stream"):
        own = [[twice._operation.implementations[name]]]
        site = "kernelsweep.runtime.call.CallSite.implementation_groups"
        monkeypatch.setattr(site, lambda _, own=own: own)
        twice._calls.clear()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**7)
            x = torch.rand(2**20, device="cuda")
            assert torch.equal(twice(x), 2 * x)
        if name != "default_stream":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                y = twice(x)
            x.fill_(3)
            graph.replay()
            assert (y == 6).all()
