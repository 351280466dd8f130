"""The sizes that the config chooses for an operation."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from kernelsweep.config.literals import declared_dimensions, dimension_like
from kernelsweep.config.settings import choose
from kernelsweep.core.errors import InputError, about
from kernelsweep.core.records import assignments
from kernelsweep.declaration.operation import Dimensions, Operation

MOST_SIZES = 1000
ARITHMETIC = r"[\d\s.eE*+()_<-]+"


def chosen_sizes(
    operation: Operation, typed: Mapping[str, Any] | list[Any]
) -> dict[str, Dimensions]:
    """From labels with their dimensions, or from a list of dimensions and declared labels."""
    known, named = declared_dimensions(operation), operation.named_cases()
    sizes: dict[str, Dimensions] = {}
    for label, size in _entries(typed, known, named):
        if size is None:
            case = named[choose("size", label, named)]
            sizes[case.label] = case.dimensions
        else:
            with about(label or (assignments(size) if isinstance(size, Mapping) else str(size))):
                dimensions = _dimensions(operation, size, known)
            sizes[label or assignments(dimensions)] = dimensions
    return sizes


def _entries(
    typed: Mapping[str, Any] | list[Any], dimensions: Collection[str], labels: Collection[str]
) -> list[tuple[str, Any]]:
    """Each label, which may be empty, with its size, which is None for a declared one."""
    if isinstance(typed, Mapping):
        nested = any(isinstance(each, Mapping) for each in typed.values())
        if nested or not typed or not typed.keys() <= {*dimensions}:
            return list(typed.items())
        lists = [each if isinstance(each, list) and each else [each] for each in typed.values()]
        if math.prod(map(len, lists)) > MOST_SIZES:
            raise InputError(f"these values make more than {MOST_SIZES} sizes")
        typed = [dict(zip(typed, point, strict=True)) for point in itertools.product(*lists)]

    def is_label(item: Any) -> bool:
        return str(item) in labels or not re.fullmatch(ARITHMETIC, str(item))

    return [
        (str(item), None) if not isinstance(item, Mapping) and is_label(item) else ("", item)
        for item in typed
    ]


def _dimensions(operation: Operation, size: Any, known: Mapping[str, list[Any]]) -> Dimensions:
    cases = operation.named_cases().values()
    required = [
        name
        for name in known
        if name not in operation.defaults and all(name in case.dimensions for case in cases)
    ]
    if not isinstance(size, Mapping):
        if len(required) != 1:
            raise InputError(f"give its dimensions by name: {', '.join(required or known)}")
        size = {required[0]: size}
    dimensions = {}
    for typed_name, typed in size.items():
        name = choose("dimension", typed_name, known)
        with about(name):
            dimensions[name] = dimension_like(typed, known[name])
    if missing := [name for name in required if name not in dimensions]:
        raise InputError(f"it also needs {', '.join(missing)}")
    return dimensions
