"""The arrays of one case: inputs, seeded or from the user's files, and the reference's answers."""

import io
import math
import os
import random
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep.core.dtypes import TRAITS, as_bits, copied, finfo, traits, widened
from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.core.libraries import as_array, as_numpy, as_tensor, import_torch
from kernelsweep.core.named_arguments import (
    arguments_for,
    call,
    location,
    parameters,
    takes_everything,
)
from kernelsweep.declaration.contenders import Contender
from kernelsweep.declaration.operation import Array, Arrays, Case, InputFile, OneOf, Operation
from kernelsweep.declaration.plan import Buffer

CHUNK = 2**20  # of a random draw; fixed, so that the values do not depend on the number of cores
E5M2_SAVED = b"'<f1'"
MOST_FLUSHED = 0.01  # the share of a file's values that may be too small for the input's type


@dataclass
class Expected:
    dtype: np.dtype[Any]  # of the output that a kernel writes
    answers: list[Array]  # usually one; float64 for a floating output
    # The worst error and its position, of each output that a CPU has seen and at each scale.
    errors: dict[tuple[str, float], tuple[float, int]] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.answers[0].shape)


class ThreadedGenerator(np.random.Generator):
    """Large draws are spread over the cores."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._draw(np.random.Generator.random, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._draw(np.random.Generator.standard_normal, size, dtype, out)

    def _draw(self, method: Callable[..., Any], size: Any, dtype: Any, out: Any) -> Any:
        count = 0 if size is None else math.prod(np.atleast_1d(size).tolist())
        if count <= CHUNK or out is not None:
            return method(self, size, dtype, out)
        values = np.empty(count, dtype)
        stream = int(self.integers(2**63))

        def fill(start: int) -> None:
            generator = np.random.default_rng([stream, start])
            method(generator, dtype=dtype, out=values[start : start + CHUNK])

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            list(threads.map(fill, range(0, count, CHUNK)))
        return values.reshape(size)


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """For work that seeds them: they belong to the caller."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def make_inputs(operation: Operation, case: Case, seed: int, xp: ModuleType) -> Arrays:
    """Arrays of NumPy, or of `xp` where the declaration derives them there."""
    made = _seeded_inputs(operation, case, seed, xp)
    for file in case.files:
        array, seeded = _read_input(file, made), made[file.name]
        made[file.name] = array
        # A shape that changes with the seed, such as that of a graph's edges, is the data's own.
        if array.shape != seeded.shape and (
            array.ndim != seeded.ndim
            or _seeded_inputs(operation, case, seed + 1, xp)[file.name].shape == seeded.shape
        ):
            raise InputError(
                f"{file.path}: {file.name} has the shape {array.shape}, but the size {case.label} "
                f"of {operation.name} needs {seeded.shape}; set `sizes` to match the file"
            )
    _require_domains(operation, case, made)
    return made


def _require_domains(operation: Operation, case: Case, inputs: Arrays) -> None:
    """Of the user's files, and of seeded inputs where that is quick."""
    files = {file.name: file.path for file in case.files}
    for name in (name for name in operation.domains if name in inputs):
        array, domain = inputs[name], operation.domain(name, case.dimensions)
        is_due = name in files or (isinstance(array, np.ndarray) and array.size <= CHUNK)
        if is_due and (outside := array[~domain.holds(array)]).size:
            raise InputError(
                f"{files.get(name) or location(operation.make_inputs)}: {name} holds {outside[0]}, "
                f"but its domain is {domain.words}"
            )


def _seeded_inputs(operation: Operation, case: Case, seed: int, xp: ModuleType) -> Arrays:
    assert operation.make_inputs is not None
    # Large inputs are made anew in each job, so even draws that bypass `rng` must repeat.
    random.seed(seed)
    np.random.seed(seed % 2**32)
    available = {**case.dimensions, "rng": ThreadedGenerator(seed), "xp": xp}
    made = call(operation.make_inputs, available)
    if not isinstance(made, Mapping):
        raise InputError(f"{location(operation.make_inputs)}: return the arrays in a dict")
    return {name: _operand(operation, name, array, xp) for name, array in made.items()}


