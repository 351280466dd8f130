"""Inputs from the user's .npy and .npz files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.declaration.operation import Array, Arrays, InputFile


def names_in_file(path: str) -> list[str]:
    with about(path), _opened(Path(path)) as arrays:
        return list(arrays)


def shape_in_file(file: InputFile, seeded: Arrays) -> tuple[int, ...]:
    """`seeded` are the operation's own inputs, at any size."""
    with about(file.path):
        return tuple(_array(file, seeded).shape)


def read_input(file: InputFile, seeded: Arrays) -> Array:
    """In the type of the seeded input. Floats are rounded; any other loss is refused."""
    with about(file.path):
        array, wanted = _array(file, seeded), seeded[file.name].dtype
        with np.errstate(all="ignore"):
            converted = np.array(array, wanted, order="C")
        if array.dtype != wanted:
            rounds = wanted.kind in "fc"
            lost = np.isfinite(array) & ~np.isfinite(converted) if rounds else converted != array
            if lost.any():
                raise InputError(f"{file.name} holds {array[lost][0]}, which does not fit {wanted}")
    return converted


def _array(file: InputFile, seeded: Arrays) -> Array:
    if file.name not in seeded:
        raise InputError(unknown_name("input", file.name, seeded))
    with _opened(Path(file.path)) as arrays:
        if len(arrays) != 1 and file.name not in arrays:
            raise InputError(unknown_name("array", file.name, arrays))
        array = np.asarray(arrays[file.name if file.name in arrays else next(iter(arrays))])
    wanted = seeded[file.name].dtype
    fitting = {"c": "biufc", "f": "biuf"}.get(wanted.kind, "biu")
    if array.dtype != wanted and array.dtype.kind not in fitting:
        raise InputError(f"{file.name} holds {array.dtype}, but the operation takes {wanted}")
    return array


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Array]]:
    """A .npy file is mapped, not read, and lends its array its own name."""
    if not path.is_file():
        raise InputError("is not a file" if path.exists() else "does not exist")
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield {path.stem: loaded}
        else:
            with loaded:
                yield loaded
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        # NumPy's own messages advise unpickling.
        raise InputError(
            "not a .npy or .npz file, or one that is damaged or holds objects; "
            "write numbers with numpy.save or savez"
        ) from None
