"""The losses, with PyTorch's signatures."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.torch.functions import Function, KernelModule, kernel, require_first_order
from kernelsweep.torch.operators import Backward, operator

Shapes = tuple[tuple[int, ...], ...]


class _Loss(Function):
    """Runs the operation `name` forward and `name`_grad backward, with contiguous inputs that
    count as having `shapes`."""

    @staticmethod
    def forward(ctx: Any, call: tuple[str, Shapes, dict[str, Any]], *inputs: Tensor) -> Tensor:
        name, shapes, options = ctx.call = call
        ctx.save_for_backward(*inputs)
        loss = inputs[0].new_empty(())
        kernel(name).run_as((*shapes, ()), (*inputs, loss), options)
        return loss

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (name, shapes, options), inputs = ctx.call, ctx.saved_tensors
        shape, both, da = shapes[0], ctx.needs_input_grad[2], torch.empty_like(inputs[0])
        db = torch.empty_like(da) if both else _nothing(da.device)
        shapes = *shapes, (), shape, shape if both else (0, *shape[1:])
        kernel(name + "_grad").run_as(shapes, (*inputs, g, da, db), {**options, "both": both})
        return (None, da, db if both else None, None)[: 1 + len(inputs)]


@torch.compiler.assume_constant_result
def _operator_name(name: str) -> str:
    return str(operator(name, _gradient_of(name)).name().partition("::")[2])


@cache
def _gradient_of(name: str) -> Backward:
    gradient = operator(name + "_grad")
    inputs = kernel(name).matcher.layouts({})[0].inputs
    taken = [*inputs, "g", "reduction", "margin"]

    def backward(wanted: list[str], **values: Any) -> dict[str, Tensor | None]:
        given = {name: values[name] for name in taken if name in values}
        return dict(zip(inputs, gradient(**given, both=inputs[1] in wanted), strict=False))

    return backward


@cache
def _nothing(device: torch.device) -> Tensor:
    return torch.empty(0, dtype=torch.float32, device=device)


class _LossModule(KernelModule):
    dtypes = torch.float32, torch.float16, torch.bfloat16
    reductions: tuple[str, ...] = "mean", "sum"

    def __setattr__(self, name: str, value: Any) -> None:
        """PyTorch's own constructors set the options, and so may a caller later."""
        if name == "reduction" and value not in self.reductions:
            choices = ", ".join(map(repr, self.reductions))
            raise self._unsupported(f"reduction={value!r}; it takes {choices}")
        if name == "log_target" and value:
            raise self._unsupported("log_target=True")
        super().__setattr__(name, value)

    def _operands(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        self._require_dtypes(a, b)
        if a.shape != b.shape:
            a, b = torch.broadcast_tensors(a, b)
        if not a.numel():
            raise self._unsupported("empty tensors")
        return a.contiguous(), b.contiguous()

    def _loss(self, name: str, shapes: Shapes, options: dict[str, Any], *inputs: Tensor) -> Tensor:
        """Computed in float32, and returned in the type that PyTorch's own would have."""
        dtype = torch.promote_types(inputs[0].dtype, inputs[1].dtype)
        if dtype != torch.float32 or inputs[0].dtype != inputs[1].dtype:
            inputs = tuple(each.float() for each in inputs)
        if torch.compiler.is_compiling():  # an operator can be traced, but its call takes longer
            views = [each.view(shape) for each, shape in zip(inputs, shapes, strict=True)]
            loss: Tensor = getattr(torch.ops.kernelsweep, _operator_name(name))(*views, **options)
        else:
            loss = _Loss.run((name, shapes, options), *inputs)
        is_kept = dtype == torch.float32 or torch.is_autocast_enabled(loss.device.type)
        return loss if is_kept else loss.to(dtype)


class L1Loss(_LossModule, nn.L1Loss):
    """`torch.nn.L1Loss` with the reduction "mean" or "sum"."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        a, b = self._operands(input, target)
        shape = (a.numel(),)
        return self._loss("l1_loss", (shape, shape), {"reduction": self.reduction}, a, b)


class KLDivLoss(_LossModule, nn.KLDivLoss):
    """`torch.nn.KLDivLoss` for probabilities, reduced by "mean", "batchmean" or "sum"."""

    reductions = "mean", "batchmean", "sum"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        a, b = self._operands(input, target)
        rows = input.shape[0] if input.dim() else 1  # PyTorch's batch is that of the input alone
        shape = rows, a.numel() // rows
        return self._loss("kl_div_loss", (shape, shape), {"reduction": self.reduction}, a, b)


class CosineEmbeddingLoss(_LossModule, nn.CosineEmbeddingLoss):
    """`torch.nn.CosineEmbeddingLoss` with the reduction "mean" or "sum"."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        if target.dim() > 1 or not input1.dim() == input2.dim() == target.dim() + 1:
            shapes = ", ".join(str(tuple(each.shape)) for each in (input1, input2, target))
            raise self._unsupported(
                f"the shapes {shapes}; it takes (N, D), (N, D), (N) or D, D, ()"
            )
        a, b = self._operands(input1, input2)
        labels = target.detach().float()
        if labels.shape != a.shape[:-1]:
            rows = torch.broadcast_shapes(labels.shape, a.shape[:-1])
            a, b = self._operands(a.expand(*rows, -1), b)
            labels = labels.expand(rows)
        shape = labels.numel(), a.shape[-1]
        options = {"margin": self.margin, "reduction": self.reduction}
        views = shape, shape, shape[:1]
        return self._loss("cosine_embedding_loss", views, options, a, b, labels.contiguous())
