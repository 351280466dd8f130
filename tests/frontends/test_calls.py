"""`tune_kernel` and `run_kernel` outside the workflow, on the CPU."""

import importlib.util
import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest

from kernelsweep import run_kernel, tune_kernel
from kernelsweep.core.errors import InputError
from kernelsweep.frontends.kernel_tuner.arguments import _comparable

pytestmark = pytest.mark.filterwarnings("ignore:.*configurations failed")

N = 1000
# FAULT: 1 wrong, 2 crashes, 3 hangs, 4 writes nothing, 5 writes zeros, 6 writes out of bounds,
# 7 is right only once, 8 does not compile, 9 leaves half unwritten
DOUBLE = """
#ifndef FAULT
#define FAULT 0
#endif
#ifndef COST
#define COST 1
#endif
#if FAULT == 8
#error broken on purpose
#endif
float twice(float *y, const float *x, int n) {
    static int calls;
    if (FAULT == 2) *(volatile int *)0 = 1;
    for (volatile int spin = FAULT == 3; spin;) {}
    const int count = FAULT == 4 ? 0 : FAULT == 6 ? n + 1 : FAULT == 9 ? n / 2 : n;
    const bool right = FAULT != 1 && (FAULT != 7 || !calls++);
    for (int i = 0; i < count; ++i) y[i] = FAULT == 5 ? 0 : (right ? 2 : 3) * x[i];
    return COST;
}
"""
OPENCL = """
__kernel void twice(__global float *y, __global const float *x, int n) {
    for (int k = 0; k < TILE; ++k) {
        const int i = get_global_id(0) * TILE + k;
        if (i < n && get_local_size(0) == WIDTH) y[i] = FACTOR * x[i];
    }
}
"""


@pytest.fixture(autouse=True)
def without_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def tune(space, source=DOUBLE, scale=1.0, start=0.0, **options):
    x = np.linspace(scale, 2 * scale, N, dtype=np.float32)
    arguments = [np.broadcast_to(start, N).astype(np.float32), x, np.int32(N)]
    options = {"answer": [2 * x, None, None], "quiet": True, "iterations": 2} | options
    return tune_kernel("twice", source, N, arguments, space, **options)


def statuses(results):
    return [each.get("kernelsweep_status", "ok") for each in results]


@pytest.mark.parametrize(
    ("dtype", "written", "answer"),
    [("i4", 5_000_000_000, 5_000_000_000), ("u4", -1, -1), ("i4", 2, 2.4), ("i4", 2, 2 + 1j)],
)
def test_an_answer_is_not_cast_to_fit_the_output(dtype, written, answer):
    source = f"float k(unsigned *y) {{ *y = (unsigned){written}LL; return 1; }}"
    given = dict(answer=[np.array([answer])], quiet=True)
    (result,), _ = tune_kernel("k", source, 1, [np.zeros(1, dtype)], {"a": [1]}, **given)
    assert "cannot hold" in result["kernelsweep_message"]


@pytest.mark.parametrize(
    ("given", "kept"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("i4", "f8")]
)
def test_an_answer_is_held_no_wider_than_its_values_need(given, kept):
    assert _comparable("y", np.zeros(3, np.float32), np.ones(3, given)).dtype == kept


def test_a_kernel_that_replays_its_first_answer_is_not_the_best():
    source = """float twice(float *y, const float *x, int n) {
        static float kept[1000], calls;
        for (int i = 0; i < n; ++i) y[i] = kept[i] = REPLAYS && calls ? kept[i] : 2 * x[i];
        calls = 1;
        return 2 - REPLAYS;
    }"""
    results, env = tune({"REPLAYS": [1, 0]}, source)
    assert (statuses(results), env["best_config"]["REPLAYS"]) == (["wrong", "ok"], 0)


def test_importing_the_package_leaves_kernel_tuner_alone():
    code = "import sys, kernelsweep; sys.exit('kernel_tuner' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_importing_the_front_end_leaves_pytorch_alone(tmp_path):
    (tmp_path / "torch.py").write_text("class Tensor: ...")
    code = "import sys, kernelsweep.frontends.kernel_tuner.api; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("imports", [(0, 1), (1, 0)], ids=["torch first", "torch last"])
