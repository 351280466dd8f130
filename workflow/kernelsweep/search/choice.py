"""From the config to a `Search`: a strategy by name or from the user's file, with its options."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.config.settings import Settings, choose
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import digest, file_digest, read_text
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration.catalogue import located
from kernelsweep.search.ledger import Space
from kernelsweep.search.objectives import TIME, Objective
from kernelsweep.search.options import Search
from kernelsweep.search.strategies import LIMIT_OPTIONS, STRATEGIES, check_options, search

WORDS = {"true": True, "false": False, "null": None, "none": None}
BOUND_TO_THE_PROBLEM = ("x0", "order", "ref_dirs_list")


def search_for(settings: Settings, objectives: Sequence[Objective] = (TIME,)) -> Search:
    """The suite's budget holds only where the user has set no limit of any kind."""
    options = _as_meant(settings.strategy_options)
    how = Search(
        strategy_named(settings.strategy),
        options,
        settings.budget,
        settings.budget_seconds,
        objectives,
        settings.seed,
    )
    unlimited = not (how.seconds or options.keys() & {*LIMIT_OPTIONS, "fraction"})
    if unlimited and how.strategy != "brute_force":
        return replace(how, budget=settings.sweep_budget)
    return how


def strategy_named(typed: str) -> Any:
    path, name = _file_and_name(typed)
    return _load(path, name) if path else choose("strategy", typed, STRATEGIES)


def strategy_identity(typed: str) -> str | tuple[str, str]:
    """For a job's key: a built-in's name, or the name in the user's file and that file's digest."""
    strategy, (path, name) = strategy_named(typed), _file_and_name(typed)
    return (name or "tune", file_digest(path)) if path else strategy


def rehearse(how: Search) -> None:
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
    """`--config` passes the options' values as text."""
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
