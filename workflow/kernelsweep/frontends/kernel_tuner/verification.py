"""What a script's `answer`, `atol` and `verify` ask for, and what they would let slip through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from kernel_tuner import util

from kernelsweep.bench.output_check import everywhere
from kernelsweep.core.errors import InputError, WrongResult, describe
from kernelsweep.declaration.operation import Array, Arrays


@dataclass(frozen=True)
class Check:
    answer: Any = None
    atol: Any = 1e-6
    verify: Callable[..., object] | None = None
    observers: Sequence[Any] = ()  # those of the output, which replace the comparison

    @property
    def on_device(self) -> bool:
        return self.verify is None and not self.observers

    @property
    def tolerance(self) -> float:
        if not self.on_device or self.atol is None:
            return 0.0
        if np.size(self.atol) != 1 or not float(self.atol) >= 0:
            raise InputError("atol must be one number, 0 or more; for anything else pass verify")
        return float(self.atol)

    def prepare(self, starts: Arrays, wanted: Arrays) -> Arrays:
        """The answers for the device. Outputs that hold their answer already are poisoned."""
        if wanted and all(_holds(starts[name], answer) for name, answer in wanted.items()):
            for name in wanted:
                starts[name] = starts[name].copy("A")
                starts[name].ravel("A").view(np.uint8)[:] = 0xFF
        if not self.on_device:
            return {}
        return {name: _comparable(name, starts[name], each) for name, each in wanted.items()}

    def judge(
        self, given: list[Any], answers: list[Any] | None, results: list[Any], starts: list[Any]
    ) -> None:
        """Run `verify` on the outputs. Raises `WrongResult`."""
        assert self.verify
        _require_written(answers, results, starts)
        verify = util.normalize_verify_function(self.verify)
        try:
            passed = np.all(as_numpy(verify(*as_given(given, answers, results), atol=self.atol)))
        except Exception as error:
            raise WrongResult(f"verify raised {describe(error)}") from error
        if not passed:
            raise WrongResult("verify refused the output")


def is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc"


def is_on_gpu(value: object) -> bool:
    return getattr(value, "is_cuda", False) or _library(value) == "cupy"


def as_numpy(value: Any) -> Any:
    """Arrays of CuPy and PyTorch come to the host. Anything else stays as it is."""
    if _library(value) == "cupy":
        return value.get(order="A")
    if _library(value) == "torch" and hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    return value


def like(given: Any, array: Array | None) -> Any:
    """An output in the library of its argument, as Kernel Tuner returns it."""
    if array is not None and _library(given) == "cupy":
        return import_module("cupy").asarray(array)
    if array is not None and _library(given) == "torch":
        return import_module("torch").from_numpy(array)
    return array


def as_given(given: list[Any], answers: list[Any] | None, results: list[Any]) -> tuple[Any, Any]:
    """The two lists that `verify` and observers of the output receive."""
    outputs = [like(*pair) for pair in zip(given, results, strict=True)]
    for position, answer in enumerate(answers or ()):
        if getattr(answer, "is_cuda", False) and _library(outputs[position]) == "torch":
            outputs[position] = outputs[position].cuda()
    plain = int | float | list | np.generic
    return answers and [np.array(a) if isinstance(a, plain) else a for a in answers], outputs


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _holds(array: Array, answer: Array) -> bool:
    if array.size != answer.size or not (is_plain(array.dtype) and is_plain(answer.dtype)):
        return False
    with np.errstate(all="ignore"):
        return everywhere(lambda got, wanted: got == wanted.astype(got.dtype), array, answer)


def _comparable(name: str, start: Array, answer: Array) -> Array:
    if answer.size != start.size:
        raise InputError(
            f"the answer for {name} has {answer.size:,} elements, and that array {start.size:,}; "
            "to check an output in another shape, pass verify"
        )
    if not (is_plain(start.dtype) and is_plain(answer.dtype)):
        raise InputError(
            f"cannot compare {name}, of {start.dtype}, with {answer.dtype}; pass verify"
        )
    if wide := {"f": np.float64, "c": np.complex128}.get(start.dtype.kind):
        return answer.astype(wide, copy=False)
    return (answer.round() if answer.dtype.kind == "f" else answer).astype(start.dtype, copy=False)


def _require_written(answers: list[Any] | None, results: list[Any], starts: list[Any]) -> None:
    pairs = [pair for pair in zip(results, starts, strict=True) if pair[0] is not None]
    if pairs and all(result.tobytes() == start.tobytes() for result, start in pairs):
        raise WrongResult("no output was written")
    for position, answer in enumerate(answers or ()):
        result, wanted = results[position], as_numpy(answer)
        if result is None or not isinstance(wanted, np.ndarray | np.number | int | float):
            continue
        if is_plain(result.dtype) and not result.any() and np.any(wanted):
            raise WrongResult(f"arguments[{position}] is all zero, and its answer is not")
