"""Any operation as an operator of `torch.library`."""

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kernelsweep.core.named_arguments import call
from kernelsweep.declaration.plan import Buffer
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.call import WIDEST_ACCESS
from kernelsweep.runtime.kernel import LoadedOperation, load
from kernelsweep.runtime.tracing import traced_outputs

NAMESPACE = "kernelsweep"
AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}
SCHEMA_TYPES: dict[tuple[type, ...], str] = {(bool,): "bool", (int,): "SymInt", (float,): "float"}

# Names what it needs, and returns the gradients by the names of the inputs.
Backward = Callable[..., Mapping[str, Tensor | None]]

_library = torch.library.Library(NAMESPACE, "FRAGMENT")
_taken: set[str] = set()


def operator(
    name: str,
    gradient: str | Sequence[str] | Backward = (),
    project: str | os.PathLike[str] = ".",
    *,
    tune: bool = False,
) -> Any:
    """The operation as `torch.ops.kernelsweep.NAME`. `gradient` names the operations of its
    backward pass, or is a function. docs/pytorch.md has the details."""
    names = [gradient] if isinstance(gradient, str) else gradient
    root = Path(project).expanduser().absolute()
    return _defined(name, names if callable(names) else tuple(names), root, tune).overload


def bare_operator(name: str) -> Any:
    """For the modules, which see to gradients and autocast themselves. A compiled graph then
    spares each call the Python that those take."""
    return _bare(name, Path.cwd())


@cache
def _bare(name: str, root: Path) -> Any:
    return _Operator(load(name, root), prefix="bare_").overload


def require_first_order() -> None:
    """For a backward pass, in which autograd records only with `create_graph=True`."""
    if torch.is_grad_enabled():
        raise ArgumentError("kernelsweep.torch does not support create_graph=True")


@cache
def _defined(
    name: str, gradient: tuple[str, ...] | Backward, root: Path, tune: bool
) -> "_Operator":
    forward = _Operator(load(name, root, tune=tune))
    if not callable(gradient):
        steps = [_defined(each, (), root, tune) for each in gradient]
        gradient = _by_operations(forward, steps)
    forward.register(gradient)
    return forward


class _Operator:
    """It changes no argument: an operand that the operation updates is copied first."""

    def __init__(self, loaded: LoadedOperation, prefix: str = "") -> None:
        self._loaded, self.matcher = loaded, loaded.matcher
        self.operation, layouts = self.matcher.inference.operation, self.matcher.layouts({})
        self.inputs = list(dict.fromkeys(name for each in layouts for name in each.inputs))
        self.outputs = list(self.operation.outputs)
        self._dtypes = {
            name: [_torch_type(each[name].dtype) for each in layouts if name in each]
            for name in self.inputs
        }
        declared = self.matcher.inference.declared
        self.keywords = {n: own for n, own in declared.items() if n in self.matcher.accepted}
        self._names = [*self.inputs, *self.keywords]
        stem = re.sub(r"^(?=\d)|\W", "_", prefix + self.operation.name, flags=re.ASCII)
        names = (stem + f"_{number}" * (number > 1) for number in itertools.count(1))
        _taken.add(name := next(each for each in names if each not in _taken))
        required = [n for n in self.inputs if all(n in each.inputs for each in layouts)]
        last = max(map(self.inputs.index, required), default=-1)
        arguments = [
            f"Tensor {n}" if n in required else f"Tensor? {n}" + "=None" * (at > last)
            for at, n in enumerate(self.inputs)
        ]
        arguments += [f"{_schema_type(own)}? {n}=None" for n, own in self.keywords.items()]
        returned = ", ".join(["Tensor"] * len(self.outputs))
        _library.define(f"{name}({', '.join(arguments)}) -> ({returned})")
        self.overload = getattr(getattr(torch.ops, NAMESPACE), name).default
        _library.impl(self.overload, self._run, "CompositeExplicitAutograd")
        torch.library.register_fake(self.overload, self._fake, lib=_library)

    def register(self, backward: Backward) -> None:
        for device, key in AUTOCAST_KEYS.items():
            _library.impl(self.overload, partial(self._autocast, device), key)
        torch.library.register_autograd(
            self.overload, partial(self._backward, backward), setup_context=self._save, lib=_library
        )

    def fitted(self, name: str, value: Any) -> Any:
        """A floating tensor in a type that the operation takes."""
        taken = self._dtypes.get(name)
        if not taken or value is None or value.dtype in taken or not value.is_floating_point():
            return value
        return value.to(taken[0]) if taken[0].is_floating_point else value

    def _split(self, arguments: Sequence[Any]) -> tuple[dict[str, Tensor], dict[str, Any]]:
        given = [pair for pair in zip(self._names, arguments, strict=False) if pair[1] is not None]
        tensors = {name: value for name, value in given if name not in self.keywords}
        return tensors, {name: value for name, value in given if name in self.keywords}

    def _run(self, *arguments: Any) -> Any:
        named = {}
        for name, each in zip(self._names, arguments, strict=False):
            if each is None:
                continue
            if name in self.keywords:
                each = self._declared(name, each)
            elif name in self.outputs or not each.is_contiguous() or _is_skewed(each):
                each = each.clone(memory_format=torch.contiguous_format)
            named[name] = each
        result = self._loaded(**named)
        return result if len(self.outputs) == 1 else tuple(result)

    def _declared(self, name: str, value: Any) -> Any:
        """A value that a schema has no type for, such as a dtype, is passed as its name."""
        if isinstance(value, str) and not isinstance((own := self.keywords[name])[0], str):
            return next((each for each in own if _text(each) == value), value)
        return value

    def _fake(self, *arguments: Any) -> Any:
        tensors, keywords = self._split(arguments)
        given = {
            name: Buffer(name, tuple(each.shape), np.dtype(str(each.dtype).removeprefix("torch.")))
            for name, each in tensors.items()
        }
        unknown = lambda: torch.library.get_ctx().new_dynamic_size()  # noqa: E731
        keywords = {name: self._declared(name, each) for name, each in keywords.items()}
        outputs = traced_outputs(self.matcher, given, keywords, _example, unknown)
        like = next(iter(tensors.values()))
        made = [like.new_empty(b.shape, dtype=_torch_type(b.dtype)) for b in outputs.values()]
        return made[0] if len(made) == 1 else tuple(made)

    def _autocast(self, device: str, *arguments: Any) -> Any:
        with torch.autocast(device, enabled=False):
            return self.overload(*map(self.fitted, self._names, arguments))

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        tensors, ctx.keywords = self._split(inputs)
        results = [output] if len(self.outputs) == 1 else output
        # Where an operand is updated, its name means the value before.
        saved = dict(zip(self.outputs, results, strict=True)) | tensors | {"result": results[0]}
        ctx.names = list(saved)
        ctx.save_for_backward(*saved.values())

    def _backward(self, backward: Backward, ctx: Any, *gradients: Tensor) -> tuple[Any, ...]:
        require_first_order()
        needs = list(zip(self._names, ctx.needs_input_grad, strict=False))
        values = {"g": gradients[0], **self.operation.defaults, **ctx.keywords}
        values |= {f"d{name}": each for name, each in zip(self.outputs, gradients, strict=True)}
        values |= dict(zip(ctx.names, ctx.saved_tensors, strict=True))
        wanted = [name for name, is_needed in needs if is_needed]
        found = call(backward, values | {"wanted": wanted})
        for name in (name for name in wanted if name not in found):
            raise ArgumentError(
                f"{self.operation.name} has no gradient for {name}; detach that, or name an "
                f"operation with the output d{name} as `gradient`"
            )
        return tuple(found[name] if is_needed else None for name, is_needed in needs)