def _operand(operation: Operation, name: str, made: Any, xp: ModuleType) -> Array:
    own = xp if isinstance(made, xp.ndarray) else np
    array = made if isinstance(made, own.ndarray) else np.asarray(made)
    if array.dtype.name not in TRAITS and not array.dtype.names and array.dtype.kind != "S":
        problem = unknown_name("dtype", array.dtype.name, TRAITS)
        raise InputError(f"{location(operation.make_inputs)}: {name} has the {problem}")
    return natively(own.asarray(as_bits(array), order="C").view(array.dtype))


def natively(array: Array) -> Array:
    """In this machine's byte order, which is the kernel's."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def names_in_file(path: str) -> list[str]:
    with about(path), _opened(Path(path)) as arrays:
        return list(arrays)


def array_in_file(file: InputFile, seeded: Arrays) -> Array:
    """As it is stored. `seeded` are the operation's own inputs, at any size."""
    with about(file.path):
        if file.name not in seeded:
            raise InputError(unknown_name("input", file.name, seeded))
        with _opened(Path(file.path)) as arrays:
            if len(arrays) != 1 and file.name not in arrays:
                raise InputError(unknown_name("array", file.name, arrays))
            array = np.asarray(arrays[file.name if file.name in arrays else next(iter(arrays))])
        wanted = seeded[file.name].dtype
        if traits(wanted).bits and array.dtype == np.dtype(f"V{wanted.itemsize}"):
            array = array.view(wanted)  # all that numpy.save keeps of such a type
        if array.dtype != wanted and not traits(wanted).can_hold(traits(array.dtype)):
            raise InputError(f"{file.name} holds {array.dtype}, but the operation takes {wanted}")
    return array


def _read_input(file: InputFile, seeded: Arrays) -> Array:
    """In the type of the seeded input. Floats are rounded; any other loss is refused."""
    array, wanted = array_in_file(file, seeded), seeded[file.name].dtype
    with np.errstate(all="ignore"):
        converted = np.array(array, wanted, order="C")
    if array.dtype != wanted:
        rounds = traits(wanted).is_floating
        lost = np.isfinite(array) & ~np.isfinite(converted) if rounds else converted != array
        if rounds and not lost.any():
            lost = _underflowed(array, converted)
        if lost.any():
            cause = f"{file.name} holds {array[lost][0]}, which does not fit {wanted}"
            raise InputError(f"{file.path}: {cause}")
    return converted


def _underflowed(array: Array, converted: Array) -> Array:
    """Values that have lost over half of themselves. A few beside larger ones are only rounding."""
    with np.errstate(all="ignore"):
        lost = np.abs(converted - array) > np.abs(array) / 2
        is_all_tiny = np.abs(converted).max(initial=0) < finfo(converted.dtype).tiny
        rough = np.abs(converted - array) > np.abs(array) * traits(converted.dtype).tolerance
    is_much = np.count_nonzero(lost) > MOST_FLUSHED * np.count_nonzero(array)
    return rough if is_all_tiny else lost & is_much


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Array]]:
    """A .npy file is mapped, not read, and lends its array its own name. Nothing is unpickled."""
    if not path.is_file():
        raise InputError("is not a file" if path.exists() else "does not exist")
    try:
        with path.open("rb") as file:
            is_e5m2 = E5M2_SAVED in file.read(64)  # numpy.save writes what numpy.load refuses
        mended = is_e5m2 and io.BytesIO(path.read_bytes().replace(E5M2_SAVED, b"'|V1'", 1))
        loaded = np.load(mended or path, mmap_mode=None if mended else "r", allow_pickle=False)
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


def make_reference(
    operation: Operation,
    values: Mapping[str, Any],
    inputs: Arrays,
    xp: ModuleType,
    instead: Arrays | None = None,
) -> dict[str, Expected]:
    """`values` holds the dimensions. The reference may change the floating arrays it receives, and
    those that it receives `instead` of inputs, to see how it rounds."""
    function = operation.make_reference
    assert function is not None
    named = inputs if takes_everything(function) else inputs.keys() & parameters(function)
    wide = {name: _widen(xp, inputs[name], name in operation.outputs) for name in named}
    wide |= {name: xp.array(each) for name, each in (instead or {}).items() if name in named}
    # Special values are meant, but one that is cast to an integer has no defined result.
    with np.errstate(all="ignore", invalid="log" if instead else "ignore", call=_RefuseCasts()):
        run = _call_on_tensors if "torch" in parameters(function) else call
        answers = run(function, {**values, **inputs, **wide, "xp": xp})
    del wide
    return as_expected(operation, values, inputs, answers, xp)


