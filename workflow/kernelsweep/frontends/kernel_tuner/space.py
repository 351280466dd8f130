"""The configurations that a script's `tune_params` and `restrictions` allow, and how to search.

Kernel Tuner's solver parses functions anew from their source, which loses their outer variables,
and cannot read `4 <= a * b <= 32`. Here restrictions run as the Python that they are.
"""

import inspect
import math
import random
import re
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from constraint import Problem

from kernelsweep.core.errors import InputError, about, describe, unknown_name
from kernelsweep.core.records import Config, assignments
from kernelsweep.declaration.contenders import MOST_COMBINATIONS, within_limit
from kernelsweep.search.kernel_tuner_import import util
from kernelsweep.search.ledger import Search, Space
from kernelsweep.search.objectives import Objective

Restriction = Callable[[Any], object]  # of a configuration
IN_EXPRESSIONS = {"np": np, "math": math, "ceil": math.ceil, "floor": math.floor}
MOST_THREADS = 1024  # in a block of CUDA; Kernel Tuner holds host code to it too
RESERVED = ("grid_size_x", "grid_size_y", "grid_size_z", "time")
IGNORED = ("use_noodles", "num_threads", "times")  # compiling is parallel, and times are kept
RENAMED_OPTIONS = {"mutation_change": "mutation_chance", "sample_fraction": "fraction"}
TOO_MANY = (
    f"tune_params and restrictions allow more than {MOST_COMBINATIONS:,} configurations; "
    "list fewer values, or restrict them"
)


class _Undecided(BaseException):
    """A restriction needs a parameter that has no value yet."""


class _Partial:
    """The first parameters of a configuration. Anything but looking one up fails."""

    def __init__(self, known: Config) -> None:
        self._known = known

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            raise _Undecided
        return self._known[name]


def plain(value: Any) -> Any:
    """A float32 0.1 is the 0.1 that was written, in a macro and in a restriction."""
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def allowed_space(tune_params: Mapping[str, Any], restrictions: Any) -> Space:
    """In Kernel Tuner's order."""
    parameters = _parameter_values(tune_params)
    names = list(parameters)
    listed = restrictions if isinstance(restrictions, list | tuple) else [restrictions]
    checks = [(_as_function(each, names), each) for each in listed if each is not None]
    if not checks and math.prod(map(len, parameters.values())) > MOST_COMBINATIONS:
        raise InputError(TOO_MANY)
    # Blocks that are too large for CUDA are counted apart, since most devices leave them out.
    threads, configs, counts = _thread_counter(parameters), [], [0, 0]
    for config in _extend({}, list(parameters.items()), checks):
        configs.append(config)
        counts[threads(config) > MOST_THREADS] += 1
        if max(counts) > MOST_COMBINATIONS:
            raise InputError(TOO_MANY)
    return Space(parameters, configs)


def launchable(
    space: Space, max_threads: int = MOST_THREADS, known: Callable[[Config], object] | None = None
) -> Space:
    """Kernel Tuner leaves out blocks that are too large, if their sides have the usual names."""
    threads = _thread_counter(space.parameters)
    fitting = [c for c in space.configs if threads(c) <= max_threads or (known and known(c))]
    return Space(space.parameters, fitting)


def _thread_counter(names: Container[str]) -> Callable[[Config], int]:
    sides = [name for name in util.default_block_size_names if name in names]
    return lambda config: math.prod(int(config[side]) for side in sides)


def _parameter_values(tune_params: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(tune_params, Mapping):
        raise InputError('tune_params maps names to lists of values: {"block_size_x": [128, 256]}')
    parameters = {}
    for name, values in tune_params.items():
        if name in RESERVED:
            raise InputError(f"tune_params: Kernel Tuner reserves the name {name}")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"tune_params: the values of {name} must be a list: [{values!r}]")
        with about("tune_params"):
            listed = list(map(plain, within_limit(name, values)))
        if not all(isinstance(each, Hashable) for each in listed):
            raise InputError(f"tune_params: a value of {name} is a list or an array; use a tuple")
        parameters[name] = list(dict.fromkeys(listed))
        if not parameters[name]:
            raise InputError(f"tune_params: {name} has no values")
    return parameters


