"""Strategies on made-up spaces, and the contract with the pinned Kernel Tuner."""

import inspect
import itertools
import math
import os
import random
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsweep.core.errors import InputError, MachineError
from kernelsweep.core.records import Status, Trial, config_text
from kernelsweep.declaration.problem import global_generators_kept
from kernelsweep.results.exchange.importing import read_recording
from kernelsweep.search import kernel_tuner_runner as adapter
from kernelsweep.search.auto import Experience
from kernelsweep.search.ledger import Search, Space
from kernelsweep.search.objectives import TIME, Objective, pareto_front
from kernelsweep.search.replay import RecordedSweep
from kernelsweep.search.strategies import STRATEGIES, search

NEED_MORE_PACKAGES = {"skopt", "pyatf_strategies"}
INSTALLED = sorted(set(STRATEGIES) - NEED_MORE_PACKAGES)
SIZE = Objective("size")


def space_of(where=lambda config: True, **parameters):
    points = itertools.product(*parameters.values())
    return Space(
        parameters, list(filter(where, (dict(zip(parameters, p, strict=True)) for p in points)))
    )


SPACE = space_of(
    lambda config: config["X"] * config["Y"] <= 1024,
    X=[256, 32, 64, 96, 128, 512],
    Y=[1, 2, 4, 8],
    TILE=[1, 2, 4, 8],
    TYPE=["float", "double"],
    STAGED=[False, True],
    FIXED=[3],
)


def measure(config):
    """A bowl, with a region that fails beside it."""
    if config["TILE"] == 8:
        return Trial(config, Status.COMPILE_ERROR)
    misses = math.log2(config["X"] / 128), math.log2(config["Y"] / 2), math.log2(config["TILE"] / 4)
    time_us = 10 + sum(miss**2 for miss in misses) + 3 * (config["TYPE"] == "double")
    time_us += not config["STAGED"]
    return Trial(config, Status.OK, time_us=time_us, extra={"size": config["X"] * config["TILE"]})


def evaluate(configs):
    return map(measure, configs)


def best(trials):
    return min(map(TIME.cost, trials))


def test_kernel_tuner_has_the_interface_that_we_build_on():
    assert {"auto", *adapter.strategy_map} == set(STRATEGIES)
    assert adapter.Runner.__abstractmethods__ == {"run", "get_device_info", "get_environment"}
    assert "from_cache" in inspect.signature(adapter.Searchspace).parameters
    assert {"popsize", "mutation_chance"} <= adapter.option_names("genetic_algorithm")
    budget = adapter.util.TuningBudget(time_limit=1e6, max_fevals=2)
    budget.num_fevals = 2
    with pytest.raises(adapter.util.StopCriterionReached):
        budget.raise_exception_if_done()
    failed = {"__error__": adapter.util.RuntimeFailedConfig()}
    assert adapter.util.get_result_cost(failed, ["a"], [True])[0] > 1e300
    assert adapter.util.get_result_cost({"a": 2, "b": 3}, ["a", "b"], [True, False]) == [-2, 3]


@pytest.mark.parametrize(
    ("module", "loads_torch"),
    [("kernel_tuner", True), ("kernelsweep.search.kernel_tuner_import", False)],
)
def test_pytorch_has_to_be_hidden_from_kernel_tuner(module, loads_torch, tmp_path):
    """Once Kernel Tuner no longer loads it, stop hiding it."""
    (tmp_path / "torch.py").write_text("class Tensor: ...")
    code = f"import sys, {module}; print('torch' in sys.modules); import torch"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said.split() == [str(loads_torch)]


@pytest.mark.parametrize("strategy", ["bayes_opt", "diff_evo"])
def test_kernel_tuners_samplers_need_more_than_the_global_seeds(strategy, monkeypatch):
    """Once they do not, stop replacing NumPy's `default_rng`."""

    @contextmanager
    def global_seeds(seed):
        with global_generators_kept():
            random.seed(seed), np.random.seed(seed)
            yield

    monkeypatch.setattr(adapter, "seeded", global_seeds)
    how = Search(strategy, budget=12)
    assert search(SPACE, evaluate, how) != search(SPACE, evaluate, how)


