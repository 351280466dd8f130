"""Kernel Tuner's strategies and search spaces, with our executor behind its `Runner` interface."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kernelsweep.records import Config, Trial

# Kernel Tuner imports PyTorch where it can, which takes seconds.
_torch = sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
from constraint import FunctionConstraint  # noqa: E402
from kernel_tuner import util  # noqa: E402
from kernel_tuner.interface import Options, strategy_map  # noqa: E402
from kernel_tuner.runners.runner import Runner  # noqa: E402
from kernel_tuner.searchspace import Searchspace  # noqa: E402

if _torch is None:
    del sys.modules["torch"]

MOST_REVISITS = 2000  # in a row: the population has converged


class ExecutorRunner(Runner):
    def __init__(
        self, names: list[str], evaluate: Callable[[Sequence[Config]], Iterator[Trial]], budget: Any
    ) -> None:
        super().__init__()
        self._names, self._evaluate, self._budget = names, evaluate, budget
        self._results: dict[tuple[Any, ...], dict[str, Any]] = {}
        self._revisits = 0

    def get_device_info(self) -> dict[str, Any]:
        return {}

    def get_environment(self, tuning_options: Any) -> dict[str, Any]:
        return {}

    def run(self, parameter_space: Any, tuning_options: Any) -> list[dict[str, Any] | None]:
        points = [tuple(np.array(v).item() for v in point) for point in parameter_space]
        fresh = [point for point in dict.fromkeys(points) if point not in self._results]
        fresh = fresh[: self._budget.get_evaluations_remaining()]
        self._revisits = 0 if fresh else self._revisits + max(len(points), 1)
        if self._revisits > MOST_REVISITS:
            raise util.StopCriterionReached("converged")
        configs = [dict(zip(self._names, point, strict=True)) for point in fresh]
        for point, trial in zip(fresh, self._evaluate(configs), strict=True):
            outcome = {"time": trial.time_us} if trial.ok else {"__error__": util.InvalidConfig()}
            self._results[point] = {**trial.config, **outcome}
            self._budget.add_evaluations(1)
        return [self._results.get(point) for point in points]


def run_strategy(
    parameters: dict[str, list[Any]],
    configs: list[Config],
    evaluate: Callable[[Sequence[Config]], Iterator[Trial]],
    strategy: str,
    budget: int,
    seed: int,
) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    allowed = {tuple(config.values()) for config in configs}
    restrictions = [FunctionConstraint(lambda *point: point in allowed)]
    space = Searchspace(parameters, restrictions, sys.maxsize, block_size_names=[])
    budget = min(budget, len(configs))
    options = Options(
        tune_params=parameters,
        restrictions=restrictions,
        restrictions_unmodified=restrictions,
        strategy=strategy,
        strategy_options=Options(),
        objective=["time"],
        objective_higher_is_better=[False],
        verbose=False,
        seed=seed,
        metrics=None,
        cache={},
        cachefile=None,
        max_fevals=budget,
        simulation_mode=False,
        budget=util.TuningBudget(max_fevals=budget),
    )
    runner = ExecutorRunner(list(parameters), evaluate, options.budget)
    runner.run([tuple(configs[0].values())], options)
    with suppress(util.StopCriterionReached):
        strategy_map[strategy].tune(space, runner, options)
