"""Call the Python function of a baseline or an implementation, and collect what it returns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from kernelsweep.backends import triton_kernels
from kernelsweep.backends.runtime import Operands, Runnable, Runtime
from kernelsweep.core.dtypes import as_bits
from kernelsweep.core.errors import LaunchError, TrialError, Unavailable, WrongResult, describe
from kernelsweep.core.libraries import TITLES, as_array, as_tensor, import_torch, not_installed
from kernelsweep.core.machine import CUPY_PACKAGES, package_versions
from kernelsweep.core.named_arguments import arguments_for, call, parameters
from kernelsweep.core.poison import Poison
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.contenders import Baseline, Contender
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Buffer, Plan

# What torch.compile and Triton say where they lack their tools. Triton keeps gcc's words to itself.
CANNOT_BUILD = re.compile(
    r"Python\.h: No such file|No working C\+\+ compiler|Failed to find C compiler"
    r"|Cannot find a working triton|(cuda_utils|main)\.c'.*returned non-zero"
)
TO_BUILD = "install gcc, g++ and Python's headers (python3-dev)"
LONGEST_MESSAGE = 2000


@cache
def version(language: str) -> str:
    """What stands for a callable's compiler."""
    found = package_versions("numpy", *TITLES, *CUPY_PACKAGES)
    return ", ".join(f"{name} {number}" for name, number in found.items())


def torch_for(contender: Contender, on_gpu: bool) -> Any:
    return import_torch(on_gpu) if "torch" in parameters(contender.function) else None


def fault_of(error: Exception, kernels: Path) -> TrialError:
    """What an exception in a callable means for its row."""
    if isinstance(error, TrialError):
        return error
    if isinstance(error, ModuleNotFoundError) and error.name in TITLES:
        return not_installed(str(error.name))
    if lacking := CANNOT_BUILD.search(f"{describe(error)} {getattr(error, 'output', '')}"):
        return Unavailable(f"it cannot be built here: {lacking[0]}; {TO_BUILD}")
    fault = triton_kernels.fault_of(error) or LaunchError(describe(error)[:LONGEST_MESSAGE])
    if not isinstance(fault, Unavailable):
        fault.amend(f"{where_raised(error, kernels)}: ")
    return fault


class Call:
    """A function on one set of arrays. If it returns a function, only that runs from then on."""

    def __init__(
        self,
        contender: Contender,
        values: Mapping[str, Any],
        arrays: Arrays,
        outputs: Sequence[str],
    ) -> None:
        """`values` holds the dimensions, the configuration, `device`, `xp` and `torch`."""
        self.arrays, self._outputs, self._values = arrays, outputs, values
        named = arguments_for(contender.function, {**values, **arrays})
        self._function: Callable[[], Any] = partial(contender.function, **named)
        self.pins = [triton_kernels.Pin(each, values) for each in contender.autotuned]

    def __call__(self) -> object:
        if not self.pins:
            return self._result()
        with ExitStack() as pinned:
            for pin in self.pins:
                pinned.enter_context(pin.holding())
            return self._result()

    def outputs_in(self, result: Any) -> Arrays:
        """Those that are not in place yet. What is no array, such as a launch's handle, is none."""
        if isinstance(result, tuple | list) and len(result) == len(self._outputs):
            result = dict(zip(self._outputs, result, strict=True))
        if not isinstance(result, Mapping):
            if not _is_array(result) or any(
                _is_same(result, self.arrays[n]) for n in self._outputs
            ):
                return {}
            if len(self._outputs) > 1:
                raise WrongResult(f"return a dict of the outputs: {', '.join(self._outputs)}")
            result = {self._outputs[0]: result}
        return {
            name: each
            for name, each in result.items()
            if _is_array(each) and not _is_same(each, self.arrays[name])
        }

    def store(self, outputs: Arrays) -> None:
        torch, xp = self._values["torch"], self._values["xp"]
        for name, result in outputs.items():
            target = self.arrays[name]
            convert = partial(torch.as_tensor, dtype=target.dtype) if torch else xp.asarray
            array = convert(result.detach() if hasattr(result, "detach") else result)
            if np.prod(array.shape) != np.prod(target.shape):
                shapes = tuple(array.shape), tuple(target.shape)
                raise WrongResult("{} has the shape {}, not {}".format(name, *shapes))
            target[...] = array.reshape(target.shape)

    def _result(self) -> object:
        if callable(result := self._function()):
            self._function = result
            return result()
        return result


