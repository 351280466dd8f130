"""Write down the shapes that a program calls an operation with, as a workload for `dispatch`."""

import csv
import io
import os
from pathlib import Path

from kernelsweep.core.files import make_folder, writing
from kernelsweep.declaration.operation import Dimensions, Operation

VARIABLE = "KERNELSWEEP_RECORD"  # names a folder


class Recorder:
    def __init__(self, operation: Operation) -> None:
        self._name, self._names = operation.name, list(operation.declared_dimensions())
        self._written: set[tuple[str, str]] = set()

    def note(self, shape: Dimensions) -> None:
        """Each line is appended whole, so that several processes can share a file."""
        if not (folder := os.environ.get(VARIABLE)):
            return
        cells = [shape.get(name, "") for name in self._names]
        line = _line([getattr(each, "__name__", each) for each in cells])
        if (folder, line) not in self._written:
            path = Path(folder).expanduser() / f"{self._name}.csv"
            make_folder(path.parent)
            with writing(path), path.open("ab", buffering=0) as file:
                file.write((line if file.tell() else _line(self._names) + line).encode())
            self._written.add((folder, line))


def _line(cells: list[object] | list[str]) -> str:
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue()