@pytest.mark.parametrize("strategy", INSTALLED)
def test_a_strategy_spends_its_budget_on_distinct_configurations_repeatably(strategy):
    def tried(seed):
        how = Search(strategy, budget=24, seed=seed)
        return [trial.config for trial in search(SPACE, evaluate, how, SPACE.configs[:1])]

    configs = tried(1)
    assert len({config_text(config) for config in configs}) == len(configs) == 24
    assert configs[0] == SPACE.configs[0]
    assert all(config in SPACE.configs for config in configs)
    assert tried(1) == configs
    assert strategy == "brute_force" or tried(2) != configs


@pytest.mark.parametrize("strategy", INSTALLED)
def test_a_strategy_copes_with_a_tiny_space_in_which_all_fails(strategy):
    tiny = space_of(A=[4, 1, 2], B=["x", "y"])

    def fail(configs):
        return (Trial(config, Status.WRONG) for config in configs)

    assert len(search(tiny, fail, Search(strategy, budget=3))) == 3
    assert len(search(tiny, fail, Search(strategy, budget=1000))) == 6


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        *(("bayes_opt", {"method": name, "popsize": 8}) for name in ("ei", "poi", "lcb", "multi")),
        ("genetic_algorithm", {"popsize": 6, "method": "uniform"}),
        ("diff_evo", {"popsize": 2, "method": "rand1exp"}),
        ("greedy_ils", {"neighbor": "adjacent"}),
    ],
)
def test_options_steer_the_search(strategy, options):
    steered = search(SPACE, evaluate, Search(strategy, options, budget=14))
    assert len(steered) == 14
    assert steered != search(SPACE, evaluate, Search(strategy, budget=14))