def _by_operations(forward: _Operator, steps: Sequence[_Operator]) -> Backward:
    """An output `dx` is the gradient of the input `x`."""
    offered = {
        *forward.inputs,
        *forward.outputs,
        "g",
        "result",
        *(f"d{n}" for n in forward.outputs),
    }
    for step in steps:
        name = step.operation.name
        for unknown in (n for n in step.inputs if n not in offered and n not in step.outputs):
            raise ArgumentError(
                f"{name} takes {unknown}, which is none of {', '.join(sorted(offered))}"
            )
        if {f"d{each}" for each in forward.inputs}.isdisjoint(step.outputs):
            raise ArgumentError(f"{name} has no output such as d{forward.inputs[0]}")

    def backward(wanted: list[str], **values: Any) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for step in steps:
            if not (own := [name for name in wanted if f"d{name}" in step.outputs]):
                continue
            keywords = {name: values[name] for name in step.keywords if name in values}
            options = {n: v for n, v in keywords.items() if n in step.matcher.inference.options}
            # A gradient that the operation adds to starts at zero.
            zeros = {n: torch.zeros_like(values[n[1:]]) for n in step.inputs if n not in offered}
            taken = step.matcher.layouts(options)[0].inputs
            tensors = [
                step.fitted(n, (values | zeros)[n]) if n in taken else None for n in step.inputs
            ]
            results = step.overload(*tensors, **{n: _plain(v) for n, v in keywords.items()})
            named = dict(
                zip(
                    step.outputs, [results] if isinstance(results, Tensor) else results, strict=True
                )
            )
            found |= {name: named[f"d{name}"] for name in own}
        return found

    return backward


def _is_skewed(tensor: Tensor) -> bool:
    return bool(tensor.data_ptr() % WIDEST_ACCESS and tensor.is_cuda)


def _schema_type(values: Sequence[Any]) -> str:
    kinds = {type(each.item() if isinstance(each, np.generic) else each) for each in values}
    return "float" if kinds == {int, float} else SCHEMA_TYPES.get(tuple(kinds), "str")


def _text(value: Any) -> str:
    return str(getattr(value, "__name__", value))


def _plain(value: Any) -> Any:
    return value if isinstance(value, int | float | str | torch.SymInt) else _text(value)


def _torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def _example(length: Any) -> int:
    """Without fixing the symbol at it. A length that the data decide has no value yet."""
    if not isinstance(length, torch.SymInt):
        return int(length)
    return 2 if length.node.hint is None else int(length.node.hint)
