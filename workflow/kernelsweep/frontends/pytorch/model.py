"""The reference's process: it draws a problem's inputs, and runs its `Model` in float64."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from kernelsweep.bench.shortage import is_shortage, shortage
from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.dtypes import traits
from kernelsweep.core.error_measure import rms, worst_error
from kernelsweep.core.errors import NO_REFERENCE, BrokenReference, InputError, Unavailable, describe
from kernelsweep.core.libraries import as_numpy, as_tensor
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Arrays, Dimensions
from kernelsweep.frontends.pytorch import forms
from kernelsweep.frontends.pytorch.forms import DEVICE, Form, leaves, mapped
from kernelsweep.frontends.pytorch.survey import Slot, Survey, Tensors, filled

MARGIN = 8  # times the Model's own error, for a candidate that adds up in another order
ALL_NOISE = 0.05  # with a larger error of its own, an output is what is left of a cancellation
NOISE_MARGIN, LEAST_NOISE = 100, 1e-5
FACTORS = (128, -128)  # for inputs whose answer is all zero, as it can be after a ReLU
UNSET = 0xFF
RESERVED = {"xp", "rng", "torch", "device", "expected", "before"}
EMPTY = (torch.empty, torch.empty_like, torch.Tensor.new_empty)
DROPOUTS = (torch.nn.functional.dropout, torch.dropout)
NARROWING = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)

_models: dict[str, "Model"] = {}


def serve(_: object, files: ProblemFiles, case: Dimensions, method: str, *arguments: Any) -> Any:
    """What the process is asked for."""
    try:
        if (key := repr((files, case))) not in _models:
            if any(each.files != files for each in _models.values()):
                _models.clear()
            _models[key] = Model(files, case)
        with torch.no_grad():
            return getattr(_models[key], method)(*arguments)
    except InputError as error:
        raise BrokenReference(f"{NO_REFERENCE}{error}") from None
    except Exception as error:
        if is_shortage(error) or "allocate memory" in str(error):  # as PyTorch says on a CPU
            raise shortage(error) from None
        place = where_raised(error, Path(files.problem).parent)
        raise BrokenReference(f"{NO_REFERENCE}{place}: {describe(error)}") from None
    finally:
        torch.cuda.empty_cache()


class _InDouble(TorchFunctionMode):
    """Whatever the Model makes in a narrower type is widened. It still draws its random numbers in
    its own type, so that they are the same."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in NARROWING:
            return args[0].double()
        if func in DROPOUTS:
            ones = torch.ones_like(args[0], dtype=torch.float32)
            return args[0].mul(func(ones, *args[1:], **kwargs or {}))
        result = func(*args, **kwargs or {})
        return _widened(result) if isinstance(result, torch.Tensor) else result


