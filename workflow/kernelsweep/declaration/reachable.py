"""What a function names, itself or through other code of the user's."""

import dis
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

LIBRARIES = {*sys.stdlib_module_names, "kernelsweep", "torch", "triton", "numpy", "scipy", "cupy"}
WRAPPED = ("fn", "func", "__func__", "__self__", "__wrapped__")  # where wrappers keep a function
ENTRIES = {"__call__", "__init__", "forward"}  # methods that run without being named


def reachable_from(start: object, step: Callable[[object], Iterable[object]]) -> Iterator[Any]:
    seen: dict[int, object] = {}
    waiting = [start]
    while waiting:
        if id(each := waiting.pop(0)) not in seen:
            seen[id(each)] = each
            yield each
            waiting += step(each)


@cache
def names_reached_by(function: Callable[..., Any]) -> set[str]:
    """The globals and attributes that its code mentions. Rather too many than too few: every
    method of a class counts."""

    def step(holder: object) -> Iterator[object]:
        yield from referents(holder, follow_imports=True)
        for member in _members(holder, dir(holder)) if isinstance(holder, type) else ():
            yield from (member, *(getattr(member, name, None) for name in (*WRAPPED, "fget")))

    reached = reachable_from(function, step)
    own = (f for f in reached if isinstance(f, FunctionType) and not _is_library(f.__module__))
    return {name for each in own for code in _nested(each.__code__) for name in code.co_names}


def referents(holder: object, follow_imports: bool) -> Iterator[object]:
    """To `follow_imports` inside functions, this runs them."""
    own = getattr(holder, "__dict__", {})
    if isinstance(holder, dict | list | tuple):
        yield from holder.values() if isinstance(holder, dict) else holder
    elif isinstance(holder, FunctionType) and not _is_library(holder.__module__):
        yield from _named_by(holder, follow_imports)
    elif isinstance(holder, type):
        yield from _members(holder, ENTRIES)
    elif not (isinstance(holder, ModuleType) or _is_library(type(holder).__module__)):
        yield from (type(holder), *own.values())
    if callable(holder) and not isinstance(holder, type):
        yield from (getattr(holder, name, None) for name in WRAPPED)


def _named_by(function: FunctionType, follow_imports: bool) -> Iterator[object]:
    codes = list(_nested(function.__code__))
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    named += function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            named.append(cell.cell_contents)
    for code in codes if follow_imports else ():
        named += _imported(code, function.__globals__)
    for each in named:  # it grows, as with `package.module.kernel`
        if isinstance(each, ModuleType | type):
            named += [m for m in _members(each, names) if all(m is not known for known in named)]
    return iter(named)


def _members(holder: ModuleType | type, names: Collection[str]) -> list[object]:
    if _is_library(holder.__name__ if isinstance(holder, ModuleType) else holder.__module__):
        return []
    spaces = map(vars, getattr(holder, "__mro__", [holder]))
    return [member for space in spaces for name, member in space.items() if name in names]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _nested(inner)


def _imported(code: CodeType, scope: dict[str, Any]) -> Iterator[ModuleType]:
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (level.argval or not _is_library(step.argval)):
            with suppress(Exception):  # the call will meet it again, and make a row of it
                yield __import__(step.argval, scope, None, wanted.argval, level.argval)


def _is_library(module: str | None) -> bool:
    return (module or "builtins").partition(".")[0] in LIBRARIES
