"""Find misspelt arguments, oversized spaces and unused parameters, before any work."""

import dis
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.named_arguments import location, parameters, require_names, takes_everything
from kernelsweep.declaration.c_text import COMMENT, overriding_defines
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.problem import make_inputs
from kernelsweep.declaration.sources import sample_source, source_of
from kernelsweep.declaration.space import require_buildable

UNFIT_IN_PATHS = "{}\n"  # Snakemake reads braces as wildcards
FORTRAN_COMMENT = re.compile(r"!(?![$a-zA-Z]*\$)[^\n]*")  # but not a directive


def validate(operation: Operation) -> None:
    if set(operation.name) & set(UNFIT_IN_PATHS):
        raise InputError(f"{operation.folder}: rename this folder, without braces or line breaks")
    for implementation in operation.implementations.values():
        require_buildable(implementation)
        _refuse_own_defines(operation, implementation)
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
    strays = [name for name in operation.domains if name not in mentioned]
    if (suspects or strays) and (arrays := _input_names(operation)) is not None:
        for name in (name for name in strays if name not in arrays):
            raise InputError(f"{operation.name}: domains: {unknown_name('input', name, arrays)}")
        for function, known in suspects:
            require_names(function, known | arrays)


def _refuse_own_defines(operation: Operation, implementation: Implementation) -> None:
    """A generated source may well write the value that it was given."""
    if not (implementation.has_source_file and implementation.tune):
        return
    for place, name in overriding_defines(
        source_of(operation, implementation, {}), implementation.tune
    ):
        raise InputError(
            f"{operation.name}: {place}: this #define cancels the tuning parameter {name} of "
            f"{implementation.name}; delete it, or put it under `#ifndef {name}`"
        )


def _constants(code: object) -> set[object]:
    """The keys of a dict that the code returns are among them."""
    parts = code if isinstance(code, tuple) else getattr(code, "co_consts", None)
    return {code} if parts is None else set().union(*map(_constants, parts))


def _functions(operation: Operation) -> list[tuple[Callable[..., Any], set[str]]]:
    """Each function that may name inputs, and what else it may name."""
    dimensions = {*operation.defaults, *next(iter(operation.sizes.values()))}
    with_outputs = {*dimensions, *operation.outputs, "device"}
    libraries = "xp", "torch"
    listed = [
        (operation.make_reference, {*dimensions, "xp", "torch"}),
        (operation.canonical_form, {*dimensions, *operation.outputs, "xp"}),
        (operation.own_comparison, {*dimensions, *operation.outputs, "xp", "expected", "before"}),
        (operation.flops, dimensions),
        (operation.bytes, dimensions),
        *(
            (
                each.function,
                {*with_outputs, *each.tune, *(libraries if each.is_callable else ["plan"])},
            )
            for each in (*operation.implementations.values(), *operation.baselines.values())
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


def warn_of_unused(operation: Operation) -> None:
    """A sweep over a parameter that changes nothing would time the same code again and again."""
    for implementation in operation.implementations.values():
        for name in _unused(operation, implementation):
            print(
                f"Warning: {location(implementation.function)}: neither the source nor the plan "
                f"of {implementation.name} uses the tuning parameter {name}",
                file=sys.stderr,
            )


def _unused(operation: Operation, implementation: Implementation) -> list[str]:
    names = [name for name in implementation.tune if not _reads(implementation.function, name)]
    if callable(implementation.source):
        names = [name for name in names if not _reads(implementation.source, name)]
    if implementation.is_callable:
        return [
            n for n in names if not any(n in each.parameters for each in implementation.autotuned)
        ]
    if not names or not (source := sample_source(operation, implementation)):
        return []
    texts = [source.text, *(text for _, text in source.headers)]
    comment = FORTRAN_COMMENT if implementation.language == "fortran" else COMMENT
    words = set(re.findall(r"\w+", " ".join(comment.sub(" ", text) for text in texts)))
    return [name for name in names if name not in words]


def _reads(function: Callable[..., Any], name: str) -> bool:
    """Naming an argument is not yet using it."""
    if name not in parameters(function):
        return takes_everything(function)
    code = getattr(function, "__code__", None)
    if code is None or name not in code.co_varnames or "locals" in code.co_names:
        return True  # wrapped, so it cannot be told
    return name in code.co_cellvars or any(
        "LOAD_FAST" in step.opname
        and name in (step.argval if isinstance(step.argval, tuple) else [step.argval])
        for step in dis.get_instructions(code)
    )
