"""Call a baseline's function on each copy of the operands, and collect what it returns."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kernelsweep.backends.runtime import Operands, Runtime
from kernelsweep.core.errors import Unavailable, WrongResult
from kernelsweep.core.named_arguments import arguments_for, parameters
from kernelsweep.declaration.operation import Baseline


def _import_torch(on_gpu: bool) -> Any:
    try:
        import torch
    except ImportError as error:
        raise Unavailable("PyTorch is not installed; it comes with the extra torch") from error
    if on_gpu and not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use this GPU")
    return torch


class LibraryCalls:
    """The baseline's call on each copy, and what it last returned there. Keeping those results
    makes a library's own outputs rotate as ours do."""

    def __init__(
        self,
        runtime: Runtime,
        baseline: Baseline,
        values: Mapping[str, Any],
        operands: Operands,
        outputs: Sequence[str],
    ) -> None:
        self._runtime, self._function = runtime, baseline.function
        self._operands, self._outputs, self._finish = operands, outputs, baseline.finish
        wants_torch = "torch" in parameters(self._function)
        self.torch = _import_torch(runtime.device.kind == "gpu") if wants_torch else None
        self._values = {**values, "xp": runtime.xp, "device": runtime.device, "torch": self.torch}
        self._calls: dict[int, Callable[[], Any]] = {}
        self.results: dict[int, Any] = {}

    def prepare(self, copies: int) -> None:
        """The first call on a copy sets up, and must not be timed."""
        for copy in range(copies):
            if copy not in self._calls:
                self(copy)

    def __call__(self, copy: int) -> None:
        self.results.pop(copy, None)
        if copy not in self._calls:
            arrays = {name: self._array(name, copy) for name in self._operands}
            arguments = arguments_for(self._function, {**self._values, **arrays})
            self._calls[copy] = partial(self._function, **arguments)
        result = self._calls[copy]()
        if callable(result):
            self._calls[copy] = result
            result = result()
        self.results[copy] = result

    def collect(self) -> None:
        for copy, result in self.results.items():
            if result is None:
                continue
            if not isinstance(result, Mapping):
                if len(self._outputs) > 1:
                    raise WrongResult(f"return a dict of the outputs: {', '.join(self._outputs)}")
                result = {self._outputs[0]: result}
            for name, array in result.items():
                self._store(name, copy, array)
        if self._finish:
            for copy in self.results:
                arrays = {name: operand.array(copy) for name, operand in self._operands.items()}
                self._finish(**arguments_for(self._finish, {**self._values, **arrays}))

    def _array(self, name: str, copy: int) -> Any:
        array = self._operands[name].array(copy)
        return self.torch.from_dlpack(array) if self.torch else array

    def _store(self, name: str, copy: int, result: Any) -> None:
        xp, target = self._runtime.xp, self._operands[name].array(copy)
        is_tensor = self.torch and isinstance(result, self.torch.Tensor)
        array = xp.from_dlpack(result.detach()) if is_tensor else xp.asarray(result)
        if array.size != target.size:
            raise WrongResult(f"{name} has the shape {array.shape}, not {target.shape}")
        xp.copyto(target, array.reshape(target.shape), casting="unsafe")
