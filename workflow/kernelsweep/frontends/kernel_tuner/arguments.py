"""A call's arguments and answers on their way to the worker and back, and what its `answer`,
`atol` and `verify` ask for or would let slip through."""

from contextlib import ExitStack
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelsweep.bench.comparison import everywhere
from kernelsweep.bench.task import share_arrays
from kernelsweep.bench.workspace import same_bytes
from kernelsweep.core.dtypes import Traits, as_bits, copied, traits
from kernelsweep.core.errors import InputError, WrongResult, describe
from kernelsweep.core.libraries import as_array, as_tensor
from kernelsweep.core.records import Config, Row
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Argument, Buffer
from kernelsweep.declaration.problem import beyond, natively
from kernelsweep.search.kernel_tuner_import import OutputObserver, Tunable, util


class Arguments:
    """Those of all configurations. Only a `Tunable` makes them differ from one to another."""

    def __init__(self, call: SimpleNamespace) -> None:
        self.call, self.files = call, ExitStack()
        self.may_alias = False  # as in Kernel Tuner, only a host function shares its arrays
        self._operands: dict[tuple[int, ...], ScriptOperands] = {}

    @property
    def observers(self) -> list[Any]:
        """Those of the output."""
        return [each for each in self.call.observers or () if isinstance(each, OutputObserver)]

    @property
    def compares(self) -> bool:
        """Whether the device compares with the answers. `verify` and observers replace that."""
        return self.call.verify is None and not self.observers

    @property
    def tolerance(self) -> float:
        atol = self.call.atol
        if not self.compares or atol is None:
            return 0.0
        if np.size(atol) != 1 or not float(atol) >= 0:
            raise InputError("atol must be 0 or more")
        return float(atol)

    def of(self, config: Config) -> "ScriptOperands":
        given = [_selected(each, config) for each in self.call.arguments]
        listed = _selected(self.call.answer, config)
        answers = [] if listed is None else [_selected(each, config) for each in listed]
        key = tuple(map(id, [*given, *answers]))
        if key not in self._operands:
            self._operands[key] = ScriptOperands(self, given, answers)
        return self._operands[key]

    def are_checked(self, config: Config) -> bool:
        return bool(self.call.verify or self.of(config).files["answers"])

    def verify(self, config: Config, written: Arrays) -> None:
        """Raises `WrongResult`. The very bytes that have just passed are not judged again."""
        operands = self.of(config)
        watched = {name: written[name] for name in operands.watched if name in written}
        if operands.passed is not None and same_bytes(operands.passed, watched):
            return
        # `verify` may change what it is given.
        results = operands.on_host({name: array.copy() for name, array in watched.items()})
        operands.require_written(results)
        verify = util.normalize_verify_function(self.call.verify)
        try:
            passed = np.all(_as_numpy(verify(*operands.as_given(results), atol=self.call.atol)))
        except Exception as error:
            raise WrongResult(f"verify raised {describe(error)}") from error
        if not passed:
            raise WrongResult("verify refused the output")
        operands.passed = watched

    def observe(self, config: Config, written: Arrays) -> Row:
        """The results of the observers of the output."""
        operands, observed = self.of(config), Row()
        for observer in self.observers:
            observer.register_configuration(dict(config))
            observer.process_output(*operands.as_given(operands.on_host(written)))
            observed |= observer.get_results()
        return observed


