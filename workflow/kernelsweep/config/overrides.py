"""An operation as the config has it: with other spaces, sizes or inputs than it declares."""

import copy
import itertools
import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from kernelsweep.config.expressions import (
    dimension_like,
    evaluate,
    names_in,
    value_like,
    values_like,
)
from kernelsweep.config.problems import find_problems
from kernelsweep.config.settings import Settings, by_true_name, choose
from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.core.files import file_digest, read_document
from kernelsweep.core.records import assignments
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Dimensions, InputFile, Operation
from kernelsweep.declaration.problem import array_in_file, names_in_file
from kernelsweep.declaration.shapes import ShapeInference
from kernelsweep.declaration.space import Conditions

MOST_SIZES = 1000
ARITHMETIC = r"[\d\s.eE*+()_<-]+"
SIZE = "{size}"
T1_TYPES = {"int": 0, "uint": 0, "float": 0.0, "bool": False, "string": ""}

Where = Callable[..., object]
Inputs = str | Mapping[str, Any]


def load_overridden(settings: Settings, name: str) -> Operation:
    folder = settings.kernels_folder / name
    own = settings.overrides.get(name, {})
    changes = {key: own[key] for key in ("sizes", "tune", "inputs") if own.get(key)}
    return _overridden(folder, json.dumps(changes)) if changes else catalogue.load(folder)


def with_true_names(settings: Settings) -> Settings:
    """With the overrides under the operations' own spelling, and as they read back from JSON."""
    from pydantic_core import to_jsonable_python

    known = catalogue.operation_names(settings.kernels_folder)
    known += [each.name for each in find_problems(settings.problems)]
    with about("overrides"):
        named = by_true_name("operation", settings.overrides, known)
    return replace(settings, overrides=to_jsonable_python(named, fallback=str))


@cache
def _overridden(folder: Path, changes_as_json: str) -> Operation:
    declared, changes = catalogue.load(folder), json.loads(changes_as_json)
    operation, place = copy.copy(declared), f"overrides.{declared.name}"
    if changes.get("constants"):
        raise InputError(f"{place}.constants: only a PyTorch problem has them; use `sizes`")
    with about(f"{place}.tune"):
        operation.implementations = _chosen_spaces(declared, changes.get("tune", {}))
    with about(f"{place}.sizes"):
        sizes = _chosen_sizes(declared, changes.get("sizes", {}))
    if inputs := changes.get("inputs"):
        with about(f"{place}.inputs"):
            sizes = sizes or size_of_files(declared, inputs)
            operation.input_files = {
                label: chosen_files(declared, inputs, label) for label in sizes
            }
            for label, files in operation.input_files.items():
                require_fit(declared, label, sizes[label], files)
    if sizes:
        operation.sizes, operation.same_sizes_everywhere = sizes, True
    return operation


def _chosen_spaces(operation: Operation, typed: Mapping[str, Any]) -> dict[str, Implementation]:
    """A key is an implementation, or a parameter of all the implementations that have it."""
    changed = dict(operation.implementations)
    parameters = {name for each in changed.values() for name in each.tune}
    kind = "implementation or parameter"
    entries = by_true_name(kind, typed, [*changed, *sorted(parameters)])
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
    for name, values in by_true_name("parameter", typed, space).items():
        with about(name):
            space[name] = values_like(values, space[name])
    return replace(implementation, tune=space)


def _with_t1(operation: Operation, implementation: Implementation, path: Path) -> Implementation:
    """Declared parameters that the file lacks keep their values."""
    parameters, where = read_t1(path, implementation.where)
    by_folded = {name.casefold(): name for name in implementation.tune}
    for name in parameters.keys() - implementation.tune.keys():
        if name.casefold() in by_folded:
            raise InputError(f"{path}: {unknown_name('parameter', name, implementation.tune)}")
        if name in {*operation.outputs, "plan", "device"}:
            raise InputError(f"{path}: {name} cannot also be a tuning parameter")
    return replace(implementation, tune=implementation.tune | parameters, where=where)


def read_t1(path: Path, declared: Where | None = None) -> tuple[dict[str, list[Any]], Where]:
    """From a file in T1, the open format for tuning problems: each parameter's values, the default
    first; and a `where` that holds the file's conditions and then the `declared` one."""
    content = read_document(path)
    with about(path):
        space = content.get("ConfigurationSpace") if isinstance(content, dict) else None
        if not isinstance(space, dict):
            raise InputError('not a T1 file: it has no "ConfigurationSpace"')
        parameters: dict[str, list[Any]] = {}
        for parameter in _t1_objects(space, "TuningParameters", "Name", "Type", "Values"):
            name = str(parameter["Name"])
            if not name.isidentifier() or name in parameters:
                raise InputError(f"the parameter {name!r} needs a name of its own, fit for a macro")
            with about(name):
                parameters[name] = _t1_values(parameter)
        if not parameters:
            raise InputError('"TuningParameters" lists no parameter')
        conditions = tuple(
            str(c["Expression"]) for c in _t1_objects(space, "Conditions", "Expression")
        )
        for condition in conditions:
            for name in sorted(names_in(condition) - parameters.keys()):
                raise InputError(f"{condition}: {unknown_name('parameter', name, parameters)}")
    return parameters, Conditions(list(map(_condition, conditions)), declared)


