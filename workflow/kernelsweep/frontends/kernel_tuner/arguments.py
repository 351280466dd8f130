"""A call's arguments and answers, on their way to the worker and back."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from kernel_tuner.accuracy import Tunable

from kernelsweep.bench.output_check import same_bytes
from kernelsweep.bench.task import share_arrays
from kernelsweep.core.errors import InputError
from kernelsweep.core.records import Config, Row
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Argument, Buffer
from kernelsweep.frontends.kernel_tuner.verification import (
    Check,
    as_given,
    as_numpy,
    is_on_gpu,
    is_plain,
)


@dataclass
class Operands:
    """The arguments of one configuration. Only a `Tunable` makes them differ from another's."""

    given: list[Any]
    answers: list[Any] | None
    arguments: list[Argument] = field(default_factory=list)
    constants: dict[str, Buffer] = field(default_factory=dict)
    starts: Arrays = field(default_factory=dict)  # on the host, by buffer
    from_host: list[str] = field(default_factory=list)  # the arrays that were not given on a GPU
    files: Config = field(default_factory=dict)  # for the worker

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
    def __init__(
        self, given: Sequence[Any], constants: Mapping[str, Any] | None, check: Check
    ) -> None:
        self.given, self._constants, self.check = list(given), constants or {}, check
        self.files = ExitStack()
        self._operands: dict[tuple[int, ...], Operands] = {}
        self._passed: tuple[Operands, Arrays] | None = None  # what `verify` saw last

    def of(self, config: Config) -> Operands:
        given = [_selected(each, config) for each in self.given]
        answers = _selected(self.check.answer, config)
        answers = None if answers is None else [_selected(each, config) for each in answers]
        key = tuple(map(id, [*given, *(answers or ())]))
        if key not in self._operands:
            self._operands[key] = self._prepare(Operands(given, answers or None))
        return self._operands[key]

    def are_checked(self, config: Config) -> bool:
        return bool(self.check.verify or self.of(config).files["answers"])

    def verify(self, config: Config, written: Arrays) -> None:
        """Raises `WrongResult`. The very bytes that have just passed are not judged again."""
        operands = self.of(config)
        watched = {name: written[name] for name in operands.watched() if name in written}
        if self._passed and self._passed[0] is operands and same_bytes(self._passed[1], watched):
            return
        starts = [operands.starts.get(name_of(at)) for at in range(len(operands.given))]
        copies = {name: array.copy() for name, array in watched.items()}  # `verify` may change them
        self.check.judge(operands.given, operands.answers, operands.on_host(copies), starts)
        self._passed = operands, watched

    def forget_verdict(self) -> None:
        self._passed = None

    def observe(self, config: Config, written: Arrays) -> Row:
        """The results of the observers of the output."""
        operands, observed = self.of(config), Row()
        for observer in self.check.observers:
            observer.register_configuration(dict(config))
            results = operands.on_host(written)
            observer.process_output(*as_given(operands.given, operands.answers, results))
            observed |= observer.get_results()
        return observed

    def _prepare(self, operands: Operands) -> Operands:
        if operands.answers and len(operands.answers) != len(operands.given):
            raise InputError(
                f"answer has {len(operands.answers)} entries for {len(operands.given)} arguments; "
                "put None for each argument that is not to be checked"
            )
        starts, wanted = operands.starts, {}
        for position, given in enumerate(operands.given):
            name, value = name_of(position), as_numpy(given)
            if not isinstance(value, np.ndarray):
                operands.arguments.append(_number(name, value))
                continue
            starts[name] = value
            operands.arguments.append(_buffer(name, value))
            if not is_on_gpu(given):
                operands.from_host.append(name)
            if operands.answers and operands.answers[position] is not None:
                wanted[name] = np.asarray(as_numpy(operands.answers[position]))
        compared = self.check.prepare(starts, wanted)
        for symbol, given in self._constants.items():
            name = f"cmem_args[{symbol!r}]"
            starts[name] = np.asarray(as_numpy(given))
            operands.constants[symbol] = _buffer(name, starts[name])
        operands.files = share_arrays(
            {name: _laid_out(start, start) for name, start in starts.items()},
            {name: _laid_out(answer, starts[name]) for name, answer in compared.items()},
            self.files,
        )
        return operands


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
