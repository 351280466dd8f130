"""Find misspelt arguments and oversized spaces in a declaration, before any work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelsweep.core.errors import InputError
from kernelsweep.core.named_arguments import parameters, require_names
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.problem import make_inputs
from kernelsweep.declaration.space import require_buildable

UNFIT_IN_PATHS = "{}\n"  # Snakemake reads braces as wildcards


def validate(operation: Operation) -> None:
    if set(operation.name) & set(UNFIT_IN_PATHS):
        raise InputError(f"{operation.folder}: rename this folder, without braces or line breaks")
    for implementation in operation.implementations.values():
        require_buildable(implementation)
    mentioned = _constants(getattr(operation.make_inputs, "__code__", None))
    suspects = [
        (function, known)
        for function, known in _functions(operation)
        if any(
            required and name not in known and name not in mentioned
            for name, required in parameters(function).items()
        )
    ]
    # Only running `inputs` tells the arrays' names for sure, so that is left for when in doubt.
    if suspects and (arrays := _input_names(operation)) is not None:
        for function, known in suspects:
            require_names(function, known | arrays)


def _constants(code: object) -> set[object]:
    """The keys of a dict that the code returns are among them."""
    parts = code if isinstance(code, tuple) else getattr(code, "co_consts", None)
    return {code} if parts is None else set().union(*map(_constants, parts))


def _functions(operation: Operation) -> list[tuple[Callable[..., Any], set[str]]]:
    """Each function that may name inputs, and what else it may name."""
    dimensions = {*operation.defaults, *next(iter(operation.sizes.values()))}
    with_outputs = {*dimensions, *operation.outputs, "device"}
    listed = [
        (operation.make_reference, {*dimensions, "xp"}),
        (operation.flops, dimensions),
        (operation.bytes, dimensions),
        *((each.function, {*with_outputs, "xp", "torch"}) for each in operation.baselines.values()),
        *(
            (each.function, {*with_outputs, *each.tune, "plan"})
            for each in operation.implementations.values()
        ),
    ]
    return [(function, known) for function, known in listed if function]


def _input_names(operation: Operation) -> set[str] | None:
    smallest = (operation.edge_cases() or operation.cases("smoke", "cpu"))[0]
    try:
        return set(make_inputs(operation, smallest, 0, np))
    except InputError:
        raise
    except Exception:
        return None  # it becomes a row in the results
