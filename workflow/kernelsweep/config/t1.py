"""The search space of a T1 file, the open format for tuning problems."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from kernelsweep.config.expressions import evaluate, names_in
from kernelsweep.config.literals import value_like
from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.core.json_files import read_document
from kernelsweep.core.named_arguments import call

EXAMPLES = {"int": 0, "uint": 0, "float": 0.0, "bool": False, "string": ""}

Where = Callable[..., object]


def read_t1(path: Path, declared: Where | None = None) -> tuple[dict[str, list[Any]], Where]:
    """Each parameter's values, the file's default first; and a `where` that holds the file's
    conditions and then the `declared` one."""
    content = read_document(path)
    with about(path):
        space = content.get("ConfigurationSpace") if isinstance(content, dict) else None
        if not isinstance(space, dict):
            raise InputError('not a T1 file: it has no "ConfigurationSpace"')
        parameters: dict[str, list[Any]] = {}
        for parameter in _objects(space, "TuningParameters", "Name", "Type", "Values"):
            name = str(parameter["Name"])
            if not name.isidentifier() or name in parameters:
                raise InputError(f"the parameter {name!r} needs a name of its own, fit for a macro")
            with about(name):
                parameters[name] = _values(parameter)
        if not parameters:
            raise InputError('"TuningParameters" lists no parameter')
        conditions = tuple(
            str(c["Expression"]) for c in _objects(space, "Conditions", "Expression")
        )
        for condition in conditions:
            for name in sorted(names_in(condition) - parameters.keys()):
                raise InputError(f"{condition}: {unknown_name('parameter', name, parameters)}")
    return parameters, partial(_admits, conditions, declared)


def _admits(conditions: tuple[str, ...], declared: Where | None, /, **values: Any) -> bool:
    allowed = all(evaluate(condition, values) for condition in conditions)
    return allowed and (declared is None or bool(call(declared, values)))


def _objects(space: dict[str, Any], key: str, *required: str) -> list[dict[str, Any]]:
    listed = space.get(key) or []
    if not isinstance(listed, list) or not all(
        isinstance(each, dict) and each.keys() >= {*required} for each in listed
    ):
        raise InputError(f'"{key}" must list objects that have {", ".join(required)}')
    return listed


def _values(parameter: dict[str, Any]) -> list[Any]:
    kind, given = str(parameter["Type"]).strip().casefold(), parameter["Values"]
    if kind not in EXAMPLES:
        raise InputError(unknown_name("type", kind, EXAMPLES))
    given = evaluate(given) if isinstance(given, str) else given
    listed = given if isinstance(given, list) else [given]
    values = [value_like(each, [EXAMPLES[kind]]) for each in listed]
    if not values:
        raise InputError("it has no values")
    typed = parameter.get("Default")
    default = [value for value in values if typed in (value, str(value))]
    return list(dict.fromkeys(default + values))