@pytest.mark.parametrize(
    ("how", "count"),
    [
        (Search("pso", {"max_fevals": 7}), 7),
        (Search("random_sample", {"fraction": 0.25}), len(SPACE) // 4),
        (Search("brute_force"), len(SPACE)),
        (Search("auto", seconds=2.05), 21),
        (Search("simulated_annealing", seconds=2.05), 21),
        (Search("brute_force", {"time_limit": 1e-9}), 1),
    ],
)
def test_each_kind_of_budget_is_kept(how, count):
    ended = []

    def slowly(configs):
        for config in configs:
            ended.append(config)
            yield measure(config)

    assert len(search(SPACE, slowly, how, clock=lambda: len(ended) / 10)) == len(ended) == count


@pytest.mark.parametrize(
    ("how", "words"),
    [
        (Search("genetic"), "did you mean 'genetic_algorithm'"),
        (Search("pso", {"popsiz": 3}), "did you mean 'popsize'"),
        (Search("auto", {"popsize": 3}), "unknown option of auto"),
        (Search("pso", {"max_fevals": "many"}), "must be a number"),
        (Search("bayes_opt", {"method": "best"}, budget=30), "must be one of"),
    ],
)
def test_a_bad_choice_is_named(how, words):
    with pytest.raises(InputError, match=words):
        search(SPACE, evaluate, how)


def test_a_fault_of_the_machine_passes_through_a_strategy_that_swallows_errors():
    def stubborn(cost, searchspace):
        for point in searchspace.list:
            with pytest.raises(Exception):  # noqa: B017
                cost(point)

    def broken(configs):
        raise MachineError("no driver")

    with pytest.raises(MachineError):
        search(SPACE, broken, Search(stubborn, budget=5))


def test_the_callers_random_numbers_are_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.default_rng
    search(SPACE, evaluate, Search("pso", budget=5))
    assert (random.getstate(), np.random.get_state()[1].tolist(), np.random.default_rng) == before


@pytest.mark.parametrize("strategy", ["simulated_annealing", "greedy_mls", "nsga2"])
def test_most_configurations_of_a_one_at_a_time_strategy_are_compiled_ahead(strategy):
    offered, early, foreseen = [], [], []

    def watch(configs):
        foreseen.extend(config in early for config in configs)
        early[:] = offered
        return evaluate(configs)

    how = Search(strategy, budget=40)
    trials = search(SPACE, watch, how, compile_ahead=offered.extend)
    assert sum(foreseen) >= 24
    assert trials == search(SPACE, evaluate, how)


def test_auto_nears_the_optimum_in_three_batches_and_avoids_what_fails():
    for seed in range(10):
        batches = []

        def watch(configs, batches=batches):
            batches.append(len(configs))
            return evaluate(configs)

        trials = search(SPACE, watch, Search(budget=40, seed=seed))
        assert batches == [14, 13, 13]
        assert best(trials) < 10.2  # only 2 configurations are
        assert sum(not trial.ok for trial in trials[14:]) <= 3  # a quarter of the space fails


def test_auto_opens_a_later_size_with_what_is_compiled():
    earlier = search(SPACE, evaluate, Search(budget=40))
    later = search(SPACE, evaluate, Search(budget=40, seed=1), experience=Experience([], [earlier]))
    assert later[0].time_us == best(earlier)
    assert all(trial in earlier for trial in later[:12])


def test_auto_copes_with_a_large_space_and_with_negative_values():
    large = space_of(A=range(-200, 200), B=range(1, 51), C=[0.5, "text"])

    def height(configs):
        for c in configs:
            yield Trial(c, Status.OK, extra={"height": -abs(c["A"] - 70) - abs(c["B"] - 9)})

    how = Search(budget=96, objectives=[Objective("height", maximize=True)])
    assert max(trial.extra["height"] for trial in search(large, height, how)) >= -4


@pytest.mark.parametrize("strategy", ["auto", "nsga2", "nsga3"])
def test_several_objectives_give_a_better_front_than_chance(strategy):
    def on_front(name):
        found = [
            search(SPACE, evaluate, Search(name, {}, 80, None, both, seed)) for seed in range(3)
        ]
        return sum(trial in front for trials in found for trial in trials)

    both = [TIME, SIZE]
    front = pareto_front(list(evaluate(SPACE.configs)), both)
    assert on_front(strategy) > on_front("random_sample")


def test_a_strategy_for_one_objective_follows_the_first():
    def tried(*objectives):
        return search(SPACE, evaluate, Search("simulated_annealing", {}, 20, None, objectives))

    assert tried(SIZE, TIME) == tried(SIZE) != tried(TIME)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5))))
def test_the_front_holds_exactly_what_nothing_beats(pairs):
    trials = [Trial({}, Status.OK, time_us=time, extra={"size": size}) for time, size in pairs]
    unbeaten = [
        a for a in pairs if not any(b[0] <= a[0] and b[1] <= a[1] and b != a for b in pairs)
    ]
    front = pareto_front([*trials, Trial({}, Status.WRONG)], [TIME, SIZE])
    assert [(trial.time_us, trial.extra["size"]) for trial in front] == sorted(unbeaten)


@pytest.mark.skipif("KERNELSWEEP_TEST_DATA" not in os.environ, reason="needs recorded sweeps")
def test_auto_nears_the_optimum_of_a_recorded_convolution():
    path = Path(os.environ["KERNELSWEEP_TEST_DATA"]) / "kt_convolution_A100_2023.json.gz"
    trials = read_recording(path).trials
    sweep = RecordedSweep({}, [config_text(t.config) for t in trials], list(map(TIME.cost, trials)))
    reached = [sweep.replay(Search(seed=seed))[217] for seed in range(20)]
    assert np.mean(reached) >= 0.98
    assert min(reached) >= 0.9


@pytest.mark.parametrize("strategy", INSTALLED)
def test_configurations_without_neighbours(strategy):
    diagonal = space_of(lambda config: config["A"] == config["B"], A=range(30), B=range(30))

    def by_position(configs):
        return (Trial(config, Status.OK, time_us=1.0 + config["A"] % 7) for config in configs)

    trials = search(diagonal, by_position, Search(strategy, budget=10))
    assert 1 < len({trial.config["A"] for trial in trials}) == len(trials) <= 10
