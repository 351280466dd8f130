"""A script's cache and journal spare the timing, but never the check."""

import subprocess

import numpy as np
import pytest

from kernelsweep import tune_kernel
from kernelsweep.frontends.kernel_tuner import caches, measuring
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob

pytestmark = pytest.mark.filterwarnings("ignore:.*configurations", "ignore:None of the tunable")

# ROUGH is the fastest, and is right only for positive inputs.
ABSOLUTE = """
#include "cost.h"
float absolute(float *y, float *x, int n) {
    for (int i = 0; i < n; ++i) y[i] = ROUGH || x[i] > 0 ? x[i] : -x[i];
    return COST * (3 - ROUGH);
}
"""
POSITIVE, MIXED = (np.linspace(least, 2, 64, dtype=np.float32) for least in (1, -2))


@pytest.fixture(autouse=True)
def header(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "cost.h").write_text("#define COST 1\n")


def tune(x, tuner=tune_kernel, n=64, rough=(0, 1), **options):
    usual = dict(answer=[abs(x), None, None], cache="cache.json", iterations=2, quiet=True)
    arguments = [np.zeros_like(x), x, np.int32(n)]
    space = {"ROUGH": list(rough)}
    return tuner("absolute", ABSOLUTE, 64, arguments, space, lang="C", **usual | options)


def statuses(results):
    return [each.get("kernelsweep_status", "ok") for each in results]


def timestamps(results):
    return [each["timestamp"] for each in results]


def test_other_data_is_checked_again_in_both_directions():
    first, _ = tune(POSITIVE)
    results, env = tune(MIXED)
    assert statuses(results) == ["ok", "wrong"] and env["best_config"]["ROUGH"] == 0
    assert results[0]["timestamp"] == first[0]["timestamp"]
    results, env = tune(POSITIVE)
    assert statuses(results) == ["ok", "ok"] and env["best_config"]["ROUGH"] == 1


def test_one_element_of_a_large_answer_counts():
    x = np.ones(2**16, np.float32)
    tune(x, n=x.size)
    x[12345] = -1
    assert statuses(tune(x, n=x.size)[0]) == ["ok", "wrong"]


def test_what_verify_captures_counts():
    class Within:
        def __init__(self, most):
            self.most = most

        def __call__(self, answer, outputs, atol=None):
            return abs(outputs[0] - answer[0]).max() <= self.most

    def within(most):
        return lambda answer, outputs: Within(most)(answer, outputs)

    for verifier in (within, Within):
        lax, _ = tune(MIXED, verify=verifier(10))
        strict, env = tune(MIXED, verify=verifier(0))
        assert (statuses(lax), statuses(strict)) == (["ok", "ok"], ["ok", "wrong"])
        assert env["best_config"]["timestamp"] == lax[0]["timestamp"]


def test_an_entry_that_had_no_answer_is_checked_against_the_first_one():
    assert statuses(tune(MIXED, answer=None)[0]) == ["ok", "ok"]
    assert statuses(tune(MIXED)[0]) == ["ok", "wrong"]


@pytest.mark.parametrize("objectives", [None, {"time": False, "ROUGHNESS": True}])
def test_the_best_of_kernel_tuners_own_cache_is_checked(tmp_path, objectives):
    import kernel_tuner

    call = dict(rough=(0, 1, 2), compiler_options=[f"-I{tmp_path}"])
    theirs, env = tune(MIXED, kernel_tuner.tune_kernel, answer=None, **call)
    assert env["best_config"]["ROUGH"] == 2
    metrics = {"ROUGHNESS": lambda p: p["ROUGH"]}
    with pytest.warns(UserWarning, match="Kernel Tuner wrote"):
        ours, env = tune(MIXED, metrics=metrics, objectives=objectives, **call)
    assert statuses(ours) == ["ok", "wrong", "wrong"] and "ROUGHNESS" not in ours[2]
    assert env["best_config"] == ([ours[0]] if objectives else ours[0])
    assert timestamps(ours) == timestamps(theirs)


def test_simulation_mode_runs_nothing():
    tune(POSITIVE)
    results, env = tune(MIXED, simulation_mode=True, verify=lambda *_: pytest.fail("ran"))
    assert statuses(results) == ["ok", "ok"] and env["best_config"]["ROUGH"] == 1


def test_a_resumed_job_checks_what_its_journal_holds(tmp_path, monkeypatch):
    for name, value in ScriptJob(folder=str(tmp_path / "job")).environment().items():
        monkeypatch.setenv(name, value)

    def first_call_of_the_script(x):
        monkeypatch.setattr(measuring, "_calls", iter([0]))
        return tune(x, cache=None)

    first, _ = first_call_of_the_script(POSITIVE)
    results, env = first_call_of_the_script(MIXED)
    assert timestamps(results) == timestamps(first)
    assert statuses(results) == ["ok", "wrong"] and env["best_config"]["ROUGH"] == 0


@pytest.mark.parametrize(
    "change", ["header", "argument", "option", "iterations", "threads", "compiler", "version"]
)
def test_what_the_time_depends_on_is_timed_again(change, tmp_path, monkeypatch):
    from kernelsweep.frontends.kernel_tuner import compilers, operation

    call = dict(rough=[0], answer=None)
    first, _ = tune(POSITIVE, **call)
    assert timestamps(tune(POSITIVE, **call)[0]) == timestamps(first)
    if change == "header":
        (tmp_path / "cost.h").write_text("#define COST 2\n")
    elif change == "threads":
        cores = operation.allowed_cores(None) + 1
        monkeypatch.setattr(operation, "allowed_cores", lambda most: cores)
    elif change == "compiler":
        monkeypatch.setattr(compilers, "banner_of", lambda program: "the next release")
    elif change == "version":
        monkeypatch.setattr(caches, "TIMING_VERSION", caches.TIMING_VERSION + 1)
    call |= {
        "argument": dict(n=32),
        "option": dict(compiler_options=["-O1"]),
        "iterations": dict(iterations=3),
    }.get(change, {})
    assert timestamps(tune(POSITIVE, **call)[0]) != timestamps(first)


def test_a_linked_file_that_has_changed_is_timed_again(tmp_path):
    def time_with(cost):
        (tmp_path / "cost.cc").write_text(f"int cost = {cost};")
        subprocess.run(["g++", "-fPIC", "-c", "cost.cc"], check=True)
        (result,), _ = tune(POSITIVE, rough=[0], compiler_options=["cost.o"])
        return result["time"]

    (tmp_path / "cost.h").write_text("extern int cost;\n#define COST cost\n")
    assert [time_with(1), time_with(2)] == pytest.approx([3, 6])


def test_an_observer_of_the_scripts_own_watches_again():
    from kernel_tuner.observers import BenchmarkObserver

    def reporting(value):
        class Reporter(BenchmarkObserver):
            def get_results(self):
                return {"seen": value}

        return Reporter()

    for value in (1, 2):
        (result,), _ = tune(POSITIVE, rough=[0], observers=[reporting(value)])
        assert result["seen"] == value


def test_the_values_of_kernel_tuners_own_observers_are_reused():
    from kernel_tuner.observers.register import RegisterObserver

    first, again = (tune(POSITIVE, rough=[0], observers=[RegisterObserver()])[0] for _ in "12")
    assert timestamps(again) == timestamps(first)
