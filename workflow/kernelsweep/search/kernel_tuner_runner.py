"""Kernel Tuner's strategies, with a ledger behind its `Runner` interface."""

import random
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from kernelsweep.core.errors import InputError, describe
from kernelsweep.core.records import Config, Row, Status, Trial
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.problem import global_generators_kept
from kernelsweep.search.kernel_tuner_import import (
    OptAlgWrapper,
    Options,
    Runner,
    Searchspace,
    strategy_map,
    util,
)
from kernelsweep.search.ledger import CompileAhead, Ledger, Search, Space

LOOKAHEAD = 16  # configurations
LONGEST_REHEARSAL_SECONDS = 0.5
MOST_REVISITS = 2000  # in a row, without a new configuration: the search has converged
MOST_VAIN_STARTS = 3
HUGE_COST = 1e20
MULTI_OBJECTIVE = ("nsga2", "nsga3")
COMMON_OPTIONS = {"x0", "searchspace_construction_options"}


class _EvaluationFailed(BaseException):
    """Carries an exception of ours through a strategy, which might swallow or mislabel it."""


class _Budget(util.TuningBudget):
    """Reads the ledger, whose clock a resumed sweep replays."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.how.most_seconds(), ledger.budget)
        self._ledger = ledger

    def get_time_spent(self) -> timedelta:
        return timedelta(seconds=self._ledger.elapsed)


class Lookahead:
    """Have the likely next configurations of a one-at-a-time strategy compiled.

    A seeded strategy can be rehearsed: run again from its start on the results so far, with poor
    results made up for the rest. Where that is slow, or may have side effects, the guess is the
    neighbours of the best configuration.
    """

    def __init__(self, ledger: Ledger, opening: Sequence[int], compile_ahead: CompileAhead) -> None:
        self._ledger, self._opening, self._compile_ahead = ledger, opening, compile_ahead
        self._rehearses = ledger.how.is_built_in
        self._expected: list[int] = []

    def __call__(self, wanted: list[int]) -> None:
        self._offer(wanted)  # first, so that they compile during the rehearsal
        if wanted[-1] not in self._expected:
            self._expected = self._rehearse() if self._rehearses else self._neighbours()
        self._offer(self._ledger.untried(self._expected)[: self._ledger.room])

    def _offer(self, positions: list[int]) -> None:
        self._compile_ahead([self._ledger.space.configs[position] for position in positions])

    def _rehearse(self) -> list[int]:
        real, begun = self._ledger, time.monotonic()
        right = [trial for trial in real.trials.values() if trial.ok]
        anything = Trial({}, Status.OK, extra={each.column: 1.0 for each in real.objectives})
        poor = max(right, key=real.objectives[0].cost, default=anything)

        def pretend(configs: Sequence[Config]) -> Iterator[Trial]:
            for config in configs:
                # The first rehearsal pays for the strategy's imports.
                if real.trials and time.monotonic() - begun > LONGEST_REHEARSAL_SECONDS:
                    self._rehearses = False
                    raise util.StopCriterionReached("too slow")
                if len(rehearsal.trials) > len(real.trials) + LOOKAHEAD:
                    raise util.StopCriterionReached("far enough")
                yield real.trials.get(real.space.nearest(config), poor)

        rehearsal = Ledger(real.space, pretend, real.how, clock=lambda: 0.0)
        with suppress(Exception):  # made-up results may also trip the strategy; it is only a guess
            run_strategy(rehearsal, self._opening)
        return real.untried(rehearsal.trials)

    def _neighbours(self) -> list[int]:
        ledger = self._ledger
        if not ledger.trials:
            return []
        best = min(ledger.trials.values(), key=ledger.objectives[0].cost)
        return ledger.untried(np.flatnonzero(ledger.space.differences(best.config) == 1))


class LedgerRunner(Runner):
    def __init__(self, ledger: Ledger, opening: Sequence[int], lookahead: Lookahead | None) -> None:
        super().__init__()
        self.dev = SimpleNamespace(max_threads=sys.maxsize)  # the space has its limits already
        self.budget = _Budget(ledger)
        self._ledger, self._opening, self._lookahead = ledger, opening, lookahead
        self._positions, self._revisits = ledger.space.positions, 0

    def get_device_info(self) -> Any:
        return self.dev

    def get_environment(self, tuning_options: Any) -> dict[str, Any]:
        return {}

    def run(self, parameter_space: Iterable[Any], tuning_options: Any) -> list[Row | None]:
        ledger, points = self._ledger, [tuple(point) for point in parameter_space]
        allowed = [self._positions[point] for point in points if point in self._positions]
        fresh = ledger.untried([*self._opening, *allowed])
        self._revisits = 0 if fresh else self._revisits + max(len(points), 1)
        if self._revisits > MOST_REVISITS or not ledger.room:
            self._revisits = 0
            raise util.StopCriterionReached("converged" if ledger.room else "the budget is spent")
        try:
            if fresh and len(points) == 1 and self._lookahead:
                self._lookahead(fresh)
            ledger.run(fresh)
        except Exception as error:
            raise _EvaluationFailed from error
        self.budget.num_fevals = len(ledger.trials)
        return [self._result(point) for point in points]

    def _result(self, point: tuple[Any, ...]) -> Row | None:
        """None for what the budget left untried."""
        config = dict(zip(self._ledger.space.parameters, point, strict=True))
        if point not in self._positions:
            return config | {"__error__": util.InvalidConfig()}
        trial = self._ledger.trials.get(self._positions[point])
        if trial is None:
            return None
        values = {each.column: each.value(trial) for each in self._ledger.objectives}
        if None not in values.values():
            return config | {"time": trial.time_us and trial.time_us / 1e3} | values
        if self._ledger.how.strategy == "skopt":  # its model overflows on the largest float
            signs = {each.column: -1 if each.maximize else 1 for each in self._ledger.objectives}
            return config | {column: sign * HUGE_COST for column, sign in signs.items()}
        return config | {"__error__": util.RuntimeFailedConfig()}


def option_names(strategy: str) -> set[str]:
    with _blamed_on(strategy):
        return {*strategy_map[strategy]._options, *COMMON_OPTIONS}


def run_strategy(
    ledger: Ledger, opening: Sequence[int], compile_ahead: CompileAhead | None = None
) -> None:
    how = ledger.how
    lookahead = Lookahead(ledger, opening, compile_ahead) if compile_ahead else None
    runner = LedgerRunner(ledger, opening, lookahead)
    with _blamed_on(how.name):
        space = _Searchspace(ledger.space)
        if _first_population(how, space) >= space.size:
            runner.run(random.Random(how.seed).sample(space.list, space.size), None)
        else:
            if how.strategy == "diff_evo":
                import_module("scipy.stats")  # which draws random numbers as it loads
            with seeded(how.seed):
                _run_until_spent(ledger, space, runner)
    ledger.run(opening)


def _run_until_spent(ledger: Ledger, space: Searchspace, runner: LedgerRunner) -> None:
    """Many strategies count revisits against their budget, or stop at a local optimum. Unless
    `maxiter` was set to end them, they start afresh for as long as that finds something new."""
    how = ledger.how
    strategy = strategy_map[how.strategy] if how.is_built_in else how.strategy
    tune = strategy.tune if hasattr(strategy, "tune") else OptAlgWrapper(strategy).tune
    limited = bool(how.most_configs(space.size) or how.most_seconds())
    restarts = limited and how.is_built_in and "maxiter" not in how.options
    in_vain = 0
    while ledger.room and in_vain < MOST_VAIN_STARTS:
        before = len(ledger.trials)
        with suppress(util.StopCriterionReached):
            tune(space, runner, _tuning_options(ledger, space, runner.budget, limited))
        in_vain = in_vain + 1 if len(ledger.trials) == before else 0
        if not restarts:
            break


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Strategies draw from the two global generators. `bayes_opt` and `diff_evo` also make SciPy
    samplers with no seed, and without one for those an interrupted sweep could not resume."""
    seeds, make = np.random.SeedSequence(seed), np.random.default_rng

    def default_rng(seed: Any = None) -> np.random.Generator:
        return make(seeds.spawn(1)[0] if seed is None else seed)

    with global_generators_kept(), patch.object(np.random, "default_rng", default_rng):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        yield


