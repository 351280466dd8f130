"""The configurations that an implementation allows at one size."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from kernelsweep.core.errors import InputError, describe
from kernelsweep.core.named_arguments import arguments_for, location
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Implementation

MOST_COMBINATIONS = 2_000_000  # before `where`


def require_buildable(implementation: Implementation) -> None:
    combinations = math.prod(map(len, implementation.tune.values()))
    if combinations > MOST_COMBINATIONS:
        raise InputError(
            f"{location(implementation.function)}: the space of {implementation.name} has "
            f"{combinations:,} combinations, and the limit is {MOST_COMBINATIONS:,}; "
            "list fewer values, or derive some parameters from others"
        )


def configurations(implementation: Implementation, values: Mapping[str, Any]) -> Iterator[Config]:
    """In order of declaration, so the first is the untuned default.
    `values` holds the dimensions and `device`."""
    require_buildable(implementation)
    names, where = list(implementation.tune), implementation.where
    # Bound once, and not for each of up to millions of configurations.
    named = arguments_for(where, {**values, **implementation.tune}) if where else {}
    fixed = {name: value for name, value in named.items() if name not in names}
    tuned = [name for name in names if name in named]
    for point in itertools.product(*implementation.tune.values()):
        config = dict(zip(names, point, strict=True))
        try:
            admitted = where is None or where(**fixed, **{name: config[name] for name in tuned})
        except Exception as error:
            raise InputError(f"{location(where)}: for {config}: {describe(error)}") from error
        if admitted:
            yield config


def default_config(implementation: Implementation, values: Mapping[str, Any]) -> Config | None:
    return next(configurations(implementation, values), None)
