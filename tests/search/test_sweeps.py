"""Objectives, metrics, observers and the optional targets, through the command line."""

import json
import re
import shutil

import pandas as pd
import pytest
from projects import Project

from kernelsweep.results.measurements import Measurement

SOURCE = """
void scale(float *y, const float *x, int n) {
    for (int i = 0; i < n; i++) y[i] = 2 * x[i];
}
"""
OPERATION = '''
"""Twice a vector."""
import time
import numpy as np
from kernelsweep import Operation

op = Operation(sizes={"small": dict(n=2**17), "large": dict(n=2**18)}, flops=lambda n: n)

@op.inputs
def inputs(rng, n):
    return dict(x=rng.random(n, np.float32))

@op.reference(y=np.float32)
def reference(x):
    return dict(y=2 * x)

@op.c("scale.c", tune=dict(A=[2, 1, 3], B=[1, 2]))
def loop(plan, x, y, n, A, B):
    plan.require((A, B) != (3, 2), "too large")
    plan.launch("scale", y, x, n)

@op.baseline
def numpy_scale(xp, x, y):
    xp.multiply(x, 2, out=y)

@op.observer
class Counter:
    def __init__(self):
        self.hooks, self.begun = [], time.perf_counter()
    def before_start(self):
        self.hooks.append("b")
    def after_start(self):
        self.hooks.append("s")
    def after_finish(self):
        self.hooks.append("f")
    def get_results(self):
        hooks, self.hooks = "".join(self.hooks), []
        return {"hooks": hooks, "status": np.arange(2), "call_ms": self.dev.last_execution_time}
    def register_device(self, dev):
        self.dev = dev

op.metric("GFLOP/s", "flops / time_us / 1e3")
op.metric("area", "A * B")
op.metric("fragile", lambda A: 1 / (A - 1))

@op.metric(higher_is_better=True)
def gain(area, B):
    return area - 1.5 * B
'''
SWEEPS = "results/*/scale/tune-*/[0-9]*.json"
OWN_STRATEGY = """
class Backwards:
    def __call__(self, cost, searchspace):
        for point in searchspace.sorted_list()[::-1]:
            cost(point)
"""


def declare(project):
    project.write("kernels/scale/scale.c", SOURCE)
    project.write("kernels/scale/operation.py", OPERATION)
    project.write("mine.py", OWN_STRATEGY)
    project.write(
        "config/config.yaml",
        """
        objective: [gain, area]
        replay_strategies: [auto, genetic_algorithm, "mine.py:Backwards"]
        replay_seeds: 3
        """,
    )
    return project


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = declare(Project(tmp_path_factory.mktemp("sweeps")))
    return project, project.run("energy", "profile", "strategies")


@pytest.fixture
def copy(finished, tmp_path):
    return Project(shutil.copytree(finished[0].folder, tmp_path / "copy"))


def swept(project):
    trials = project.table("trials").query("implementation == 'loop' and size == 'small'")
    return trials.set_index(trials["config"].map(lambda text: tuple(json.loads(text).values())))


def would_sweep(project, **config):
    said = project.run("tune", "--dry-run", **config)
    return bool(re.search(r"^tune_job +\d", said, re.MULTILINE))  # in the table of jobs


def test_the_first_objective_picks_the_winner(finished):
    winners = finished[0].table("summary").query("kind == 'kernel'")
    assert set(winners["config"]) == {'{"A": 3, "B": 1}'}
    assert set(winners["objective"]) == {'{"gain": "max", "area": "min"}'}


def test_the_pareto_front_is_marked(finished):
    front = swept(finished[0])["pareto"]
    assert front.dropna().to_dict() == {
        **dict.fromkeys([(1, 1), (2, 1), (3, 1)], True),
        **dict.fromkeys([(1, 2), (2, 2)], False),
    }


def test_metrics_become_columns(finished):
    project, said = finished
    summary, trials = project.table("summary"), swept(project)
    assert list(summary["GFLOP/s"]) == pytest.approx(list(summary.flops / summary.time_us / 1e3))
    assert summary.query("kind == 'baseline'")["area"].isna().all()
    assert trials["fragile"][3, 1] == 0.5
    assert pd.isna(trials["fragile"][1, 1])
    assert "fragile: ZeroDivisionError" in trials["metric_note"][1, 1]
    assert "ZeroDivisionError" in said