class ScriptOperands:
    """The arguments of one configuration, with the files from which the worker reads them."""

    def __init__(self, of_call: Arguments, given: list[Any], answers: list[Any]) -> None:
        if answers and len(answers) != len(given):
            raise InputError(
                f"answer has {len(answers)} entries for {len(given)} arguments; "
                "put None for each argument that is not to be checked"
            )
        self.given = {f"arguments[{position}]": each for position, each in enumerate(given)}
        self._answers = dict(zip(self.given, answers, strict=False))
        self.passed: Arrays | None = None  # what `verify` saw last
        self.poisoned: list[str] = []
        # Of the buffer that stands for each: that of its first place, if an array has several.
        self.names = {
            n: _first_alike(n, self.given) if of_call.may_alias else n for n in self.given
        }
        values = {name: _as_numpy(self.given[name]) for name in self.names.values()}
        self.arguments = [_argument(name, values[name]) for name in self.names.values()]
        self.starts = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
        self.from_host = [name for name in self.starts if not is_on_gpu(self.given[name])]
        wanted = {
            self.names[name]: np.asarray(_as_numpy(answer))
            for name, answer in self._answers.items()
            if answer is not None and self.names[name] in self.starts
        }
        self.watched = list(wanted if answers else self.starts)
        self._poison_if_solved(wanted)
        compared = {
            name: _laid_out(_comparable(name, self.starts[name], answer), self.starts[name])
            for name, answer in wanted.items()
            if of_call.compares
        }
        self.out_of_reach = [
            f"the answer has {value}, which {name} cannot hold as {self.starts[name].dtype}"
            for name in compared
            if (value := _out_of_reach(self.starts[name].dtype, wanted[name], of_call.tolerance))
            is not None
        ]
        self.constants: dict[str, Buffer] = {}
        for symbol, constant in (of_call.call.cmem_args or {}).items():
            name = f"cmem_args[{symbol!r}]"
            self.starts[name] = np.asarray(_as_numpy(constant))
            self.constants[symbol] = _buffer(name, self.starts[name])
        inputs = {name: _laid_out(start, start) for name, start in self.starts.items()}
        self.files = share_arrays(inputs, compared, of_call.files)

    def on_host(self, written: Arrays) -> Arrays:
        """What each watched array holds, given the bytes of those that were written."""
        results = {}
        for name in self.watched:
            start, order = self.starts[name], _order(self.starts[name])
            flat = written[name].view(start.dtype) if name in written else start.flatten(order)
            results[name] = flat.reshape(start.shape, order=order)
        return results

    def as_given(self, results: Arrays) -> tuple[list[Any] | None, list[Any]]:
        """The answers and the outputs, as `verify` and observers of the output receive them."""
        outputs = {name: like(self.given[name], array) for name, array in results.items()}
        for name, answer in self._answers.items():
            if getattr(answer, "is_cuda", False) and _library(outputs.get(name)) == "torch":
                outputs[name] = outputs[name].cuda()
        plain = int | float | list | np.generic
        answers = [np.array(a) if isinstance(a, plain) else a for a in self._answers.values()]
        return answers or None, [outputs.get(name) for name in self.names.values()]

    def require_written(self, results: Arrays) -> None:
        if results and all(results[n].tobytes() == self.starts[n].tobytes() for n in results):
            raise WrongResult("no output was written")
        for name, result in results.items():
            wanted = _as_numpy(self._answers.get(name))
            is_numeric = isinstance(wanted, np.ndarray | np.number | int | float)
            if is_numeric and _is_plain(result) and not result.any() and np.any(wanted):
                raise WrongResult(f"{name} is all zero, and its answer is not")

    def _poison_if_solved(self, wanted: Arrays) -> None:
        """Outputs that hold their answers already would pass unwritten."""
        if all(_holds(self.starts[name], answer) for name, answer in wanted.items()):
            for name in wanted:
                self.poisoned.append(name)
                self.starts[name] = self.starts[name].copy("A")
                self.starts[name].ravel("A").view(np.uint8)[:] = 0xFF


def is_on_gpu(value: object) -> bool:
    return getattr(value, "is_cuda", False) or _library(value) == "cupy"


def like(given: Any, array: Array) -> Any:
    """An output in the library of its argument, as Kernel Tuner returns it."""
    if _library(given) == "cupy":
        return copied(import_module("cupy"), array)
    if _library(given) == "torch":
        return as_tensor(array)
    return array


def _as_numpy(value: Any) -> Any:
    """Arrays of CuPy and PyTorch come to the host. Anything else stays as it is."""
    if _library(value) == "cupy":
        return as_bits(value).get(order="A").view(value.dtype)
    if _library(value) == "torch" and hasattr(value, "detach"):
        return as_array(np, value.cpu())
    return natively(value) if isinstance(value, np.ndarray) else value


