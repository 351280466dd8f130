"""Find the kernels with `@triton.autotune` that a callable uses, and name their configurations."""

import dis
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from kernelsweep.core.records import Config

LIBRARIES = {*sys.stdlib_module_names, "kernelsweep", "torch", "triton", "numpy", "scipy", "cupy"}
WRAPPED = ("fn", "func", "__func__", "__self__", "__wrapped__")  # where wrappers keep a function
ENTRIES = {"__call__", "__init__", "forward"}  # methods that run without being named


@dataclass(frozen=True, eq=False)
class Autotuned:
    kernel: Any  # Triton's `Autotuner`
    parameters: tuple[str, ...]
    configs: dict[tuple[Any, ...], Any]  # each `triton.Config`, by the parameters' values

    @classmethod
    def of(cls, kernel: Any, taken: Collection[str], is_alone: bool) -> "Autotuned":
        """A parameter for each keyword that varies, where those tell the configurations apart.
        Otherwise there is one, whose values are the configurations as text."""
        keywords = [each.all_kwargs() for each in kernel.configs]
        first = keywords[0]
        names = tuple(n for n in first if any(own.get(n) != first[n] for own in keywords))
        points = [tuple(map(own.get, names)) for own in keywords]
        is_plain = all(isinstance(v, int | float | str) for point in points for v in point)
        if is_alone and is_plain and len({*points}) == len(points) and not {*names} & {*taken}:
            return cls(kernel, names, dict(zip(points, kernel.configs, strict=True)))
        name = kernel.base_fn.__name__
        name += f"_{len(taken)}" * (name in taken)
        numbered = enumerate(kernel.configs)
        return cls(kernel, (name,), {(f"{number}: {each}",): each for number, each in numbered})

    @property
    def space(self) -> dict[str, list[Any]]:
        columns = zip(self.parameters, zip(*self.configs, strict=True), strict=True)
        return {name: list(dict.fromkeys(values)) for name, values in columns}

    def lists(self, *values: Any) -> bool:
        return values in self.configs

    def chosen_by(self, config: Config) -> Any:
        return self.configs[tuple(map(config.get, self.parameters))]


def autotuners_of(function: Callable[..., Any], follow_imports: bool) -> list[Any]:
    """Those with several configurations that it names, itself or through other code of the user's.
    To `follow_imports` inside functions, this runs them."""
    seen: dict[int, object] = {}
    found, waiting = [], list[object]([function])
    while waiting:
        if id(each := waiting.pop(0)) not in seen:
            seen[id(each)] = each
            triton = sys.modules.get("triton")
            if triton and isinstance(each, triton.runtime.Autotuner):
                found += [each] * (len(each.configs) > 1)
            else:
                waiting += _referents(each, follow_imports)
    return found


def _referents(holder: object, follow_imports: bool) -> Iterator[object]:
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