class _Searchspace(Searchspace):
    def __init__(self, space: Space) -> None:
        """In the form of a cache, the configurations are taken as they are, with no solver."""
        parameters = {name: list(values) for name, values in space.values.items()}
        listed = {point: dict(zip(parameters, point, strict=True)) for point in space.positions}
        cache = {"tune_params": parameters, "cache": listed}
        super().__init__(None, None, None, block_size_names=[], from_cache=cache)
        self.max_threads = sys.maxsize

    def get_random_neighbor(self, *arguments: Any, **options: Any) -> Any:
        """`where` can leave a configuration without neighbours, which strategies do not expect."""
        return super().get_random_neighbor(*arguments, **options) or self.get_random_sample(1)[0]


def _first_population(how: Search, space: Searchspace) -> int:
    """Of the strategies that fail if the space is smaller."""
    if how.strategy not in ("bayes_opt", "diff_evo", "firefly_algorithm"):
        return 0
    usual = {name: value for name, (_, value) in strategy_map[how.strategy]._options.items()}
    options = {**usual, **how.options}
    scaled = options.get("popsize_times_dimensions")
    return options["popsize"] * (len(space.get_true_tunable_params()) if scaled else 1)


def _tuning_options(ledger: Ledger, space: Searchspace, budget: _Budget, limited: bool) -> Options:
    how, own = ledger.how, Options(ledger.how.options)
    if limited:
        own["max_fevals"] = ledger.budget  # some strategies pace themselves by it
    if how.strategy == "bayes_opt":
        # Its usual method, multi-ultrafast, goes by the clock, and so could never be repeated.
        own.setdefault("method", "multi-fast")
    single = how.is_built_in and how.strategy not in MULTI_OBJECTIVE
    objectives = ledger.objectives[:1] if single else ledger.objectives
    return Options(
        tune_params=space.tune_params,
        restrictions=[],
        restrictions_unmodified=[],
        strategy=how.strategy,
        strategy_options=own,
        objective=[each.column for each in objectives],
        objective_higher_is_better=[each.maximize for each in objectives],
        verbose=False,
        seed=random.getrandbits(32),
        metrics=None,
        cache={},
        cachefile=None,
        max_fevals=ledger.budget,
        simulation_mode=False,
        budget=budget,
    )


@contextmanager
def _blamed_on(strategy: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # Optimisers overflow on the huge cost that Kernel Tuner gives a failed configuration.
            warnings.filterwarnings("ignore", module="kernel_tuner|scipy|sklearn|numpy|pymoo|skopt")
            yield
    except _EvaluationFailed as carrier:
        assert carrier.__cause__
        raise carrier.__cause__ from None
    except Exception as error:
        place = "" if strategy in strategy_map else f"{where_raised(error, Path.cwd())}: "
        raise InputError(f"strategy {strategy}: {place}{describe(error)}") from error