def test_observers_see_each_call_and_take_no_column_of_ours(finished):
    for table in ("trials", "summary"):
        rows = finished[0].table(table).query("status == 'ok' and implementation == 'loop'")
        assert set(rows["hooks"]) == {"bsf" * 7}
        assert set(rows["observed_status"]) == {"[0, 1]"}
        assert (rows["call_ms"] > 0).all()


def test_a_cpu_has_reasons_in_place_of_energy_and_profile(finished):
    project, said = finished
    summary = project.table("summary")
    assert summary[["energy_mj", "power_w", "idle_power_w"]].isna().all(axis=None)
    assert summary["energy_note"].str.contains("NVIDIA GPUs only").all()
    assert "Energy: 0 of 4 measured" in said
    assert "Not profiled: Nsight Compute profiles CUDA kernels" in said


def test_exhaustive_sweeps_are_replayed(finished):
    project, _ = finished
    replays = project.table("strategies")
    runs = replays.groupby(["size", "strategy", "seed"])
    assert set(replays["strategy"]) == {"auto", "genetic_algorithm", "Backwards"}
    assert runs["evaluations"].agg(list).tolist() == [[1, 2, 3]] * 18
    times = swept(project)["time_us"]
    backwards = runs.get_group(("small", "Backwards", 0))["fraction_of_optimum"]
    assert list(backwards[:2]) == [0, pytest.approx(times.min() / times[3, 1])]
    assert "Backwards" in (project.folder / "reports/strategies.html").read_text()


def test_only_a_metric_that_an_objective_needs_sweeps_again(copy):
    copy.write("kernels/scale/operation.py", OPERATION.replace("1 / (A - 1)", "A + 1"))
    assert "scale loop:" not in copy.run("tables")
    assert swept(copy)["fragile"][1, 1] == 2
    assert len(copy.table("strategies"))
    copy.write("kernels/scale/operation.py", OPERATION.replace("A * B", "A + B"))
    assert would_sweep(copy)


def test_an_operation_can_have_a_strategy_of_the_users_own(copy):
    overrides = '{scale: {strategy: "mine.py:Backwards", budget: 3}}'
    copy.run("tables", strategy="pso", strategy_options="{popsize: 5}", overrides=overrides)
    assert list(swept(copy).sort_values("order").index) == [(2, 1), (3, 2), (3, 1)]
    assert not (copy.folder / "results/strategies.parquet").exists()


def test_published_winners_open_the_sweep_but_do_not_repeat_it(copy):
    def publish(config):
        table = copy.table("summary").assign(config=json.dumps(config))
        (folder := copy.folder / "results/published/other").mkdir(parents=True, exist_ok=True)
        table.to_parquet(folder / "summary.parquet")

    publish({"A": 1, "B": 2, "DROPPED": 7})
    assert not would_sweep(copy)
    copy.run("tables", budget=2)
    assert list(swept(copy).sort_values("order").index) == [(2, 1), (1, 2)]
    publish({"A": 3, "B": 1})
    assert not would_sweep(copy, budget=2)


def test_a_killed_sweep_resumes_the_same_search(copy):
    """The observer logs each trial, and ends its job during the third."""
    killer = """
@op.observer
class Killer:
    def register_configuration(self, config):
        import json, os
        with open("tried", "a") as file:
            print(json.dumps(config), file=file)
        if len(open("tried").readlines()) == 3:
            os._exit(9)
    def get_results(self):
        return {}
"""
    copy.write("kernels/scale/operation.py", OPERATION + killer)
    chosen = dict(strategy="simulated_annealing", budget=5, budget_seconds=1000, objective="time")
    earlier = set(copy.folder.glob(SWEEPS))
    copy.run("tune", status=1, **chosen)
    copy.run("tune", **chosen)
    sweeps = [Measurement.read(path) for path in set(copy.folder.glob(SWEEPS)) - earlier]
    trials = [row for each in sweeps for row in each.rows["trials"]]
    rows = sorted(trials, key=lambda row: (row["size"] != "small", row["order"]))
    right = [row["config"] for row in rows if row["status"] == "ok"]
    assert (copy.folder / "tried").read_text().splitlines() == right[:3] + right[2:]


def test_another_machines_sweeps_are_replayed_without_measuring(copy):
    (own,) = copy.folder.glob("results/cpu*")
    shutil.rmtree(own)
    (copy.folder / "results/strategies.parquet").unlink()
    copy.run("strategies", replay_strategies="random_sample", replay_seeds=2)
    assert set(copy.table("strategies")["strategy"]) == {"auto", "random_sample"}
    assert not own.exists()