def _is_array(result: object) -> bool:
    return isinstance(result, Number) or hasattr(result, "shape")


def _address(array: Array) -> int | None:
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    if hasattr(array, "data_ptr"):
        return array.data_ptr()
    return getattr(getattr(array, "data", None), "ptr", None)


def _is_contiguous(array: Array) -> bool:
    return array.is_contiguous() if hasattr(array, "data_ptr") else array.flags.c_contiguous


def _is_same(result: Array, operand: Array) -> bool:
    return (
        _address(result) == _address(operand)
        and _is_contiguous(result)
        and (result.dtype, result.nbytes) == (operand.dtype, operand.nbytes)
    )


class CallableCalls(Runnable):
    """The call on each copy, and what it last returned there. Keeping those results makes a
    library's own outputs rotate as ours do."""

    def __init__(
        self,
        runtime: Runtime,
        contender: Contender,
        values: Mapping[str, Any],
        operands: Operands,
        outputs: Sequence[str],
    ) -> None:
        super().__init__(runtime, operands, Plan())
        self._contender, self._outputs = contender, outputs
        self.is_native = self._is_kernel = not isinstance(contender, Baseline)
        self.torch = torch_for(contender, runtime.device.kind == "gpu")
        self._values = {**values, "xp": runtime.xp, "device": runtime.device, "torch": self.torch}
        self._calls: dict[int, Call] = {}
        self._results: dict[int, object] = {}
        self._uncollected: set[int] = set()

    def prepare(self, rounds: int) -> None:
        """The first call on a copy sets up, and must not be timed."""
        for copy in range(self.copies):
            if copy not in self._calls:
                self.call(copy)
        super().prepare(rounds)

    def call(self, copy: int) -> None:
        self._results.pop(copy, None)
        if copy not in self._calls:
            arrays = self._arrays(copy)
            if self.torch:
                arrays = {name: as_tensor(array) for name, array in arrays.items()}
            self._calls[copy] = Call(self._contender, self._values, arrays, self._outputs)
        self._results[copy] = self._calls[copy]()
        self._uncollected.add(copy)

    def poison(self, outputs: Iterable[Buffer], poison: Poison, copies: range) -> None:
        """Also the first copy's own results, whose memory its next call is likely to get."""
        super().poison(outputs, poison, copies)
        if self._is_kernel and 0 in copies and 0 in self._results:
            for array in self._calls[0].outputs_in(self._results[0]).values():
                if _address(array) and self._is_finished(array):
                    xp, is_tensor = self.runtime.xp, hasattr(array, "detach")
                    own = as_array(xp, array) if is_tensor else array
                    if getattr(own.flags, "writeable", True):
                        as_bits(own).fill(as_bits(poison.element(own.dtype)))

    def collect(self) -> None:
        is_strict = self._is_kernel and not self._contender.returns_views
        while self._uncollected:
            copy = self._uncollected.pop()
            own = self._calls[copy]
            outputs = own.outputs_in(self._results.get(copy))
            for name, array in outputs.items() if is_strict else ():
                if not self._is_finished(array):
                    raise WrongResult(
                        f"returns {name} as a view of an operand, a strided array or a subclass, "
                        "so some work is left undone; return a plain contiguous array of its own"
                    )
            own.store(outputs)
            self.returned |= outputs.keys()
            if finish := getattr(self._contender, "finish", None):
                call(finish, self._values | self._arrays(copy))
            if own.pins:
                self.resources["autotune"] = triton_kernels.choices_of(own.pins)

    def _is_finished(self, array: Array) -> bool:
        if isinstance(array, Number | np.generic):
            return True
        if self.torch and type(array) is self.torch.Tensor:
            if array.layout != self.torch.strided or array.is_neg() or array.is_conj():
                return False
        elif type(array) is not self.runtime.xp.ndarray:
            return False
        start = _address(array) or 0
        is_borrowed = any(0 <= start - each.base < each.raw.size for each in self.regions.values())
        return _is_contiguous(array) and not is_borrowed

    def _arrays(self, copy: int) -> Arrays:
        return {name: region.array(copy) for name, region in self.regions.items()}
