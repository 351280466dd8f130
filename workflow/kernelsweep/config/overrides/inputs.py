"""The files that the config chooses as an operation's inputs, checked before any work."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError
from kernelsweep.core.files import file_digest
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.input_files import names_in_file, shape_in_file
from kernelsweep.declaration.operation import Dimensions, InputFile, Operation
from kernelsweep.declaration.shapes import ShapeInference

SIZE = "{size}"
Inputs = str | Mapping[str, Any]


def chosen_files(operation: Operation, typed: Inputs, label: str) -> tuple[InputFile, ...]:
    def path_of(text: Any) -> str:
        if not isinstance(text, str):
            raise InputError(f"{text!r} is not the name of a .npy or .npz file")
        return str(Path(text.replace(SIZE, label)).expanduser())

    if isinstance(typed, str):
        inference = _inference(operation.folder)
        names, own = names_in_file(path_of(typed)), inference.layout(inference.base).inputs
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
    shape = shape_in_file(file, inference.layout({**inference.base, **options}))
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
