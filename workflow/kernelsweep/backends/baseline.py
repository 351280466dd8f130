"""Call a baseline's function on each copy of the operands, and collect what it returns."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kernelsweep.backends.runtime import Operands, Runnable, Runtime
from kernelsweep.core.errors import Unavailable, WrongResult
from kernelsweep.core.named_arguments import arguments_for, call, parameters
from kernelsweep.declaration.operation import Arrays, Baseline
from kernelsweep.declaration.plan import Plan

NO_TORCH = (
    "PyTorch is not installed; run `pip install torch`, or in a checkout `uv sync --extra torch`"
)


def _import_torch(on_gpu: bool) -> Any:
    try:
        import torch
    except ImportError as error:
        raise Unavailable(NO_TORCH) from error
    if on_gpu and not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use this GPU")
    return torch


class BaselineCalls(Runnable):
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
        super().__init__(runtime, operands, Plan())
        self._baseline, self._outputs = baseline, outputs
        wants_torch = "torch" in parameters(baseline.function)
        self.torch = _import_torch(runtime.device.kind == "gpu") if wants_torch else None
        self._values = {**values, "xp": runtime.xp, "device": runtime.device, "torch": self.torch}
        self._calls: dict[int, Callable[[], Any]] = {}
        self._results: dict[int, Any] = {}

    def prepare(self, rounds: int) -> None:
        """The first call on a copy sets up, and must not be timed."""
        for copy in range(self.copies):
            if copy not in self._calls:
                self.call(copy)
        super().prepare(rounds)

    def call(self, copy: int) -> None:
        self._results.pop(copy, None)
        if copy not in self._calls:
            function, arrays = self._baseline.function, self._arrays(copy)
            if self.torch:
                arrays = {name: self.torch.from_dlpack(array) for name, array in arrays.items()}
            self._calls[copy] = partial(function, **arguments_for(function, self._values | arrays))
        result = self._calls[copy]()
        if callable(result):
            self._calls[copy] = result
            result = result()
        self._results[copy] = result

    def collect(self) -> None:
        for copy, result in self._results.items():
            if result is None:
                continue
            if not isinstance(result, Mapping):
                if len(self._outputs) > 1:
                    raise WrongResult(f"return a dict of the outputs: {', '.join(self._outputs)}")
                result = {self._outputs[0]: result}
            for name, array in result.items():
                self._store(name, copy, array)
        if self._baseline.finish:
            for copy in self._results:
                call(self._baseline.finish, self._values | self._arrays(copy))

    def _arrays(self, copy: int) -> Arrays:
        return {name: region.array(copy) for name, region in self.regions.items()}

    def _store(self, name: str, copy: int, result: Any) -> None:
        xp, target = self.runtime.xp, self.regions[name].array(copy)
        is_tensor = self.torch and isinstance(result, self.torch.Tensor)
        array = xp.from_dlpack(result.detach()) if is_tensor else xp.asarray(result)
        if array.size != target.size:
            raise WrongResult(f"{name} has the shape {array.shape}, not {target.shape}")
        xp.copyto(target, array.reshape(target.shape), casting="unsafe")