def _call_on_tensors(function: Callable[..., Any], available: Mapping[str, Any]) -> Any:
    xp = available["xp"]
    torch = import_torch(on_gpu=xp is not np)

    def plain(answer: Any) -> Any:
        if isinstance(answer, OneOf):
            return OneOf(*map(plain, answer.answers))
        if not isinstance(answer, torch.Tensor):
            return answer
        return as_array(xp, answer) if answer.is_cuda else as_numpy(answer)

    named = arguments_for(function, {**available, "torch": torch})
    answers = function(
        **named | {n: as_tensor(a) for n, a in named.items() if isinstance(a, xp.ndarray)}
    )
    return {n: plain(a) for n, a in answers.items()} if isinstance(answers, Mapping) else answers


class _RefuseCasts:
    def write(self, warning: str) -> None:
        if "in cast" in warning:
            raise ValueError("it casts NaN, or a number that is too large, to an integer")


def require_outputs(operation: Operation, returned: object) -> None:
    """`returned` is what the function marked as the reference gave."""
    if not isinstance(returned, Mapping) or set(returned) != set(operation.outputs):
        place, names = location(operation.make_reference), ", ".join(operation.outputs)
        raise InputError(f"{place}: return a dict with exactly these outputs: {names}")


def as_expected(
    operation: Operation, values: Mapping[str, Any], inputs: Arrays, answers: Arrays, xp: ModuleType
) -> dict[str, Expected]:
    require_outputs(operation, answers)
    expected = {}
    for name in operation.outputs:
        dtype = operation.output_type(name, values)
        options = answers[name].answers if isinstance(answers[name], OneOf) else [answers[name]]
        wide = traits(dtype).reference or dtype
        given = [xp.asarray(option) for option in options]
        for each in given:
            if (value := beyond(each, dtype)) is not None:
                raise ValueError(f"the answer for {name} holds {value}, which does not fit {dtype}")
        spread = xp.broadcast_arrays(*(xp.asarray(each, dtype=wide) for each in given))
        expected[name] = Expected(dtype, [xp.asarray(option, order="C") for option in spread])
        if name in inputs and (inputs[name].dtype, inputs[name].shape) != (dtype, spread[0].shape):
            raise InputError(
                f"{location(operation.make_reference)}: {name} is updated in place, so it must "
                f"stay {inputs[name].dtype} of shape {inputs[name].shape}"
            )
    return expected


def beyond(answer: Array, dtype: np.dtype[Any]) -> Any:
    """A value that an integer type cannot hold. Cast, it would wrap just as a kernel's does."""
    if dtype.kind not in "iu" or np.can_cast(answer.dtype, dtype) or not answer.size:
        return None
    limits = np.iinfo(dtype)
    ends = answer.min().item(), answer.max().item()
    return next((end for end in ends if not limits.min - 1 < end < limits.max + 1), None)


def operand_buffers(case: Case, inputs: Arrays, expected: Mapping[str, Expected]) -> list[Buffer]:
    """In a misaligned case, neighbouring operands lie one, two and three elements off."""
    described: dict[str, Any] = {**inputs, **expected}
    return [
        Buffer(
            name,
            tuple(each.shape),
            each.dtype,
            skew=(position % 3 + 1) * each.dtype.itemsize if case.misaligned else 0,
        )
        for position, (name, each) in enumerate(described.items())
    ]


def tolerances(
    operation: Operation, contender: Contender, values: Mapping[str, Any], buffers: Iterable[Buffer]
) -> dict[str, float]:
    """The tolerance of each output. Integers match exactly, whatever is declared."""
    declared = operation.limit if contender.limit is None else contender.limit
    if callable(declared):
        declared = call(declared, values)
    found = {}
    for buffer in buffers:
        if buffer.name in operation.outputs:
            own = declared.get(buffer.name) if isinstance(declared, Mapping) else declared
            usual = traits(buffer.dtype)
            found[buffer.name] = own if own is not None and usual.is_floating else usual.tolerance
    return found


def _widen(xp: ModuleType, array: Array, in_place: bool) -> Array:
    if wide := traits(array.dtype).reference:
        return widened(xp, array, wide)
    return copied(xp, array, always=in_place)
