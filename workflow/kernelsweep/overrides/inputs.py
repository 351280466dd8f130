"""The files that the config chooses as an operation's inputs, checked before any work."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelsweep import catalogue
from kernelsweep.errors import InputError
from kernelsweep.files import file_digest
from kernelsweep.input_files import names_in_file, shape_in_file
from kernelsweep.operation import Arrays, Dimensions, InputFile, Operation
from kernelsweep.problem import make_inputs

SIZE = "{size}"
Inputs = str | Mapping[str, Any]


class Axis(NamedTuple):
    """An axis of a file's array, and the value that it gives a dimension."""

    file: InputFile
    shape: tuple[int, ...]
    dimension: str
    value: int


def chosen_files(operation: Operation, typed: Inputs, label: str) -> tuple[InputFile, ...]:
    def path_of(text: Any) -> str:
        if not isinstance(text, str):
            raise InputError(f"{text!r} is not the name of a .npy or .npz file")
        return str(Path(text.replace(SIZE, label)).expanduser())

    if isinstance(typed, str):
        names, own = names_in_file(path_of(typed)), list(_samples(operation.folder)[0][1])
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
    dimensions |= {axis.dimension: axis.value for axis in reversed(_axes(operation, files))}
    label = "+".join(dict.fromkeys(Path(file.path).stem for file in files))
    return {label: dimensions}


def require_fit(
    operation: Operation, label: str, size: Dimensions, files: tuple[InputFile, ...]
) -> None:
    dimensions = {**operation.defaults, **size}
    for file, shape, dimension, value in _axes(operation, files):
        if value != dimensions.get(dimension, value):
            raise InputError(
                f"{file.path}: {file.name} has the shape {shape}, so {dimension}={value}, but the "
                f"size {label} has {dimension}={dimensions[dimension]}"
            )


@cache
def _digest(path: str) -> str:
    names_in_file(path)  # says what is wrong with a file that cannot be read
    return file_digest(Path(path))


def _axes(operation: Operation, files: tuple[InputFile, ...]) -> list[Axis]:
    """Those that follow one dimension, and no other, in all of the small cases."""
    samples = _samples(operation.folder)
    (first_size, seeded), axes = samples[0], []
    for file in files:
        shape = shape_in_file(file, seeded)
        shapes = [(size, made[file.name].shape) for size, made in samples if file.name in made]
        if len(shape) not in (ranks := {len(each) for _, each in shapes}):
            raise InputError(
                f"{file.path}: {file.name} has the shape {shape}, but the operation takes an "
                f"array of {min(ranks)} {'axis' if min(ranks) == 1 else 'axes'}"
            )
        for axis, length in enumerate(shape):
            lengths = [(size, each[axis]) for size, each in shapes if len(each) == len(shape)]
            excesses = {name: _excess(name, lengths) for name in first_size}
            matching = [(name, excess) for name, excess in excesses.items() if excess is not None]
            if len(matching) == 1:
                axes += [Axis(file, shape, name, length - excess) for name, excess in matching]
    return axes


def _excess(dimension: str, lengths: list[tuple[Dimensions, int]]) -> int | None:
    """By how much an axis is always longer than the dimension, as row pointers are by one."""
    values = [size.get(dimension) for size, _ in lengths]
    if not all(type(value) is int for value in values):
        return None
    excess, *others = {length - size[dimension] for size, length in lengths}
    return excess if not others and (excess == 0 or len(set(values)) > 1) else None


@cache
def _samples(folder: Path) -> list[tuple[Dimensions, Arrays]]:
    operation = catalogue.load(folder)
    edges = [case for case in operation.edge_cases() if not case.misaligned]
    with catalogue.located(folder.parent):
        return [
            (case.dimensions, make_inputs(operation, case, 0, np))
            for case in edges or operation.cases("smoke", "cpu")[:1]
        ]
