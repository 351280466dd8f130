"""The losses, with PyTorch's signatures."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.torch.functions import KernelModule, apply, autocast_type, kernel, run
from kernelsweep.torch.operators import require_first_order

Shapes = tuple[tuple[int, ...], ...]


class _Loss(torch.autograd.Function):
    """Runs the operation `name` forward and `name`_grad backward, with contiguous inputs that
    count as having `shapes`. Outside a trace, `run_as` spares the views."""

    @staticmethod
    def forward(
        ctx: Any, call: tuple[str, Shapes, dict[str, Any]], a: Tensor, b: Tensor, y: Tensor | None
    ) -> Tensor:
        name, shapes, options = ctx.call = call
        inputs = (a, b) if y is None else (a, b, y)
        ctx.save_for_backward(*inputs)
        if torch.compiler.is_compiling():
            return run(name, *map(Tensor.view, inputs, shapes), **options)
        loss = a.new_empty(())
        kernel(name).run_as((*shapes, ()), (*inputs, loss), options)
        return loss

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (name, shapes, options), inputs = ctx.call, ctx.saved_tensors
        name, shape, both = name + "_grad", shapes[0], ctx.needs_input_grad[2]
        if torch.compiler.is_compiling():
            da, db = run(name, *map(Tensor.view, inputs, shapes), g, **options, both=both)
            return None, da.view_as(inputs[0]), db.view_as(inputs[1]) if both else None, None
        da = torch.empty_like(inputs[0])
        db = torch.empty_like(da) if both else _nothing(da.device)
        shapes = *shapes, (), shape, shape if both else (0, *shape[1:])
        kernel(name).run_as(shapes, (*inputs, g, da, db), {**options, "both": both})
        return None, da, db if both else None, None


@cache
def _nothing(device: torch.device) -> Tensor:
    return torch.empty(0, dtype=torch.float32, device=device)


class LossModule(KernelModule):
    reductions: tuple[str, ...] = "mean", "sum"
    reduction: str

    def __setattr__(self, name: str, value: Any) -> None:
        """PyTorch's own constructors set the options, and so may a caller later."""
        super().__setattr__(name, value)
        if name in ("reduction", "log_target", "label_smoothing"):
            self._defers(self.lack())

    def lack(self) -> str | None:
        if self.reduction not in self.reductions:
            return f"reduction={self.reduction!r}; it takes {', '.join(map(repr, self.reductions))}"
        return None

    def _operands(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        if a.shape != b.shape:
            a, b = torch.broadcast_tensors(a, b)
        return a.contiguous(), b.contiguous()

    def _loss(
        self,
        name: str,
        shapes: Shapes,
        options: dict[str, Any],
        a: Tensor,
        b: Tensor,
        labels: Tensor | None = None,
    ) -> Tensor:
        """Computed in float32, and returned in the type that PyTorch's own would have."""
        dtype = torch.promote_types(a.dtype, b.dtype)
        if dtype != torch.float32 or a.dtype != b.dtype:
            a, b = a.float(), b.float()
        loss = apply(_Loss, (name, shapes, options), a, b, labels)
        return loss if dtype == torch.float32 or autocast_type(loss) else loss.to(dtype)


class L1Loss(LossModule, nn.L1Loss):
    """`torch.nn.L1Loss` with the reduction "mean" or "sum"."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if self._defers(self._lack_in(input, target)):
            return super().forward(input, target)
        a, b = self._operands(input, target)
        shape = (a.numel(),)
        return self._loss("l1_loss", (shape, shape), {"reduction": self.reduction}, a, b)


class KLDivLoss(LossModule, nn.KLDivLoss):
    """`torch.nn.KLDivLoss` for probabilities, reduced by "mean", "batchmean" or "sum"."""

    reductions = "mean", "batchmean", "sum"
    log_target = False

    def lack(self) -> str | None:
        return "log_target=True" if self.log_target else super().lack()

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if self._defers(self._lack_in(input, target)):
            return super().forward(input, target)
        a, b = self._operands(input, target)
        rows = input.shape[0] if input.dim() else 1  # PyTorch's batch is that of the input alone
        shape = rows, a.numel() // rows
        return self._loss("kl_div_loss", (shape, shape), {"reduction": self.reduction}, a, b)


class CosineEmbeddingLoss(LossModule, nn.CosineEmbeddingLoss):
    """`torch.nn.CosineEmbeddingLoss` with the reduction "mean" or "sum"."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        lack = self._lack_in(input1, input2)
        if target.dim() > 1 or not input1.dim() == input2.dim() == target.dim() + 1:
            shapes = ", ".join(str(tuple(each.shape)) for each in (input1, input2, target))
            lack = f"the shapes {shapes}; it takes (N, D), (N, D), (N) or D, D, ()"
        if self._defers(lack):
            return super().forward(input1, input2, target)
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
