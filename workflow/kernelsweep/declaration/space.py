"""The configurations that an implementation allows at one size."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelsweep.core.errors import InputError, describe
from kernelsweep.core.named_arguments import (
    arguments_for,
    call,
    location,
    parameters,
    takes_everything,
)
from kernelsweep.core.records import Config
from kernelsweep.declaration.autotuners import Autotuned, autotuners_of
from kernelsweep.declaration.contenders import MOST_COMBINATIONS, Contender, Implementation
from kernelsweep.declaration.reachable import names_reached_by

REFUSALS = {"require", "Unavailable"}  # how an implementation's function turns a size down

Point = tuple[Any, ...]  # the values of the first parameters


@dataclass(frozen=True, eq=False)
class Conditions:
    """A `where` in parts, so that each prunes as soon as its own parameters have values."""

    parts: Sequence[tuple[Sequence[str], Callable[..., object]]]  # each with its arguments' names
    rest: Callable[..., object] | None

    def __call__(self, /, **values: Any) -> bool:
        allowed = all(part(*map(values.get, names)) for names, part in self.parts)
        return allowed and (self.rest is None or bool(call(self.rest, values)))


def conditioned_on(implementation: Implementation, dimensions: Iterable[str]) -> list[str]:
    """The dimensions that may decide whether one of its configurations is allowed."""
    where = implementation.where
    while isinstance(where, Conditions):  # whose parts name only parameters
        where = where.rest
    # A plan sees the buffers, so its own conditions may follow any dimension.
    can_refuse = REFUSALS & names_reached_by(implementation.function)
    if can_refuse or (where and takes_everything(where)):
        return list(dimensions)
    return [name for name in dimensions if where and name in parameters(where)]


def adopt_autotuners(implementation: Implementation, taken: Iterable[str]) -> None:
    """Add the configurations of its Triton kernels to its space. Names that are `taken` mean
    something else. One with a space of its own is spared importing what it launches."""
    kernels = autotuners_of(implementation.function, follow_imports=not implementation.tune)
    for kernel in kernels:
        found = Autotuned.of(kernel, [*taken, *implementation.tune], is_alone=len(kernels) == 1)
        implementation.tune |= found.space
        implementation.autotuned += (found,)
    if parts := [(each.parameters, each.lists) for each in implementation.autotuned]:
        implementation.where = Conditions(parts, implementation.where)


def require_buildable(implementation: Contender) -> None:
    combinations = math.prod(map(len, implementation.tune.values()))
    if combinations > MOST_COMBINATIONS:
        raise InputError(
            f"{location(implementation.function)}: the space of {implementation.name} has "
            f"{combinations:,} combinations, and the limit is {MOST_COMBINATIONS:,}; "
            "list fewer values, or derive some parameters from others"
        )


def configurations(implementation: Contender, values: Mapping[str, Any]) -> Iterator[Config]:
    """In order of declaration, so the first is the untuned default.
    `values` holds the dimensions and `device`."""
    require_buildable(implementation)
    names, where = list(implementation.tune), implementation.where
    points: Iterable[Point] = itertools.product(*implementation.tune.values())
    if isinstance(where, Conditions) and (pruned := _pruned(implementation, where)) is not None:
        points, where = pruned, where.rest
    # Bound once, and not for each of up to millions of configurations.
    named = arguments_for(where, {**values, **implementation.tune}) if where else {}
    fixed = {name: value for name, value in named.items() if name not in names}
    tuned = [name for name in names if name in named]
    for point in points:
        config = dict(zip(names, point, strict=True))
        try:
            admitted = where is None or where(**fixed, **{name: config[name] for name in tuned})
        except Exception as error:
            raise InputError(f"{location(where)}: for {config}: {describe(error)}") from error
        if admitted:
            yield config


def space_sizes(implementation: Contender, sizes: Iterable[Mapping[str, Any]]) -> set[int]:
    """Sizes that differ in nothing that `where` takes are counted once."""
    where = implementation.where
    where = where.rest if isinstance(where, Conditions) else where
    distinct = {
        repr(where and arguments_for(where, {**each, **implementation.tune})): each
        for each in sizes
    }
    return {sum(1 for _ in configurations(implementation, each)) for each in distinct.values()}


def _pruned(implementation: Contender, where: Conditions) -> list[Point] | None:
    """None if a part fails: out of their order, one may divide by a zero that another rules out."""
    names, points = list(implementation.tune), list[Point]([()])
    for depth, values in enumerate(implementation.tune.values()):
        points = [(*point, value) for point in points for value in values]
        for own, part in where.parts:
            if max(positions := list(map(names.index, own)), default=0) == depth:
                try:
                    points = [p for p in points if part(*[p[at] for at in positions])]
                except InputError:
                    return None
    return points


def default_config(implementation: Contender, values: Mapping[str, Any]) -> Config | None:
    return next(configurations(implementation, values), None)
