"""A function in a declaration receives what it names."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, TypeVar

from kernelsweep.core.errors import InputError, unknown_name

Result = TypeVar("Result")


@cache
def parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Each name that the function takes, and whether it is required."""
    return {
        name: parameter.default is parameter.empty
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


@cache
def takes_everything(function: Callable[..., Any]) -> bool:
    taken = inspect.signature(function).parameters.values()
    return any(each.kind is each.VAR_KEYWORD for each in taken)


def location(function: object) -> str:
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else repr(function)


def require_names(function: Callable[..., Any], known: Collection[str]) -> None:
    for name, required in parameters(function).items():
        if required and name not in known:
            raise InputError(f"{location(function)}: {unknown_name('argument', name, known)}")


def arguments_for(function: Callable[..., Any], available: Mapping[str, Any]) -> dict[str, Any]:
    """The named values; a function with `**rest` receives them all."""
    require_names(function, available)
    if takes_everything(function):
        return dict(available)
    return {name: available[name] for name in parameters(function) if name in available}


def call(function: Callable[..., Result], available: Mapping[str, Any]) -> Result:
    return function(**arguments_for(function, available))
