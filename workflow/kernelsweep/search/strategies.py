"""Run a strategy over a space within a budget, and read and check the settings that choose it."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.config.expressions import ANSWERS
from kernelsweep.config.settings import Settings, choose
from kernelsweep.config.targets import Target
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import digest, file_digest, read_text
from kernelsweep.core.records import Config, Status, Trial
from kernelsweep.declaration.catalogue import located
from kernelsweep.declaration.operation import Operation
from kernelsweep.search.auto import Experience, run_auto
from kernelsweep.search.ledger import CompileAhead, Evaluate, Ledger, Search, Space
from kernelsweep.search.objectives import TIME, Objective, check_metrics, goal_for

STRATEGIES = (
    "auto",
    "adaptive_tabu_greywolf",
    "basinhopping",
    "bayes_opt",
    "brute_force",
    "diff_evo",
    "dual_annealing",
    "firefly_algorithm",
    "genetic_algorithm",
    "greedy_ils",
    "greedy_mls",
    "hybrid_vndx",
    "minimize",
    "mls",
    "nsga2",
    "nsga3",
    "ordered_greedy_mls",
    "pso",
    "pyatf_strategies",
    "random_sample",
    "simulated_annealing",
    "skopt",
)
LIMIT_OPTIONS = ("max_fevals", "time_limit")  # Kernel Tuner's names for the two budgets
WORDS = {"null": None, "none": None} | {word: ANSWERS[word] for word in ANSWERS if word.isalpha()}
BOUND_TO_THE_PROBLEM = ("x0", "order", "ref_dirs_list")


def search(
    space: Space,
    evaluate: Evaluate,
    how: Search,
    first: Sequence[Config] = (),
    compile_ahead: CompileAhead | None = None,
    experience: Experience | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> list[Trial]:
    """The trials in the order of trying, which begins with `first`. Only `auto` uses
    `experience`."""
    check_options(how)
    budget, seconds = how.most_configs(len(space)), how.most_seconds()
    ledger = Ledger(space, evaluate, how, clock)
    opening = [space.nearest(config) for config in first]
    affordable = (budget or how.strategy == "auto") and ledger.budget == len(space) and not seconds
    if how.strategy == "brute_force" or len(space) < 2 or (affordable and how.is_built_in):
        ledger.run([*opening, *range(len(space))])
    elif how.strategy == "auto":
        run_auto(ledger, opening, experience or Experience())
    else:
        from kernelsweep.search.kernel_tuner_runner import run_strategy

        run_strategy(ledger, opening, compile_ahead)
    return list(ledger.trials.values())


def check_options(how: Search) -> None:
    """Refuse an unknown strategy or option. Those of a user's own strategy are its business."""
    for limit in (*LIMIT_OPTIONS, "fraction"):
        value = how.options.get(limit)
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"strategy_options: {limit} must be a number above 0, not {value!r}")
    if not how.is_built_in:
        return
    if how.strategy not in STRATEGIES:
        raise InputError(unknown_name("strategy", how.strategy, STRATEGIES))
    known = set(LIMIT_OPTIONS)
    if how.strategy != "auto" and set(how.options) - known:
        from kernelsweep.search.kernel_tuner_runner import option_names

        known |= option_names(how.strategy)
    for option in how.options:
        if option not in known:
            raise InputError(unknown_name(f"option of {how.strategy}", option, known))


def search_for(settings: Settings, objectives: Sequence[Objective] = (TIME,)) -> Search:
    """The suite's budget holds only where the user has set no limit of any kind."""
    strategy, options = strategy_named(settings.strategy), _as_meant(settings.strategy_options)
    limited = settings.budget_seconds or options.keys() & {*LIMIT_OPTIONS, "fraction"}
    budget = settings.budget if limited or strategy == "brute_force" else settings.sweep_budget
    return Search(strategy, options, budget, settings.budget_seconds, objectives, settings.seed)


def strategy_named(typed: str) -> Any:
    path, name = _file_and_name(typed)
    return _load(path, name) if path else choose("strategy", typed, STRATEGIES)


