import json

import pandas as pd
import pytest
from report import synthetic
from report.synthetic import result

from kernelsweep.results.analysis import correctness, standings
from kernelsweep.results.analysis.results import Results
from kernelsweep.results.analysis.sweeps import find_races, find_sweeps


def results_of(**tables):
    return Results.from_tables({name: pd.DataFrame(rows) for name, rows in tables.items()})


def sweeps_of(**tables):
    results = results_of(**tables)
    return find_sweeps(standings.find_contests(results), results.trials)


def baseline(name, time_us, **columns):
    return result(implementation=name, kind="baseline", time_us=time_us, **columns)


def test_only_correct_kernels_win_and_only_correct_rivals_are_compared_with():
    rows = [
        result(),
        result(implementation="cheat", status="wrong", time_us=1.0),
        result(implementation="unchecked", error=None, time_us=2.0),
        baseline("library", 150.0),
        baseline("slow", 900.0),
        baseline("unranked", 10.0, rival=False),
        baseline("faulty", 5.0, status="wrong"),
    ]
    (contest,) = standings.find_contests(results_of(summary=rows))
    assert (contest.winner["implementation"], contest.speedup) == ("fast", 1.5)


@pytest.mark.parametrize(
    ("theirs", "spread", "verdict"),
    [(100.9, 0, "same"), (102, 0, "faster"), (98, 0, "slower"), (104, 0.05, "same")],
)
def test_a_gap_within_noise_is_a_tie(theirs, spread, verdict):
    rows = [result(spread=spread), baseline("library", theirs, spread=spread)]
    assert standings.find_contests(results_of(summary=rows))[0].verdict == verdict


def test_sizes_are_ordered_by_their_data_not_their_labels():
    rows = [result(size="16M", bytes=16e6), result(size="2M", bytes=2e6)]
    contests = standings.find_contests(results_of(summary=rows))
    assert [contest.size for contest in contests] == ["2M", "16M"]


def test_a_weak_parameter_is_told_from_an_idle_one():
    sweep = sweeps_of(**synthetic.run(["scale"]))[0]
    # Log time is 0.5 log BLOCK and 0.1 log UNROLL, over equal ranges: variances are 25 to 1.
    expected = {"BLOCK": 25 / 26, "UNROLL": 1 / 26, "IDLE": 0}
    assert sweep.importance == pytest.approx(expected, abs=0.01)
    grid = sweep.strongest_pair()
    assert (grid.parameters, grid.rows) == (("BLOCK", "UNROLL"), ["64", "128", "256", "512"])
    assert grid.slowdowns[0][3] == pytest.approx(8**0.6, rel=0.02)


def test_the_cost_of_another_sizes_winner():
    def row(size, block, time_us):
        return result(size=size, config=json.dumps({"BLOCK": block}), time_us=time_us)

    winners = [row("small", 32, 1.0), row("large", 256, 100.0)]
    small, large = sweeps_of(summary=winners, trials=[*winners, row("large", 32, 140.0)])
    assert large.cost_of(small) == 1.4
    assert small.cost_of(large) is None


def test_failures_that_differ_only_in_numbers_are_one_cause():
    def wrong(block, **columns):
        config, message = json.dumps({"BLOCK": block}), f"y[{block}] is off by 1.{block}e-02"
        return result(status="wrong", config=config, message=message, **columns)

    trials = [wrong(32), wrong(64), wrong(128, origin="imported"), result(status="skipped")]
    results = results_of(trials=trials, summary=[wrong(32)])
    (cause,) = correctness.failures(correctness.outcomes(results))
    assert (cause.count, cause.stages) == (2, ["sweep", "final"])


def test_a_search_that_stops_early_keeps_its_best():
    steps = [(0, 1, 0.5), (0, 2, 1.0), (1, 1, 0.2), (1, 2, 0.4), (1, 3, 0.6)]
    table = pd.DataFrame(steps, columns=["seed", "evaluations", "fraction_of_optimum"])
    (race,) = find_races(table.assign(**result(), strategy="auto"))
    assert race.curves[0].mean == pytest.approx([0.35, 0.7, 0.8])
    assert race.curves[0].worst == 0.6
