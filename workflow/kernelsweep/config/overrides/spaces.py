"""The search spaces that the config chooses for an operation's implementations."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelsweep.config.literals import values_like
from kernelsweep.config.overrides.t1 import read_t1
from kernelsweep.config.settings import choose
from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.declaration.operation import Implementation, Operation


def with_spaces(operation: Operation, typed: Mapping[str, Any]) -> dict[str, Implementation]:
    """A key is an implementation, or a parameter of all the implementations that have it."""
    changed = dict(operation.implementations)
    parameters = {name for each in changed.values() for name in each.tune}
    kind = "implementation or parameter"
    entries = {choose(kind, key, [*changed, *sorted(parameters)]): typed[key] for key in typed}
    for name, implementation in operation.implementations.items():
        shared = {key: entries[key] for key in implementation.tune if key in entries}
        changed[name] = _with_values(implementation, shared)
        own = entries.get(name) or {}
        with about(name):
            if isinstance(own, str):
                changed[name] = _with_t1(operation, changed[name], Path(own).expanduser())
            elif isinstance(own, Mapping):
                changed[name] = _with_values(changed[name], own)
            else:
                raise InputError("give its parameters with their values, or the name of a T1 file")
    return changed


def _with_values(implementation: Implementation, typed: Mapping[str, Any]) -> Implementation:
    space = dict(implementation.tune)
    for typed_name, values in typed.items():
        name = choose("parameter", typed_name, space)
        with about(name):
            space[name] = values_like(values, space[name])
    return replace(implementation, tune=space)


def _with_t1(operation: Operation, implementation: Implementation, path: Path) -> Implementation:
    """Declared parameters that the file lacks keep their values."""
    space = read_t1(path)
    by_folded = {name.casefold(): name for name in implementation.tune}
    for name in space.parameters.keys() - implementation.tune.keys():
        if name.casefold() in by_folded:
            raise InputError(f"{path}: {unknown_name('parameter', name, implementation.tune)}")
        if name in {*operation.outputs, "plan", "device"}:
            raise InputError(f"{path}: {name} cannot also be a tuning parameter")
    tune, where = implementation.tune | space.parameters, space.where(implementation.where)
    return replace(implementation, tune=tune, where=where)
