"""Run a strategy over a space, within a budget of distinct configurations."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kernelsweep.records import Config, Trial

# Gives a trial for each configuration, in order. A batch is compiled ahead.
Evaluate = Callable[[Sequence[Config]], Iterator[Trial]]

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
    "random_sample",
    "simulated_annealing",
)


@dataclass(frozen=True)
class Space:
    parameters: dict[str, list[Any]]
    configs: list[Config]  # those that are allowed; the first is the untuned default


def search(space: Space, evaluate: Evaluate, strategy: str, budget: int, seed: int) -> None:
    """The default is always tried, and no configuration twice."""
    default, *others = space.configs
    if budget >= len(space.configs) and strategy in ("auto", "brute_force"):
        list(evaluate(space.configs))
    elif strategy == "auto" and budget < 16:
        list(evaluate([default, *random.Random(seed).sample(others, budget - 1)]))
    else:
        from kernelsweep.search.kernel_tuner_runner import run_strategy

        name = "genetic_algorithm" if strategy == "auto" else strategy
        run_strategy(space.parameters, space.configs, evaluate, name, budget, seed)