def strategy_identity(typed: str) -> str | tuple[str, str]:
    """For a job's key: a built-in's name, or the name in the user's file and that file's digest."""
    strategy, (path, name) = strategy_named(typed), _file_and_name(typed)
    return (name or "tune", file_digest(path)) if path else strategy


def search_identity(settings: Settings) -> object:
    """All that the user gave to steer a sweep, apart from the objectives."""
    how = search_for(settings)
    return strategy_identity(settings.strategy), how.options, how.budget, how.seconds


def replay_identity(settings: Settings) -> object:
    """All that steers a replay."""
    everyone = {"": settings} | {name: settings.for_operation(name) for name in settings.overrides}
    own = {
        name: (strategy_identity(each.strategy), each.strategy_options, each.budget)
        for name, each in everyone.items()
    }
    listed = [strategy_identity(name) for name in settings.replay_strategies]
    return own, listed, settings.seed, settings.replay_seeds


def check_search(
    settings: Settings, operations: Sequence[Operation], targets: Sequence[Target]
) -> None:
    for name in settings.replay_strategies:
        strategy_named(name)
    everyone = [settings, *map(settings.for_operation, settings.overrides)]
    for own in {digest(each.strategy, each.strategy_options): each for each in everyone}.values():
        _rehearse(search_for(own))
    for operation in operations:
        goal = goal_for(operation, settings.for_operation(operation.name).objective)
        check_metrics(operation, goal)
        on_cpu = any(each.kind == "cpu" for each in targets) and operation.implementations_on("cpu")
        if goal.needs_energy and on_cpu:
            raise InputError(
                f"{operation.name}: the objective needs energy, which is read from NVML and so "
                "on NVIDIA GPUs only; choose another objective, or devices=[gpu]"
            )


def _rehearse(how: Search) -> None:
    """Only Kernel Tuner knows which values an option takes, so try them on a made-up space."""
    check_options(how)
    if how.is_built_in and (how.options or how.strategy in ("skopt", "pyatf_strategies")):
        unbound = how.options.keys() - {*BOUND_TO_THE_PROBLEM, *LIMIT_OPTIONS, "fraction"}
        options = {name: how.options[name] for name in unbound}
        configs = [{"a": a, "b": b} for a in range(24) for b in range(24)]
        search(
            Space({"a": range(24), "b": range(24)}, configs),
            lambda batch: (Trial(c, Status.OK, time_us=1.0 + c["a"] + c["b"]) for c in batch),
            Search(how.strategy, options, budget=60 if options else 2),
        )


def _file_and_name(typed: str) -> tuple[Path | None, str]:
    file, _, name = typed.rpartition(":") if ".py:" in typed else (typed, "", "")
    return (Path(file).expanduser().absolute() if file.endswith(".py") else None), name.strip()


@cache
def _load(path: Path, name: str) -> Any:
    if not path.is_file():
        raise InputError(f"strategy: {path} does not exist")
    module = sys.modules[f"_strategy_{digest(path)}"] = ModuleType(f"_strategy_{digest(path)}")
    module.__file__ = str(path)
    with located(path.parent):
        exec(compile(read_text(path), path, "exec"), vars(module))
        if name and name not in vars(module):
            raise InputError(f"{path}: {unknown_name('strategy', name, vars(module))}")
        found = vars(module)[name] if name else module
        strategy = found() if isinstance(found, type) else found
    if not (hasattr(strategy, "tune") or callable(strategy)):
        raise InputError(
            f"strategy: {name or path} has no tune(searchspace, runner, options), "
            "and cannot be called with (cost_function, searchspace)"
        )
    return strategy


def _as_meant(typed: Any) -> Any:
    """The options' values come as text."""
    if isinstance(typed, dict):
        return {name: _as_meant(value) for name, value in typed.items()}
    if isinstance(typed, list):
        return [_as_meant(value) for value in typed]
    if not isinstance(typed, str):
        return typed
    with suppress(ValueError):
        number = float(typed)
        return int(number) if number.is_integer() and "." not in typed else number
    return WORDS.get(typed.casefold(), typed)
