"""Dimensions and tuning parameters as people type them, read as the declaration's own types."""

import math
from collections.abc import Sequence
from typing import Any

from kernelsweep.config.expressions import evaluate
from kernelsweep.core.errors import InputError

TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def value_like(typed: Any, examples: Sequence[Any]) -> Any:
    """`examples` are the values that the declaration has for the same name."""
    spelt = str(typed).strip()
    for example in examples:
        if spelt in (str(example), getattr(example, "__name__", None)):
            return example
    if all(isinstance(each, bool) for each in examples) and examples:
        if spelt.casefold() not in TRUTHS:
            raise InputError(f"{typed!r} is neither true nor false")
        return TRUTHS[spelt.casefold()]
    if all(isinstance(each, int | float) for each in examples):
        return _number(typed, examples)
    if isinstance(typed, list) and isinstance(examples[0], tuple | list):
        return type(examples[0])(value_like(each, examples[0]) for each in typed)
    if isinstance(typed, str | int | float) and any(isinstance(each, str) for each in examples):
        return spelt
    raise InputError(f"{typed!r} is none of {', '.join(dict.fromkeys(map(str, examples)))}")


def values_like(typed: Any, examples: Sequence[Any]) -> list[Any]:
    """From a list, one value, or an expression such as `range(32, 257, 32)`."""
    if isinstance(typed, str) and not any(isinstance(each, str) for each in examples):
        typed = evaluate(typed)
    listed = typed if isinstance(typed, list) else [typed]
    if not listed:
        raise InputError("give at least one value")
    return list(dict.fromkeys(value_like(each, examples) for each in listed))


def dimension_like(typed: Any, examples: Sequence[Any]) -> Any:
    value = value_like(typed, examples)
    if isinstance(value, int) and value < 0 and all(each >= 0 for each in examples):
        raise InputError(f"{value} is negative")
    return value


def _number(typed: Any, examples: Sequence[Any]) -> int | float:
    value = evaluate(typed) if isinstance(typed, str) else typed
    if isinstance(value, bool) and {*examples} <= {0, 1}:
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{typed!r} is not a number")
    if not abs(value) < (2**63 if isinstance(value, int) else math.inf):
        raise InputError(f"{typed!r} is out of range")
    if any(isinstance(each, float) for each in examples):
        return float(value)
    if value != int(value) or abs(value) >= 2**63:
        raise InputError(f"{typed!r} is not a 64-bit integer")
    return int(value)
