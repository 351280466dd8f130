"""Search settings and metrics as people type them, and their mistakes."""

import pytest

from kernelsweep import Operation
from kernelsweep.config.settings import read_settings
from kernelsweep.config.targets import resolve_targets
from kernelsweep.core.errors import InputError
from kernelsweep.declaration.metrics import apply_metrics
from kernelsweep.search.objectives import Objective, goal_for
from kernelsweep.search.strategies import check_search, search_for, strategy_identity


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def op():
    op = Operation(sizes={"one": dict(n=1)})
    op.c("unused.c", tune=dict(A=[1, 2]))(lambda plan: None)
    return op


def check(op, **config):
    check_search(read_settings(config), [op], resolve_targets(["cpu"]))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (dict(strategy="anealing"), "did you mean 'dual_annealing'"),
        (dict(overrides={"x": {"strategy": "pos"}}), "did you mean 'pso'"),
        (dict(replay_strategies="auto,rand"), "unknown strategy 'rand'"),
        (dict(strategy="absent.py:Mine"), "absent.py does not exist"),
        (dict(strategy="diff_evo", strategy_options={"method": "best"}), "best not supported"),
        (dict(strategy="pso", strategy_options={"popsize": "many"}), "strategy pso"),
        (dict(objective="energi"), "did you mean 'energy'"),
        (dict(objective="time,energy"), "on NVIDIA GPUs only"),
    ],
)
def test_a_mistake_is_found_before_any_work(op, config, words):
    with pytest.raises(InputError, match=words):
        check(op, **config)


def test_a_mistake_in_a_users_strategy_has_its_line(op, tmp_path):
    (tmp_path / "mine.py").write_text("\nimport absent_module\n")
    with pytest.raises(InputError, match=r"mine\.py, line 2: ModuleNotFoundError"):
        check(op, strategy="mine.py")


def test_a_strategy_is_known_by_its_name_and_its_files_contents(tmp_path):
    assert strategy_identity("Diff-Evo") == "diff_evo"
    for file, text in dict(mine="", copy="", edited="# other\n").items():
        (tmp_path / f"{file}.py").write_text(text + "tune = other = lambda *given: None")
    assert strategy_identity("mine.py") == strategy_identity("copy.py")
    assert len({*map(strategy_identity, ["mine.py", "mine.py:other", "edited.py"])}) == 3


def test_a_goal_holds_only_the_metrics_that_its_objectives_need(op):
    op.metric("gain", "A / time_us", higher_is_better=True)
    op.metric("unrelated", "sqrt(n)")
    goal = goal_for(op, ["gain", "time"])
    assert goal.objectives == (Objective("gain", maximize=True), Objective("time_us"))
    assert [each.name for each in goal.metrics] == ["gain"] and not goal.observers


def test_options_are_read_from_text_and_stay_with_their_strategy():
    options = {"popsize": "1e1", "F": "0.5", "constraint_aware": "False", "method": "best1exp"}
    config = dict(
        strategy="Diff-Evo", strategy_options=options, overrides={"x": {"strategy": "pso"}}
    )
    settings = read_settings(config)
    how = search_for(settings)
    assert how.strategy == "diff_evo"
    assert repr(list(how.options.values())) == "[10, 0.5, False, 'best1exp']"
    assert search_for(settings.for_operation("x")).options == {}


@pytest.mark.parametrize(
    ("config", "budget"),
    [
        ({}, 40),
        (dict(strategy="brute_force"), None),
        (dict(strategy="brute_force", budget=9), 9),
        (dict(budget_seconds=5), None),
        (dict(strategy_options={"max_fevals": 90}), 90),
    ],
)
def test_the_suites_budget_holds_only_without_another(config, budget):
    assert search_for(read_settings(config)).most_configs(1000) == budget


@pytest.mark.parametrize(
    ("formula", "words"),
    [("flops / time", "did you mean 'time_us'"), ("speedup * A", "not known in a sweep")],
)
def test_a_metric_names_fields_that_exist(op, formula, words):
    op.metric("mine", formula)
    with pytest.raises(InputError, match=words):
        check(op, objective="mine")


@pytest.mark.parametrize("declaration", [("time_us", "1"), ("mine", "1 +"), (lambda n: n,)])
def test_a_bad_metric_is_refused(op, declaration):
    with pytest.raises(ValueError, match="metric"):
        op.metric(*declaration)


def test_an_expression_takes_large_powers_and_parts_of_dimensions(op):
    op.metric("mine", "n**2 * shape[1] + round(pi, ndigits=1) * (kind == 'a')")
    fields = {"n": 10**7, "shape": (1, 2), "kind": "a"}
    assert apply_metrics(op.metrics.values(), fields) == {"mine": 2e14 + 3.1}


def test_metrics_build_on_each_other_and_so_can_need_energy(op):
    op.metric("joules", "energy_mj / 1e3")
    op.metric("unrelated", "sqrt(n)")
    op.metric("delay product", lambda **fields: fields["joules"] * fields["time_us"])
    goal = goal_for(op, ["Delay Product"])
    assert goal.needs_energy
    assert not goal_for(op, ["unrelated"]).needs_energy
    values = apply_metrics(goal.metrics, {"energy_mj": 500.0, "time_us": 6.0})
    assert values == {"joules": 0.5, "delay product": 3.0}


def test_an_observer_that_would_set_clocks_is_refused(op):
    from kernel_tuner.observers.nvml import NVMLObserver

    with pytest.raises(ValueError, match="never changes a GPU's clocks"):
        op.observer(NVMLObserver(["core_freq"], use_locked_clocks=True))
