"""Run a strategy over a space, within a budget of distinct configurations or of seconds."""

import math
import time
from collections.abc import Callable, Sequence
from numbers import Real

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.records import Config, Trial
from kernelsweep.search.auto import Experience, run_auto
from kernelsweep.search.ledger import CompileAhead, Evaluate, Ledger, Search, Space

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