class _MarkUnset(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func in EMPTY:
            result.untyped_storage().fill_(UNSET)
        return result


class Model:
    def __init__(self, files: ProblemFiles, case: Dimensions) -> None:
        self.files, self._case, self._form = files, case, Form(files)
        self._own = self._double = self._form.model()
        if isinstance(self._own, torch.nn.Module):
            double: Any = self._form.model()  # in a copy, lambdas would call the original
            double.load_state_dict(self._own.state_dict())
            self._double = double.double()
        self._parameters = {n: as_numpy(t).copy() for n, t in forms.state_of(self._own).items()}
        self._has_finite_answers, self._factor = False, 1

    def parameters(self) -> Arrays:
        return self._parameters

    def inputs(self, seed: int) -> Arrays:
        self.survey()  # it settles their factor
        return {n: as_numpy(t) for n, t in _times(self._factor, self._draw(seed)[1]).items()}

    def answers(self, arrays: Arrays) -> dict[str, list[Any]]:
        """Arrays in a narrower type than float64 ask for the Model's own precision."""
        survey = self.survey()
        tensors = {name: as_tensor(each).to(DEVICE) for name, each in arrays.items()}
        narrow = {
            each.name: tensors[each.name].to(each.dtype)
            for each in leaves(survey.arguments)
            if isinstance(each, Slot) and not each.is_buffer
        }
        if any(t.is_floating_point() and t.dtype != torch.float64 for t in tensors.values()):
            return {name: [each] for name, each in self._run(narrow).items()}
        answers = {name: [each] for name, each in self._run(tensors, wide=True).items()}
        if self._has_finite_answers and not all(np.isfinite(a).all() for (a,) in answers.values()):
            raise InputError("these inputs are outside the problem's domain")
        # Rounding may decide an index or a comparison either way.
        if exact := [n for n, (_, t) in survey.outputs.items() if not traits(t).is_floating]:
            own = self._run(narrow)
            answers |= {name: [*answers[name], own[name]] for name in exact}
        return answers

    def refusal(self, inputs: Arrays, outputs: Arrays) -> str:
        """What the task's own check says against these outputs, if anything."""
        assert self._form.check
        tensors = {name: as_tensor(each).to(DEVICE) for name, each in inputs.items()}
        given = (as_tensor(each).to(DEVICE) for each in outputs.values())
        result = mapped(lambda _: next(given), self._result)
        said = self._form.check(*filled(self._arguments, tensors), result)
        is_right, words = said if isinstance(said, tuple) else (said in (True, "", None), said)
        return "" if is_right else str(words or "it gives no reason")

    def survey(self) -> Survey:
        return self._survey

    @cached_property
    def _survey(self) -> Survey:
        self._arguments, inputs = self._draw(0)
        own, changed, draws = self._observe(inputs)
        self._factor = self._telling_factor(inputs, own)
        if self._factor != 1:
            inputs = _times(self._factor, inputs)
            own, changed, draws = self._observe(inputs)
        wide = self._run(inputs, wide=True)
        self._has_finite_answers = all(np.isfinite(each).all() for each in wide.values())
        errors = _errors(own, wide)
        noise = {
            name: max(NOISE_MARGIN * float(np.abs(own[name] - wide[name]).max()), LEAST_NOISE)
            for name, error in errors.items()
            if error > ALL_NOISE
        }
        tolerances = {
            name: max(traits(own[name].dtype).tolerance, min(MARGIN * error, MARGIN * ALL_NOISE))
            for name, error in errors.items()
        }

        def differs(again: Arrays) -> bool:
            if any(again[name].shape != own[name].shape for name in own):
                return True
            apart = _errors(again, own, of_all=True)
            return any(apart[n] > tolerances.get(n, 0) / 2 for n in own.keys() - noise.keys())

        with FlopCounterMode(display=False) as counter, suppress(RuntimeError):
            self._run(inputs)
        if differs(self._run(inputs)):
            raise Unavailable("the problem keeps state from call to call, so it has no one answer")
        convolves = any(
            "convolution" in str(op) for op in counter.get_flop_counts().get("Global", {})
        )
        uses_tf32 = DEVICE.type == "cuda" and (convolves or _has_recurrence(self._own))
        is_narrow = any(t.is_floating_point() and t.itemsize < 4 for t in inputs.values())
        moved = [*inputs.values(), *own.values(), *self._parameters.values()]
        return Survey(
            self._arguments,
            changed,
            {name: _domain(each) for name, each in inputs.items() if each.is_floating_point()},
            {name: (each.shape, each.dtype) for name, each in own.items()},
            tolerances,
            noise,
            draws,
            draws is not None and differs(self._run(inputs, seed=forms.CALL_SEED + 1)),
            not any(differs(self._run(each)) for each in self._other_inputs(inputs)),
            self._form.check is not None,
            counter.get_total_flops() or None,
            sum(each.nbytes for each in moved),
            "tensor_fp16" if uses_tf32 or is_narrow else "fp32",
            _words(errors, tolerances, noise, uses_tf32) + _of_factor(self._factor),
        )

    def _observe(self, inputs: Tensors) -> tuple[Arrays, set[str], bytes | None]:
        """A call's outputs, the inputs that it changes, and the generators' state if it draws."""
        forms.seed_torch(forms.CALL_SEED)
        given, undrawn = _cloned(inputs), forms.draws_so_far()
        own, draws = self._call(self._own, filled(self._arguments, given)), forms.draws_so_far()
        if not own:
            raise InputError("the problem returns no tensor")
        changed = {
            n for n in inputs if as_numpy(given[n]).tobytes() != as_numpy(inputs[n]).tobytes()
        }
        return own, changed, None if draws == undrawn else draws

    def _telling_factor(self, inputs: Tensors, own: Arrays) -> int:
        """Zeros would show neither a candidate's faults nor the Model's own error. A task's own
        check is made for its inputs as they are."""
        if self._form.check or any(each.any() for each in own.values()):
            return 1
        for factor in FACTORS:
            outputs = self._run(_times(factor, inputs)).values()
            if any(each.any() for each in outputs) and all(np.isfinite(e).all() for e in outputs):
                return factor
        return 1

    def _other_inputs(self, inputs: Tensors) -> Iterator[Tensors]:
        yield _times(self._factor, self._draw(1)[1])
        for factor in (-3, 100):
            yield {n: t * factor if t.is_floating_point() else t for n, t in inputs.items()}

    def _draw(self, seed: int) -> tuple[list[Any], Tensors]:
        with _MarkUnset():
            drawn = self._form.arguments(self._case, seed)
        names, tensors = forms.argument_names(self._own), Tensors()
        taken = {*RESERVED, *self._case}

        def slot(leaf: Any, name: str) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            name += "_" * name.startswith("out")  # the outputs have those names
            name = next(
                n for n in (f"{name}{i or ''}" for i in itertools.count()) if n not in taken
            )
            taken.add(name)
            order = sorted(range(leaf.ndim), key=lambda axis: -leaf.stride()[axis])
            order = sorted(order) if leaf.is_contiguous() else order
            dense = leaf.detach().permute(order).contiguous().to(DEVICE)
            is_buffer = leaf.numel() > 0 and bool((dense.view(-1).view(torch.uint8) == UNSET).all())
            tensors.update({} if is_buffer else {name: dense})
            return Slot(name, tuple(order), tuple(leaf.shape), leaf.dtype, is_buffer)

        names += ["input"] * len(drawn)
        pairs = zip(drawn, names, strict=False)
        return [
            mapped(lambda leaf, name=name: slot(leaf, name), each) for each, name in pairs
        ], tensors

    def _run(self, inputs: Tensors, wide: bool = False, seed: int = forms.CALL_SEED) -> Arrays:
        given = {n: _widened(t.clone()) for n, t in inputs.items()} if wide else _cloned(inputs)
        arguments = filled(self._arguments, given, wide)
        forms.seed_torch(seed)
        with _InDouble() if wide else nullcontext():
            result = (self._double if wide else self._own)(*arguments)
        return _outputs(result)

    def _call(self, function: Callable[..., Any], arguments: list[Any]) -> Arrays:
        result = function(*arguments)
        self._result = mapped(lambda _: 0, result)
        return _outputs(result)


def _outputs(result: Any) -> Arrays:
    arrays = [as_numpy(torch.as_tensor(each)) for each in leaves(result)]
    return {f"out{number if len(arrays) > 1 else ''}": each for number, each in enumerate(arrays)}


def _times(factor: int, tensors: Tensors) -> Tensors:
    def is_free(each: torch.Tensor) -> bool:
        return factor != 1 and each.is_floating_point() and _domain(each) == "finite"

    return {name: each * factor if is_free(each) else each for name, each in tensors.items()}


def _of_factor(factor: int) -> str:
    return f" Its answer was all zero, so its inputs are multiplied by {factor}." * (factor != 1)


def _cloned(tensors: Tensors) -> Tensors:
    return {name: each.clone() for name, each in tensors.items()}


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


def _errors(got: Arrays, answers: Arrays, of_all: bool = False) -> dict[str, float]:
    return {
        name: worst_error(each, [answers[name]], rms(answers[name], each.dtype))[0]
        for name, each in got.items()
        if of_all or traits(each.dtype).is_floating
    }


def _has_recurrence(model: object) -> bool:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return any(isinstance(each, torch.nn.RNNBase) for each in modules)


def _domain(tensor: torch.Tensor) -> str:
    """Values that were made to fit each other stay as they are: labels and masks, probabilities and
    their logarithms, and matrices that are symmetric or largely zero."""
    values = tensor.float()
    if (
        not values.numel()
        or (values == values.round()).all()
        or (values == 0).float().mean() > 0.25
    ):
        return "as drawn"
    rows = [
        v.sum(axis) for v in (values, values.exp()) for axis in range(v.ndim) if v.shape[axis] > 1
    ]
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2] > 1
    if any(((each - 1).abs() < 1e-2).all() for each in rows):
        return "as drawn"
    return "as drawn" if is_square and torch.equal(values, values.mT) else "finite"


def _words(
    errors: Mapping[str, float],
    tolerances: Mapping[str, float],
    noise: Mapping[str, float],
    tf32: bool,
) -> str:
    if noise:
        return f"The answer is rounding noise. What is within {max(noise.values()):.1g} passes."
    if not errors:
        return "The outputs are integers, and must match exactly."
    used = "with TF32 in cuDNN, as is PyTorch's default" if tf32 else "without TF32"
    return (
        f"The tolerance is {max(tolerances.values()):.2g}. "
        f"The problem's own error is {max(errors.values()):.2g}, {used}."
    )
