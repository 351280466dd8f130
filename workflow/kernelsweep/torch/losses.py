"""The losses, with PyTorch's signatures."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.torch.functions import (
    Arguments,
    KernelModule,
    apply,
    autocast_type,
    run_as,
    shaped,
)
from kernelsweep.torch.operators import require_first_order

INPUTS = dict(l1_loss=("a", "b"), kl_div_loss=("log_q", "p"), cosine_embedding_loss=("a", "b"))

Keywords = tuple[tuple[str, Any], ...]
Form = tuple[str, tuple[int, ...], Keywords]  # the operation, and the shape that it sees a and b in


def _forward(form: Form, a: Tensor, b: Tensor, y: Tensor | None = None) -> Arguments:
    name, shape, keywords = form
    first, second = INPUTS[name]
    labels = {} if y is None else dict(y=y.view(shape[:1]))
    return {first: a.view(shape), second: b.view(shape), **labels, **dict(keywords)}, {}


def _backward(options: tuple[Form, bool], *tensors: Tensor) -> Arguments:
    (form, both), inputs = options, tensors[:-1]
    views = {f"d{name}": shaped(*inputs[0].shape) for name in INPUTS[form[0]][: 1 + both]}
    return dict(_forward(form, *inputs)[0], g=tensors[-1], both=both), views


class _Loss(torch.autograd.Function):
    """Runs an operation forward and its `_grad` backward, on contiguous inputs."""

    @staticmethod
    def forward(ctx: Any, form: Form, a: Tensor, b: Tensor, y: Tensor | None) -> Tensor:
        inputs, ctx.form = (a, b) if y is None else (a, b, y), form
        ctx.save_for_backward(*inputs)
        return run_as(form[0], _forward, form, *inputs)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        form, both = ctx.form, ctx.needs_input_grad[2]
        da, db = run_as(form[0] + "_grad", _backward, (form, both), *ctx.saved_tensors, g)
        return None, da, db if both else None, None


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
        shape: tuple[int, ...],
        options: dict[str, Any],
        a: Tensor,
        b: Tensor,
        labels: Tensor | None = None,
    ) -> Tensor:
        """Computed in float32, and returned in the type that PyTorch's own would have."""
        dtype = torch.promote_types(a.dtype, b.dtype)
        if dtype != torch.float32 or a.dtype != b.dtype:
            a, b = a.float(), b.float()
        loss = apply(_Loss, (name, shape, tuple(options.items())), a, b, labels)
        return loss if dtype == torch.float32 or autocast_type(loss) else loss.to(dtype)


class L1Loss(LossModule, nn.L1Loss):
    """`torch.nn.L1Loss` with the reduction "mean" or "sum"."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if self._defers(self._lack_in(input, target)):
            return super().forward(input, target)
        a, b = self._operands(input, target)
        shape = (a.numel(),)
        return self._loss("l1_loss", shape, {"reduction": self.reduction}, a, b)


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
        return self._loss("kl_div_loss", shape, {"reduction": self.reduction}, a, b)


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
        return self._loss("cosine_embedding_loss", shape, options, a, b, labels.contiguous())
