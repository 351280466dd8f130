"""A call's arguments and answers, on their way to the worker and back."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import getpid
from typing import Any

import numpy as np

from kernelsweep.errors import InputError
from kernelsweep.files import digest
from kernelsweep.operation import Array, Arrays
from kernelsweep.plan import Argument, Buffer
from kernelsweep.records import Config
from kernelsweep.scripts.stock import Tunable
from kernelsweep.scripts.verification import Check, as_numpy, is_on_gpu, is_plain

SAMPLES = 2048  # elements of an array that stand for it in a cache


@dataclass
class Operands:
    """The arguments of one configuration. Only a `Tunable` makes them differ from another's."""

    given: list[Any]
    answers: list[Any] | None
    arguments: list[Argument] = field(default_factory=list)
    constants: dict[str, Buffer] = field(default_factory=dict)
    starts: Arrays = field(default_factory=dict)  # on the host, by buffer
    limits: dict[str, float] = field(default_factory=dict)
    files: Config = field(default_factory=dict)  # for `ScriptProblem`
    digests: tuple[str, str] = ("", "")  # of samples of the arrays and of the answers

    def watched(self) -> list[str]:
        """The arrays that have an answer or, without answers, all."""
        return [
            each.name
            for position, each in enumerate(self.arguments)
            if isinstance(each, Buffer) and (not self.answers or self.answers[position] is not None)
        ]

    def on_host(self, written: Arrays) -> list[Array | None]:
        """What each watched array holds, given the bytes of those that were written."""
        results = dict.fromkeys(map(name_of, range(len(self.given))))
        for name in self.watched():
            start = self.starts[name]
            order: Any = "F" if _is_column_major(start) else "C"
            flat = written[name].view(start.dtype) if name in written else start.flatten(order)
            results[name] = flat.reshape(start.shape, order=order)
        return list(results.values())


class Arguments:
    """Keeps the arrays in nameless files, which a new worker can read after a crash and which
    nothing can leave behind."""

    def __init__(
        self,
        given: Sequence[Any],
        constants: Mapping[str, Any] | None,
        check: Check,
        host_code: bool,
        files: ExitStack,
    ) -> None:
        self._given, self._constants, self._check = list(given), constants or {}, check
        self._host_code, self._files = host_code, files
        self._operands: dict[tuple[int, ...], Operands] = {}

    def of(self, config: Config) -> Operands:
        given = [_selected(each, config) for each in self._given]
        answers = _selected(self._check.answer, config)
        answers = None if answers is None else [_selected(each, config) for each in answers]
        key = tuple(map(id, [*given, *(answers or ())]))
        if key not in self._operands:
            self._operands[key] = self._prepare(Operands(given, answers or None))
        return self._operands[key]

    def _prepare(self, operands: Operands) -> Operands:
        if operands.answers and len(operands.answers) != len(operands.given):
            raise InputError(
                f"answer has {len(operands.answers)} entries for {len(operands.given)} arguments; "
                "put None for each argument that is not to be checked"
            )
        starts, wanted, on_host = operands.starts, {}, []
        for position, given in enumerate(operands.given):
            name, value = name_of(position), as_numpy(given)
            if not isinstance(value, np.ndarray):
                operands.arguments.append(_number(name, value))
                continue
            starts[name] = value
            operands.arguments.append(_buffer(name, value))
            if self._host_code and not is_on_gpu(given):
                on_host.append(name)
            if operands.answers and operands.answers[position] is not None:
                wanted[name] = np.asarray(as_numpy(operands.answers[position]))
        operands.digests = _sampled(starts), _sampled(wanted)
        compared, operands.limits = self._check.prepare(starts, wanted)
        for symbol, given in self._constants.items():
            name = f"cmem_args[{symbol!r}]"
            starts[name] = np.asarray(as_numpy(given))
            operands.constants[symbol] = _buffer(name, starts[name])
        operands.files = {
            "array_files": {name: self._save(_laid_out(a, a)) for name, a in starts.items()},
            "answer_files": {
                name: self._save(_laid_out(answer, starts[name]))
                for name, answer in compared.items()
            },
            "on_host": on_host,
        }
        return operands

    def _save(self, array: Array) -> str:
        file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        np.save(file, array)
        file.flush()
        return f"/proc/{getpid()}/fd/{file.fileno()}"


def name_of(position: int) -> str:
    return f"arguments[{position}]"


def _selected(value: Any, config: Config) -> Any:
    return value.select_for_configuration(dict(config)) if isinstance(value, Tunable) else value


def _number(name: str, value: object) -> Argument:
    if isinstance(value, int | float | np.generic) and not isinstance(value, str):
        return value
    raise InputError(
        f"{name} is a {type(value).__name__}; pass a number, or an array of NumPy, CuPy or PyTorch"
    )


def _sampled(arrays: Arrays) -> str:
    return digest([a.flat[:: a.size // SAMPLES + 1].tobytes() for a in arrays.values()])


def _is_column_major(array: Array) -> bool:
    return array.flags.f_contiguous and not array.flags.c_contiguous


def _laid_out(array: Array, like: Array) -> Array:
    """Flat, in the order that `like` has in memory. Records and foreign types go as bytes."""
    flat = array.reshape(like.shape).ravel("F" if _is_column_major(like) else "C")
    return flat if is_plain(flat.dtype) else flat.view(np.uint8)


def _buffer(name: str, array: Array) -> Buffer:
    if array.dtype.hasobject:
        raise InputError(f"{name} holds Python objects; give it a numeric dtype")
    return Buffer(name, (array.size,), array.dtype)