def _extend(
    config: Config, rest: list[tuple[str, list[Any]]], checks: list[tuple[Restriction, Any]]
) -> Iterator[Config]:
    """Each restriction prunes as soon as it can be decided."""
    if not rest:
        if all(_allows(check, written, config) for check, written in checks):
            yield config
        return
    undecided = []
    for check, written in checks:
        try:
            if not check(_Partial(config)):
                return
        except (_Undecided, Exception):
            undecided.append((check, written))
    (name, values), *later = rest
    for value in values:
        yield from _extend({**config, name: value}, later, undecided)


def _allows(check: Restriction, written: Any, config: Config) -> bool:
    try:
        return bool(check(config))
    except ZeroDivisionError:
        return True  # as in Kernel Tuner: another restriction has to rule the zero out
    except Exception as error:
        which = repr(written) if isinstance(written, str) else getattr(written, "__name__", "")
        raise InputError(
            f"the restriction {which} fails for {assignments(config)}: {describe(error)}"
        ) from error


def _as_function(restriction: Any, names: list[str]) -> Restriction:
    if isinstance(restriction, str):
        return _expression(restriction, names)
    constraint, own, *_ = restriction if isinstance(restriction, tuple) else (restriction, names)
    if isinstance(constraint, util.Constraint):
        return lambda p: _satisfies(constraint, {name: p[name] for name in own})
    if isinstance(restriction, tuple):
        return lambda p: util.check_restriction(restriction, {name: p[name] for name in names})
    if not callable(restriction):
        raise InputError(f"a restriction is text or a function, not {restriction!r}")
    taken = inspect.signature(restriction).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in taken):
        return lambda p: restriction(**{name: p[name] for name in names})
    required = [each for each in taken if each.default is each.empty or each.name in names]
    if all(each.name in names for each in required):
        return lambda p: restriction(**{each.name: p[each.name] for each in required})
    if len(required) == 1 and required[0].kind is not required[0].VAR_POSITIONAL:
        return restriction
    return lambda p: restriction(*(p[name] for name in names))


def _satisfies(constraint: Any, values: Config) -> bool:
    """Kernel Tuner's own check forgets a constraint's multipliers, and knows only some kinds."""
    problem = Problem()
    for name, value in values.items():
        problem.addVariable(name, [value])
    problem.addConstraint(constraint, list(values))
    return problem.getSolution() is not None


def _expression(text: str, names: list[str]) -> Restriction:
    used = [name for name in names if name.isidentifier() and name in re.split(r"\W", text)]
    try:
        function = eval(f"lambda {', '.join(used)}: ({text}\n)", dict(IN_EXPRESSIONS))
    except SyntaxError as error:
        raise InputError(f"the restriction {text!r} is not Python: {error.msg}") from None
    return lambda p: function(*[p[name] for name in used])


def search_of(call: SimpleNamespace) -> Search:
    """`call.old` holds the keywords that Kernel Tuner no longer has."""
    strategy, options = call.strategy, call.strategy_options or {}
    chosen = {RENAMED_OPTIONS.get(name, name): value for name, value in options.items()}
    for name, value in call.old.items():
        if name == "sample_fraction":
            if value and strategy in (None, "random_sample"):
                strategy, chosen["fraction"] = "random_sample", value
        elif name == "method":
            if value:
                chosen["method"] = value
        elif name not in IGNORED:
            raise TypeError(f"tune_kernel: {unknown_name('argument', name, vars(call))}")
    chosen.pop("searchspace_construction_options", None)
    strategy, seed = strategy or "brute_force", call.seed
    if seed is None and strategy != "brute_force":  # follow the two generators that scripts seed
        seed = random.getrandbits(31) ^ int(np.random.randint(2**31))
    objectives = _objectives(call.objective, call.objective_higher_is_better, call.objectives)
    if "time" in (call.metrics or ()):  # it takes the measured time's place
        objectives = [replace(o, column="time") if o.column == "time_us" else o for o in objectives]
    return Search(strategy, chosen, objectives=objectives, seed=int(seed or 0))


def _objectives(objective: Any, higher_is_better: Any, objectives: Any) -> list[Objective]:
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