def _first_alike(name: str, given: dict[str, Any]) -> str:
    own = given[name]
    for other, array in given.items():
        if other == name or not isinstance(own, np.ndarray):
            break
        if isinstance(array, np.ndarray) and own.size:
            if array.__array_interface__ == own.__array_interface__:
                return other
            if np.shares_memory(own, array) and own.flags.forc and array.flags.forc:
                raise InputError(
                    f"{other} and {name} overlap in part; pass one array twice and an offset, "
                    "or pass a copy"
                )
    return name


def allclose(answers: list[Any], outputs: list[Any], atol: Any) -> bool:
    """A `verify`, for an `atol` that differs from element to element."""
    pairs = (
        (_as_numpy(a), _as_numpy(o)) for a, o in zip(answers, outputs, strict=True) if a is not None
    )
    return all(
        np.allclose(o.ravel(), np.ravel(a), atol=np.ravel(atol), equal_nan=True) for a, o in pairs
    )


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _selected(value: Any, config: Config) -> Any:
    return value.select_for_configuration(dict(config)) if isinstance(value, Tunable) else value


def _argument(name: str, value: object) -> Argument:
    if isinstance(value, np.ndarray):
        return _buffer(name, value)
    if isinstance(value, int | float | np.generic) and not isinstance(value, str):
        return value
    raise InputError(
        f"{name} is a {type(value).__name__}; pass a number, or an array of NumPy, CuPy or PyTorch"
    )


def _buffer(name: str, array: Array) -> Buffer:
    if array.dtype.hasobject:
        raise InputError(f"{name} holds Python objects; give it a numeric dtype")
    return Buffer(name, (array.size,), array.dtype)


def _is_plain(array: Array) -> bool:
    return traits(array.dtype) != Traits()


def _order(array: Array) -> Any:
    return "F" if np.isfortran(array) else "C"


def _laid_out(array: Array, like: Array) -> Array:
    """Flat, in the order that `like` has in memory. Records and foreign types go as bytes."""
    flat = array.reshape(like.shape).ravel(_order(like))
    return flat if _is_plain(flat) else flat.view(np.uint8)


def _holds(array: Array, answer: Array) -> bool:
    if array.size != answer.size or not (_is_plain(array) and _is_plain(answer)):
        return False
    with np.errstate(all="ignore"):
        return everywhere(lambda got, wanted: got == wanted.astype(got.dtype), array, answer)


def _comparable(name: str, start: Array, answer: Array) -> Array:
    if answer.size != start.size:
        raise InputError(
            f"the answer for {name} has {answer.size:,} elements, and that array {start.size:,}; "
            "to check an output in another shape, pass verify"
        )
    if not (_is_plain(start) and _is_plain(answer)):
        raise InputError(
            f"cannot compare {name}, of {start.dtype}, with {answer.dtype}; pass verify"
        )
    is_real = traits(start.dtype).parts == 1
    if wide := traits(start.dtype).reference:
        answer, single = (answer.real, np.float32) if is_real else (answer, np.complex64)
        # The comparison widens it piece by piece.
        return answer.astype(single if np.can_cast(answer.dtype, single) else wide, copy=False)
    whole = answer.real.round() if traits(answer.dtype).is_floating else answer
    with np.errstate(invalid="ignore"):
        return whole.astype(start.dtype, copy=False)


def _out_of_reach(dtype: np.dtype[Any], answer: Array, atol: float) -> Any:
    """A value of the answer that no value of this type is close to."""
    if traits(answer.dtype).parts > traits(dtype).parts and (off := abs(answer.imag) > atol).any():
        return answer[off][0]
    if traits(dtype).is_floating or not traits(answer.dtype).is_floating:
        return beyond(answer, dtype)
    whole = answer.real.round()
    off = ~np.isclose(whole, answer.real, atol=atol)
    return answer[off][0] if off.any() else beyond(whole, dtype)
