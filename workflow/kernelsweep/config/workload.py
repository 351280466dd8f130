"""The shapes of a real workload: written in the config, or in CSV files."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelsweep.config.overrides import typed_dimensions
from kernelsweep.config.settings import Settings, choose
from kernelsweep.core.errors import InputError, about, describe
from kernelsweep.core.files import read_document
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import assignments
from kernelsweep.declaration.operation import Dimensions, Operation

MOST_SHAPES = 5000


def workload_of(settings: Settings, operation: Operation) -> list[Dimensions]:
    """Each shape once."""
    typed = settings.overrides.get(operation.name, {}).get("workload") or []
    known, shapes = operation.declared_dimensions(), dict[str, Dimensions]()
    with about(f"overrides.{operation.name}.workload"):
        for place, size in _entries(typed if isinstance(typed, list) else [typed], known):
            with about(place):
                shape = {**operation.defaults, **typed_dimensions(operation, size, known)}
                for name, value in shape.items():
                    if isinstance(value, str):  # as in `load`: no size would check another text
                        choose(name, value, map(str, known[name]))
                _require_work(operation, shape)
            shape = {name: shape[name] for name in known if name in shape}
            shapes[assignments(shape)] = shape
            if len(shapes) > MOST_SHAPES:
                raise InputError(f"it has more than {MOST_SHAPES:,} shapes; list a sample")
    return list(shapes.values())


def _require_work(operation: Operation, shape: Dimensions) -> None:
    try:
        stated = call(operation.shapes, shape) if operation.shapes else {}
    except ArithmeticError as error:
        raise InputError(f"its operands have no shapes: {describe(error)}") from error
    if stated and all(0 in stated.get(name, ()) for name in operation.outputs):
        raise InputError("its result is empty, so there is nothing to tune; leave it out")


def _entries(typed: list[Any], known: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for item in typed:
        if isinstance(item, Mapping):
            yield assignments(item), item
        else:
            path = Path(str(item)).expanduser()
            rows = read_document(path, lambda text: list(_rows(text, known)))
            yield from ((f"{path}, line {line}", row) for line, row in rows)


def _rows(text: str, known: Mapping[str, Any]) -> Iterator[tuple[int, dict[str, str]]]:
    """An empty cell leaves its dimension at the default."""
    heading = text.strip().partition("\n")[0]
    separator = max(",;\t", key=heading.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    names: list[str] = []
    try:
        for cells in ([cell.strip() for cell in row] for row in reader):
            while cells and not cells[-1]:
                cells.pop()
            if cells and not names:
                names = [choose("dimension", cell, known) for cell in cells]
                if len(set(names)) < len(names):
                    raise InputError("the heading names a dimension twice")
            elif len(cells) > len(names):
                raise InputError(f"line {reader.line_num} has more cells than the heading")
            elif cells and cells != names:
                yield reader.line_num, {n: c for n, c in zip(names, cells, strict=False) if c}
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    if not names:
        raise InputError("it is empty; its first line should name the dimensions")
