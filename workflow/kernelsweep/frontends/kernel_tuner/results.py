"""Trials in the form that Kernel Tuner returns and prints."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kernel_tuner import util

from kernelsweep.core.columns import RESOURCE_COLUMNS
from kernelsweep.core.errors import InputError
from kernelsweep.core.records import Row, Trial, assignments
from kernelsweep.frontends.kernel_tuner.caches import STAMP
from kernelsweep.results.exchange.cache import ERROR, entry_of
from kernelsweep.search.objectives import Objective

UNITS = {"time": "ms"}
ACCOUNTS = ("compile_time", "verification_time", "benchmark_time")
BOOKKEEPING = (*ACCOUNTS, "strategy_time", "framework_time", "timestamp", "times", STAMP)


class Failure(dict[str, Any]):
    """It has no `time`, as in Kernel Tuner. But Kernel Tuner would have stopped at most failures,
    so scripts do not expect them: asked for its time, it sorts last."""

    def __missing__(self, key: str) -> float:
        if key != "time":
            raise KeyError(key)
        return math.inf


def objectives_of(objective: Any, higher_is_better: Any, objectives: Any) -> list[Objective]:
    if objectives:
        if not isinstance(objectives, Mapping):
            raise InputError('objectives maps names to whether higher is better: {"time": False}')
        objective, higher_is_better = list(objectives), list(objectives.values())
    names = objective if isinstance(objective, list) else [objective or "time"]
    senses = higher_is_better if isinstance(higher_is_better, list) else [higher_is_better]
    return [
        Objective(
            "time_us" if name == "time" else name, util.get_objective_defaults(name, sense)[1]
        )
        for name, sense in zip(names, senses * (len(names) // len(senses)), strict=True)
    ]


def result_of(trial: Trial) -> Row:
    hidden = {*RESOURCE_COLUMNS, STAMP, ERROR} - trial.config.keys()
    entry = {key: value for key, value in entry_of(trial).items() if key not in hidden}
    if "__error__" in entry:
        return Failure(entry, __error__=getattr(util, entry["__error__"])())
    return trial.config | {"time": entry["time"]} | entry


def with_metrics(trial: Trial, metrics: Mapping[str, Any] | None) -> Trial:
    if metrics and trial.ok:
        result = util.process_metrics(result_of(trial), dict(metrics))
        trial.extra |= {name: result[name] for name in metrics}
    return trial


def show(trial: Trial, metrics: Mapping[str, Any] | None) -> None:
    if trial.ok:
        print(_line(result_of(trial), trial, metrics or ()))
    else:
        print(f"{assignments(trial.config)}: {trial.status}: {trial.message}")


def conclude(
    trials: Sequence[Trial],
    best: Sequence[Trial],
    objectives: Sequence[Objective],
    metrics: Any,
    quiet: bool,
) -> tuple[list[Row], Row]:
    """The results, and `best_config` for the environment."""
    results = {id(trial): result_of(trial) for trial in trials}
    names = ["time" if each.column == "time_us" else each.column for each in objectives]
    several = len(objectives) > 1
    chosen = [results[id(trial)] for trial in best]
    for result in chosen if several else ():
        result["optimal"] = True
    if not quiet and any(trial.ok for trial in best):
        print(f"\nBest for {' and '.join(names)}:")
        for trial, result in zip(best, chosen, strict=True):
            print(_line(result, trial, [*names, *(metrics or ())]))
    elif not quiet:
        print("No configuration has a result.")
    return list(results.values()), {
        "best_config": chosen if several else chosen[0]
    } if trials else {}


def _line(result: Row, trial: Trial, more: Any) -> str:
    return util.get_config_string(result, [*trial.config, "time", *more], UNITS)
