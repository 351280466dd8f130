"""Inputs and references on disk. Larger ones are made anew, which is quicker than reading them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.calling import location
from kernelsweep.errors import InputError
from kernelsweep.files import atomic, digest, read_json, write_json
from kernelsweep.operation import Array, Arrays, Operation
from kernelsweep.problem import Expected

LARGEST_STORED_BYTES = 256 * 2**20  # for all inputs together, and for all answers together
SAMPLED_RUNS, RUN_LENGTH = 8, 256


@dataclass(frozen=True)
class Store:
    folder: Path

    def save(
        self, inputs: Arrays, expected: Mapping[str, Expected], to_host: Callable[[Array], Array]
    ) -> None:
        answers = [answer for output in expected.values() for answer in output.answers]
        index: dict[str, Any] = {"sample": _sample(inputs)}
        if self._write("input", inputs.values(), to_host):
            index["inputs"] = list(inputs)
        if self._write("answer", answers, to_host):
            index["outputs"] = [[name, o.dtype.str, len(o.answers)] for name, o in expected.items()]
        write_json(self.folder / "index.json", index)

    def inputs(self) -> Arrays | None:
        names = self._index().get("inputs")
        arrays = names is not None and self._read("input", len(names))
        return dict(zip(names, arrays, strict=True)) if names and arrays else None

    def expected(self) -> dict[str, Expected] | None:
        outputs = self._index().get("outputs", [])
        answers = self._read("answer", sum(count for _, _, count in outputs))
        if not answers:
            return None
        return {
            name: Expected(np.dtype(dtype), [answers.pop(0) for _ in range(count)])
            for name, dtype, count in outputs
        }

    def require_same(self, inputs: Arrays, operation: Operation) -> None:
        """A stored reference only answers the inputs that it was computed from."""
        index = self._index()
        if "outputs" in index and index["sample"] != _sample(inputs):
            assert operation.make_inputs
            raise InputError(
                f"{location(operation.make_inputs)}: the inputs differ from call to call; "
                "draw them all from rng"
            )

    def _index(self) -> dict[str, Any]:
        path = self.folder / "index.json"
        return read_json(path) if path.exists() else {}

    def _write(self, role: str, arrays: Iterable[Array], to_host: Callable[[Array], Array]) -> bool:
        if sum(array.nbytes for array in arrays) > LARGEST_STORED_BYTES:
            return False
        for position, array in enumerate(arrays):
            with atomic(self.folder / f"{role}-{position}.npy") as partial:
                np.save(partial, to_host(array))
        return True

    def _read(self, role: str, count: int) -> list[Array]:
        """Nothing if a file is gone or cut short: these are often left out of a copy."""
        paths = [self.folder / f"{role}-{position}.npy" for position in range(count)]
        try:
            return [np.asarray(np.load(path, mmap_mode="c")) for path in paths]
        except (FileNotFoundError, ValueError, EOFError):
            return []


def _sample(inputs: Arrays) -> str:
    runs = []
    for array in inputs.values():
        flat = array.reshape(-1)
        for run in range(SAMPLED_RUNS):
            start = run * flat.size // SAMPLED_RUNS
            runs.append(flat[start : start + RUN_LENGTH].tobytes())
    return digest(runs)
