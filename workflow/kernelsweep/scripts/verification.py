"""What a script's `answer`, `atol` and `verify` ask for, and what they would let slip through."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsweep import error_measure
from kernelsweep.errors import InputError, WrongResult, describe
from kernelsweep.operation import Array, Arrays
from kernelsweep.scripts.stock import util

LIMIT_WITHOUT_ATOL = 0.01  # of the usual error, which is at least 0.5 for an all-zero output
ROUNDING = 16  # epsilons
CHUNK = 2**16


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

    def prepare(self, starts: Arrays, wanted: Arrays) -> tuple[Arrays, dict[str, float]]:
        """The answers for the device to compare with, and the limit of the usual error for those
        that `atol` is too wide for. Outputs that hold their answer already are poisoned."""
        if wanted and all(_holds(starts[name], answer) for name, answer in wanted.items()):
            for name in wanted:
                starts[name] = starts[name].copy("A")
                starts[name].ravel("A").view(np.uint8)[:] = 0xFF
        if not self.on_device:
            return {}, {}
        answers = {name: _comparable(name, starts[name], each) for name, each in wanted.items()}
        limits = {
            name: _limit(starts[name], each, self.tolerance) for name, each in answers.items()
        }
        return answers, limits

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
        return sys.modules["cupy"].asarray(array)
    if array is not None and _library(given) == "torch":
        return sys.modules["torch"].from_numpy(array)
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


def _everywhere(holds: Callable[..., Any], *arrays: Array) -> bool:
    """In chunks, since the first one nearly always says no."""
    flat = [array.reshape(-1) for array in arrays]
    starts = range(0, flat[0].size, CHUNK)
    return all(np.all(holds(*(each[at : at + CHUNK] for each in flat))) for at in starts)


def _holds(array: Array, answer: Array) -> bool:
    if array.size != answer.size or not (is_plain(array.dtype) and is_plain(answer.dtype)):
        return False
    with np.errstate(all="ignore"):
        return _everywhere(lambda got, wanted: got == wanted.astype(got.dtype), array, answer)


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


def _limit(start: Array, answer: Array, atol: float) -> float:
    def passes(got: Array, wanted: Array) -> Array:
        return np.isclose(got, wanted, atol=atol, equal_nan=True)

    if _everywhere(passes, start, answer):
        # An update in place may be small beside the values: it must be at least half done.
        flat, wanted = np.ravel(start), np.ravel(answer)
        undone, _ = error_measure.worst_error(flat, [wanted], error_measure.rms(wanted, flat.dtype))
        noise = ROUNDING * float(np.finfo(flat.dtype).eps) if flat.dtype.kind in "fc" else 0
        if undone > noise:
            return min(LIMIT_WITHOUT_ATOL, undone / 2)
    if answer.any() and _everywhere(lambda wanted: passes(0, wanted), answer):
        return LIMIT_WITHOUT_ATOL
    return np.inf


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
