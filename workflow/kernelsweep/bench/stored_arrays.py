"""Inputs and references on disk. Larger ones are made anew, which is quicker than reading them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np

from kernelsweep.core.dtypes import as_bits, dtype_text, traits
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic, checksum, digest, read_json, write_json
from kernelsweep.core.named_arguments import location
from kernelsweep.declaration.operation import Array, Arrays, Operation
from kernelsweep.declaration.problem import Expected

LARGEST_STORED_BYTES = 256 * 2**20  # for all inputs together, and for all answers together
LARGEST_FROM_GPU_BYTES = 32 * 2**20  # it makes them again sooner than the host could fetch them
TYPE_FIELD = "dtype "
SAMPLED_RUNS, RUN_LENGTH = 8, 256


def save_array(file: Any, array: Array) -> None:
    """NumPy forgets a type that is not its own, so that goes as a record with its name."""
    bits = traits(array.dtype).bits
    np.save(file, array.view([(TYPE_FIELD + array.dtype.name, bits)]) if bits else array)


def mapped_array(file: Path | str, mode: Literal["r", "c"]) -> Array:
    array = np.asarray(np.load(file, mmap_mode=mode))
    (name, *_) = array.dtype.names or [""]
    return array.view(name.removeprefix(TYPE_FIELD)) if name.startswith(TYPE_FIELD) else array


@dataclass(frozen=True)
class Store:
    folder: Path

    def save(
        self, inputs: Arrays, expected: Mapping[str, Expected], to_host: Callable[[Array], Array]
    ) -> None:
        answers = [answer for output in expected.values() for answer in output.answers]
        index: dict[str, Any] = {"sample": _sample(inputs)}
        if checksums := self._write("input", inputs.values(), to_host):
            index |= {"inputs": list(inputs), "input": checksums}
        if checksums := self._write("answer", answers, to_host):
            index["outputs"] = [
                [name, dtype_text(o.dtype), len(o.answers)] for name, o in expected.items()
            ]
            index["answer"] = checksums
        write_json(self.folder / "index.json", index)

    def inputs(self) -> Arrays | None:
        arrays = self._read("input")
        return dict(zip(self._index()["inputs"], arrays, strict=True)) if arrays else None

    def expected(self) -> dict[str, Expected] | None:
        if not (answers := self._read("answer")):
            return None
        return {
            name: Expected(np.dtype(dtype), [answers.pop(0) for _ in range(count)])
            for name, dtype, count in self._index()["outputs"]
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
        try:
            return read_json(self.folder / "index.json")
        except (FileNotFoundError, ValueError):
            return {}

    def _write(
        self, role: str, arrays: Collection[Array], to_host: Callable[[Array], Array]
    ) -> list[str]:
        on_host = all(isinstance(array, np.ndarray) for array in arrays)
        most = LARGEST_STORED_BYTES if on_host else LARGEST_FROM_GPU_BYTES
        if sum(array.nbytes for array in arrays) > most:
            return []
        checksums = []
        for position, array in enumerate(map(to_host, arrays)):
            with atomic(self.folder / f"{role}-{position}.npy") as partial:
                save_array(partial, array)
            checksums.append(_checksum(array))
        return checksums

    def _read(self, role: str) -> list[Array]:
        """Nothing if a file is gone or damaged: then the arrays are made anew."""
        checksums = self._index().get(role, [])
        paths = [self.folder / f"{role}-{position}.npy" for position in range(len(checksums))]
        try:
            arrays = [mapped_array(path, "c") for path in paths]
        except (FileNotFoundError, ValueError, EOFError, SyntaxError, TokenError):
            return []
        return arrays if list(map(_checksum, arrays)) == checksums else []


def _checksum(array: Array) -> str:
    return digest(array.shape, array.dtype.str, checksum(array.reshape(-1).view(np.uint8)))


def _sample(inputs: Arrays) -> str:
    runs = []
    for array in inputs.values():
        flat = as_bits(array).reshape(-1)
        for run in range(SAMPLED_RUNS):
            start = run * flat.size // SAMPLED_RUNS
            runs.append(flat[start : start + RUN_LENGTH].tobytes())
    return digest(runs)