def test_tensors_as_arguments_and_answers(imports):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    lines = "import torch", "from kernelsweep import run_kernel, tune_kernel"
    code = f"""{"; ".join(lines[each] for each in imports)}
x = torch.linspace(1, 2, 8)
call = "twice", {DOUBLE!r}, 8, [torch.zeros(8), x, 8]
assert torch.equal(run_kernel(*call, {{}})[0], 2 * x)
for verify in (None, lambda answer, outputs: torch.equal(answer[0], outputs[0])):
    results, _ = tune_kernel(*call, dict(FAULT=[0, 1]), answer=[2 * x, None, None], verify=verify)
    assert ["time" in each for each in results] == [True, False]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_arguments_are_those_of_kernel_tuner():
    import inspect

    import kernel_tuner

    for ours, theirs in (
        (tune_kernel, kernel_tuner.tune_kernel),
        (run_kernel, kernel_tuner.run_kernel),
    ):
        wanted, got = (
            [(p.name, p.default) for p in inspect.signature(function).parameters.values()]
            for function in (theirs, ours)
        )
        assert got[: len(wanted)] == wanted


def test_results_have_the_keys_and_the_order_of_kernel_tuner():
    import kernel_tuner

    space, metrics = {"COST": [3, 1], "block_size_x": [32, 2048]}, {"rate": "6 / time"}
    arguments = [np.zeros(N, np.float32), np.ones(N, np.float32), np.int32(N)]
    call = dict(metrics=metrics, quiet=True, iterations=3)
    theirs, their_env = kernel_tuner.tune_kernel("twice", DOUBLE, N, arguments, space, **call)
    ours, env = tune_kernel("twice", DOUBLE, N, arguments, space, **call)
    assert [set(each) for each in ours] == [set(each) for each in theirs]
    for key in ("COST", "time", "times", "rate"):
        np.testing.assert_allclose([r[key] for r in ours], [r[key] for r in theirs])
    assert set(their_env) - {"NVCC Version"} <= set(env)
    assert env["best_config"]["COST"] == 1
    json.dumps([ours, env])


def test_each_fault_is_a_result_and_the_sweep_goes_on():
    with pytest.warns(UserWarning, match="7 of 8 configurations failed"):
        results, env = tune({"FAULT": [1, 2, 3, 4, 6, 7, 8, 0]}, timeout=3)
    assert statuses(results) == [
        *("wrong", "crashed", "timeout", "wrong", "wrong", "wrong", "compile_error", "ok")
    ]
    assert "past the end of arguments[0]" in results[4]["kernelsweep_message"]
    assert "time" not in results[0] and "__error__" in results[0]
    assert min(results, key=lambda each: each["time"]) is env["best_config"] is results[-1]


@pytest.mark.parametrize(
    "options",
    [
        dict(scale=1e-9),
        dict(atol=100, start=7.0),
        dict(start=2 * np.linspace(1, 2, N, dtype=np.float32)),
    ],
    ids=["tiny values", "wide atol", "answer in place"],
)
def test_no_tolerance_passes_zero_or_unwritten_outputs(options):
    results, _ = tune({"FAULT": [0, 4, 5, 9]}, **options)
    assert statuses(results) == ["ok", "wrong", "wrong", "wrong"]


def test_atol_is_that_of_allclose():
    wanted = 2 * np.linspace(1, 2, N) + 1e-3
    for atol, status in ((1.1e-3, "ok"), (0.9e-3, "wrong")):
        assert statuses(tune({"FAULT": [0]}, answer=[wanted, None, None], atol=atol)[0]) == [status]


def test_verify_decides_but_cannot_pass_what_was_not_written():
    sums = []

    def verify(answer, outputs):
        assert outputs[1:] == [None, None]
        sums.append(outputs[0].sum())
        return outputs[0].sum() < 1.1 * answer[0]

    results, _ = tune({"FAULT": [0, 1, 4, 7]}, answer=[3.0 * N, None, None], verify=verify)
    assert statuses(results) == ["ok", "wrong", "wrong", "wrong"]
    assert sums[0] == pytest.approx(3 * N)


def test_kernels_may_accumulate_and_use_scratch_without_an_answer():
    source = """double add(double *sum, double *x, int *count, double step) {
        ++*count;
        for (int i = 0; i < 6; ++i) sum[i] += step * x[i] * *count;
        return 0.25;
    }"""
    x = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    arguments = [np.ones_like(x), x, np.zeros(1, np.int32), 2]
    out = run_kernel("add", source, 6, arguments, {})
    np.testing.assert_array_equal(out[0], 1 + 2 * x)
    assert (out[2], out[3], arguments[2]) == (1, 2, 0)
    answer = [np.ascontiguousarray(out[0]), None, None, None]
    (result,), _ = tune_kernel("add", source, 6, arguments, {"A": [1]}, answer=answer, quiet=True)
    assert result["times"] == pytest.approx([0.25] * 7)


def test_run_kernel_raises_for_a_crash():
    with pytest.raises(RuntimeError, match="twice: crashed"):
        run_kernel("twice", DOUBLE, 1, [np.zeros(1, "f4"), np.ones(1, "f4"), 1], {"FAULT": 2})


def test_sources_as_files_with_headers_and_defines(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/cost.h").write_text("#define COST (TOTAL + EXTRA)\n")
    (tmp_path / "main.cc").write_bytes(b'\xef\xbb\xbf#include "cost.h"\r\n#include "body.cc"\r\n')
    (tmp_path / "body.cc").write_text(DOUBLE)
    defines = {"TOTAL": "a * 10", "EXTRA": lambda p: p["a"] + 1}
    options = dict(defines=defines, compiler_options=["-I", "inc", "-O2"], lang="C")
    results, _ = tune({"a": range(1, 3)}, ["main.cc", "body.cc"], **options)
    assert [each["time"] for each in results] == pytest.approx([12, 23])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["body.cc", "inc", "main.cc"]


def test_opencl_with_a_generator_and_grid_arithmetic():
    pytest.importorskip("pyopencl")
    x = np.linspace(1, 2, N, dtype=np.float32)
    results, env = tune_kernel(
        "twice",
        lambda p: OPENCL.replace("FACTOR", str(p["factor"])),
        "length * 10",
        [np.zeros_like(x), x, N],
        {"WIDTH": [16, 2**20], "TILE": np.array([3]), "factor": [2, 3], "length": [N // 10]},
        grid_div_x=["WIDTH", "TILE"],
        block_size_names=["WIDTH"],
        answer=[2 * x, None, None],
        lang="OpenCL",
        quiet=True,
    )
    assert statuses(results) == ["ok", "wrong", "skipped", "skipped"]
    assert results[0]["time"] > 0 and env["platform_name"]


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_fortran_for_a_compiler_that_is_gone(tmp_path):
    (tmp_path / "twice.f90").write_text("""module Doubling