def _condition(text: str) -> tuple[list[str], Callable[..., object]]:
    names = sorted(names_in(text))
    return names, cache(lambda *values: evaluate(text, dict(zip(names, values, strict=True))))


def _t1_objects(space: dict[str, Any], key: str, *required: str) -> list[dict[str, Any]]:
    listed = space.get(key) or []
    if not isinstance(listed, list) or not all(
        isinstance(each, dict) and each.keys() >= {*required} for each in listed
    ):
        raise InputError(f'"{key}" must list objects that have {", ".join(required)}')
    return listed


def _t1_values(parameter: dict[str, Any]) -> list[Any]:
    kind, given = str(parameter["Type"]).strip().casefold(), parameter["Values"]
    if kind not in T1_TYPES:
        raise InputError(unknown_name("type", kind, T1_TYPES))
    given = evaluate(given) if isinstance(given, str) else given
    listed = given if isinstance(given, list) else [given]
    values = [value_like(each, [T1_TYPES[kind]]) for each in listed]
    if not values:
        raise InputError("it has no values")
    typed = parameter.get("Default")
    default = [value for value in values if typed in (value, str(value))]
    return list(dict.fromkeys(default + values))


def _chosen_sizes(
    operation: Operation, typed: Mapping[str, Any] | list[Any]
) -> dict[str, Dimensions]:
    """From labels with their dimensions, or from a list of dimensions and declared labels."""
    known, named = operation.declared_dimensions(), operation.named_cases()
    sizes: dict[str, Dimensions] = {}
    for label, size in _size_entries(typed, known, named):
        if size is None:
            case = named[choose("size", label, named)]
            sizes[case.label] = case.dimensions
        else:
            with about(label or (assignments(size) if isinstance(size, Mapping) else str(size))):
                dimensions = typed_dimensions(operation, size, known)
            sizes[label or assignments(dimensions)] = dimensions
    return sizes


def _size_entries(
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


def typed_dimensions(operation: Operation, size: Any, known: Mapping[str, list[Any]]) -> Dimensions:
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
    for name, typed in by_true_name("dimension", size, known).items():
        with about(name):
            dimensions[name] = dimension_like(typed, known[name])
    if missing := [name for name in required if name not in dimensions]:
        raise InputError(f"it also needs {', '.join(missing)}")
    return dimensions


def chosen_files(operation: Operation, typed: Inputs, label: str) -> tuple[InputFile, ...]:
    def path_of(text: Any) -> str:
        if not isinstance(text, str):
            raise InputError(f"{text!r} is not the name of a .npy or .npz file")
        return str(Path(text.replace(SIZE, label)).expanduser())

    if isinstance(typed, str):
        names, own = names_in_file(path_of(typed)), _inference(operation.folder).layout().inputs
        typed = dict.fromkeys(own if len(names) == len(own) == 1 else names, typed)
    paths = {name: path_of(text) for name, text in typed.items()}
    if not paths:
        raise InputError("the file holds no array")
    return tuple(InputFile(name, path, _digest(path)) for name, path in paths.items())


def size_of_files(operation: Operation, typed: Inputs) -> dict[str, Dimensions]:
    """The first declared size, with the dimensions that the files' shapes give."""
    if SIZE in str(typed):
        raise InputError(f"{SIZE} stands for a label under `sizes`, which is not set")
    files = chosen_files(operation, typed, "")
    dimensions = dict(operation.cases("default", "gpu")[0].dimensions)
    for file in reversed(files):  # where two disagree the first holds, and `require_fit` objects
        for _, count, value in reversed(list(_counts_given_by(file, operation, dimensions))):
            dimensions[count] = value
    label = "+".join(dict.fromkeys(Path(file.path).stem for file in files))
    return {label: dimensions}


def require_fit(
    operation: Operation, label: str, size: Dimensions, files: tuple[InputFile, ...]
) -> None:
    dimensions = {**operation.defaults, **size}
    for file in files:
        for shape, count, value in _counts_given_by(file, operation, dimensions):
            if value != dimensions[count]:
                raise InputError(
                    f"{file.path}: {file.name} has the shape {shape}, "
                    f"so {count}={value}, but the size {label} has {count}={dimensions[count]}"
                )


@cache
def _digest(path: str) -> str:
    names_in_file(path)  # says what is wrong with a file that cannot be read
    return file_digest(Path(path))


def _counts_given_by(
    file: InputFile, operation: Operation, dimensions: Dimensions
) -> Iterator[tuple[tuple[int, ...], str, int]]:
    """From each axis that follows one count, not counting those that are the same in all sizes."""
    inference = _inference(operation.folder)
    options = {name: dimensions[name] for name in inference.options if name in dimensions}
    shape = array_in_file(file, inference.layout(options)).shape
    axes = inference.axes(options)[file.name]
    if len(shape) != len(axes):
        raise InputError(
            f"{file.path}: {file.name} has the shape {shape}, but the operation takes an "
            f"array of {len(axes)} {'axis' if len(axes) == 1 else 'axes'}"
        )
    for axis, length in zip(axes, shape, strict=True):
        counts = [name for name in axis.uses if len(inference.declared[name]) > 1] or [*axis.uses]
        if len(counts) == 1 and len(values := axis.solve(counts[0], 0, dimensions, length)) == 1:
            yield shape, counts[0], values[0]


@cache
def _inference(folder: Path) -> ShapeInference:
    return ShapeInference(catalogue.load(folder), inputs_only=True)
