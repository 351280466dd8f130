"""Inputs from the user's .npy and .npz files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from kernelsweep.errors import InputError, unknown_name
from kernelsweep.operation import Array, Arrays, InputFile

NPY, NPZ = b"\x93NUMPY", b"PK"


def names_in_file(path: str) -> list[str]:
    """The arrays of a .npz file. A .npy file lends its array its own name."""
    with _opened(path) as source:
        if isinstance(source, zipfile.ZipFile):
            return [name.removesuffix(".npy") for name in source.namelist()]
        return [Path(path).stem]


def shape_in_file(file: InputFile, seeded: Arrays) -> tuple[int, ...]:
    """Reads only the header. `seeded` are the operation's own inputs, at any size."""
    with _array(file, seeded) as stream:
        early = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if early else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(stream)
        _require_kind(file.name, dtype, seeded[file.name].dtype)
    return tuple(shape)


def read_input(file: InputFile, seeded: Arrays) -> Array:
    """In the type of the seeded input. Floats are rounded; any other loss is refused."""
    with _array(file, seeded) as stream:
        array, wanted = np.lib.format.read_array(stream), seeded[file.name].dtype
        _require_kind(file.name, array.dtype, wanted)
        with np.errstate(all="ignore"):
            converted = np.asarray(array, wanted, order="C")
        if array.dtype != wanted:
            rounds = wanted.kind in "fc"
            lost = np.isfinite(array) & ~np.isfinite(converted) if rounds else converted != array
            if lost.any():
                raise ValueError(f"{file.name} holds {array[lost][0]}, which does not fit {wanted}")
    return converted


def _require_kind(name: str, found: np.dtype[Any], wanted: np.dtype[Any]) -> None:
    fitting = {"c": "biufc", "f": "biuf"}.get(wanted.kind, "biu")
    if found != wanted and found.kind not in fitting:
        raise ValueError(f"{name} holds {found}, but the operation takes {wanted}")


@contextmanager
def _array(file: InputFile, seeded: Arrays) -> Iterator[IO[bytes]]:
    with _opened(file.path) as source:
        if file.name not in seeded:
            raise ValueError(unknown_name("input", file.name, seeded))
        if not isinstance(source, zipfile.ZipFile):
            yield source
            return
        members = {name.removesuffix(".npy"): name for name in source.namelist()}
        if len(members) != 1 and file.name not in members:
            raise ValueError(unknown_name("array", file.name, members))
        with source.open(members.get(file.name) or source.namelist()[0]) as stream:
            yield stream


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes] | zipfile.ZipFile]:
    if not Path(path).is_file():
        raise InputError(f"{path}: {'is not a file' if Path(path).exists() else 'does not exist'}")
    try:
        with Path(path).open("rb") as stream:
            start = stream.peek(len(NPY))
            if not start.startswith((NPY, NPZ)):
                raise ValueError("not a .npy or .npz file; write one with numpy.save or savez")
            yield stream if start.startswith(NPY) else zipfile.ZipFile(stream)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {error}") from None