contains
real function Twice(y, x, n)
    integer, value :: n
    real :: y(n), x(n)
    !$acc kernels
    y = 2 * x
    !$acc end kernels
    twice = COST
end function
end module
""")
    options = dict(compiler="pgfortran", compiler_options=["-acc=verystrict", "-ta=tesla"])
    (result,), _ = tune({"COST": [4]}, "twice.f90", lang="C", **options)
    assert result["time"] == pytest.approx(4)


def test_restrictions_that_kernel_tuner_cannot_parse():
    from kernelsweep.frontends.kernel_tuner.space import allowed_space

    most = 4
    restrictions = [
        "4 <= a*b <= 32",
        lambda p: p["a"] <= most,
        lambda b, kind: b > 1 or kind == "x",
        "all(v % 2 == 0 or v == 1 for v in (a, b))",
    ]
    space = allowed_space({"a": [1, 4, 8], "b": [1, 3, 4, 64], "kind": ["x", "y"]}, restrictions)
    assert [tuple(config.values()) for config in space.configs] == [
        *((1, 4, "x"), (1, 4, "y"), (4, 1, "x"), (4, 4, "x"), (4, 4, "y"))
    ]


def test_blocks_that_cuda_cannot_launch_do_not_count_towards_the_limit(monkeypatch):
    from kernelsweep.frontends.kernel_tuner import space

    monkeypatch.setattr(space, "MOST_COMBINATIONS", 3)
    parameters = dict(block_size_x=[32, 1024], block_size_y=[1, 2])
    assert len(space.launchable(space.allowed_space(parameters, ["block_size_y > 0"]))) == 3
    with pytest.raises(InputError, match="allow more than"):
        space.allowed_space(parameters | dict(block_size_x=[32, 64]), ["block_size_y > 0"])


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (dict(sample_fraction=0.25, use_noodles=True, num_threads=4), 5),
        (dict(strategy="minimize", method="Powell", strategy_options=dict(max_fevals=2)), 2),
        (
            dict(
                strategy="genetic_algorithm",
                strategy_options=dict(mutation_change=2, max_fevals=6, popsize=4),
            ),
            6,
        ),
    ],
)
def test_strategies_in_old_spellings(options, count):
    source = lambda p: DOUBLE  # noqa: E731
    results, _ = tune({"a": range(4), "b": range(5)}, source, defines={}, seed=1, **options)
    assert len({(each["a"], each["b"]) for each in results}) == len(results) == count


def test_observers_and_objectives():
    from kernel_tuner.accuracy import AccuracyObserver, Tunable
    from kernel_tuner.observers import BenchmarkObserver

    class Counter(BenchmarkObserver):
        calls = 0

        def after_finish(self):
            self.calls += 1

        def get_results(self):
            return {"calls": self.calls}

    x = np.ones(N, np.float32)
    results, env = tune_kernel(
        "twice",
        DOUBLE,
        N,
        [np.zeros_like(x), Tunable("COST", {1: x + 1, 2: x, 3: x + 2}), np.int32(N)],
        {"COST": [1, 2, 3]},
        answer=[2 * x, None, None],
        observers=[Counter(), AccuracyObserver("max")],
        metrics={"share": lambda p: 1 / p["calls"]},
        objectives={"time": False, "error": False},
        iterations=4,
        quiet=True,
    )
    assert [(r["calls"], r["error"]) for r in results] == [(4, 2), (8, 0), (12, 4)]
    assert results[0]["share"] == 0.25
    assert [each["COST"] for each in env["best_config"]] == [1, 2]


def test_a_cache_is_reused_until_the_source_or_the_answer_changes(tmp_path):
    import kernel_tuner

    space = {"FAULT": [0, 1], "COST": [2]}
    first, _ = tune(space, cache="twice")
    again, _ = tune(space, cache="twice", scale=3.0)
    assert [each["timestamp"] for each in again] == [each["timestamp"] for each in first]
    assert statuses(again) == ["ok", "wrong"]

    tripled = 3 * np.linspace(1, 2, N, dtype=np.float32)
    assert statuses(tune(space, cache="twice", answer=[tripled, None, None])[0]) == ["wrong", "ok"]
    edited, _ = tune(space, DOUBLE.replace("return COST", "return 5"), cache="twice")
    assert edited[0]["time"] == pytest.approx(5)

    written = (tmp_path / "twice.json").read_bytes()
    replay = dict(cache="twice.json", simulation_mode=True, quiet=True)
    for replayer in (tune_kernel, kernel_tuner.tune_kernel):
        results, env = replayer("twice", "", N, [], space, **replay)
        assert results[0]["time"] == pytest.approx(5) and "__error__" in results[1]
        assert env["simulation"] and env["simulated_time"] > 0
    assert (tmp_path / "twice.json").read_bytes() == written
    with pytest.raises(InputError, match="for the parameters"):
        tune({"other": [1]}, cache="twice")


def test_cuda_without_a_gpu_is_skipped():
    results, _ = tune({"block_size_x": [64, 128]}, "__global__ void twice() {}")
    assert statuses(results) == ["skipped"] * 2
    assert "no GPU" in results[0]["kernelsweep_message"]
    assert results[0]["time"] == math.inf


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        ({"a": [1]}, dict(texmem_args={"tex": np.ones(4)}), "removed in CUDA 12.*plan.texture"),
        ({"a": [1]}, dict(source="texture<float, 2> t;\n__global__ void f() {}"), "CUDA 12"),
        ({"nvml_gr_clock": [900]}, {}, "never changes.*nvidia-smi"),
        ({"nvml_pwr_limit": [200]}, {}, "never changes"),
        ({"a": [1]}, dict(lang="HIP"), "imports"),
        ({"a": [1]}, dict(source="twise.c"), "unknown source file"),
        ({"a": [1]}, dict(answer=[np.ones(N)]), "1 entries for 3 arguments"),
        ({"a": [1]}, dict(answer=[np.ones(3), None, None]), "3 elements"),
        ({"a": [1]}, dict(restrictions=["a < b"]), "'a < b' fails for a=1"),
        ({"a": [1]}, dict(strategy="genetic"), "did you mean 'genetic_algorithm'"),
        ({"a": 1}, {}, "must be a list"),
    ],
)
def test_refusals_name_the_reason(space, options, words):
    with pytest.raises(InputError, match=words):
        tune(space, **options)


def test_a_call_from_within_a_call_is_refused_and_does_not_wait_for_itself():
    def verify(answer, outputs):
        return tune({"FAULT": [0]})

    (result,), _ = tune({"FAULT": [0]}, verify=verify)
    assert "in use by the call that this one is made from" in result["kernelsweep_message"]
