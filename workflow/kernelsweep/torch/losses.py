"""The losses, with PyTorch's signatures."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.torch.functions import (
    apply,
    kernel,
    require_dtypes,
    require_first_order,
    unsupported,
)

FLOAT32 = (torch.float32,)


class _Loss(torch.autograd.Function):
    """Runs the operation `name` forward and `name`_grad backward, on a and b viewed as `shape`."""

    @staticmethod
    def forward(
        ctx: Any,
        a: Tensor,
        b: Tensor,
        name: str,
        shape: tuple[int, ...],
        options: dict[str, Any],
        *labels: Tensor,
    ) -> Tensor:
        ctx.save_for_backward(a, b, *labels)
        ctx.call = name, shape, options
        return kernel(name)(_as(a, shape), _as(b, shape), *labels, **options)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (name, shape, options), (a, b, *labels) = ctx.call, ctx.saved_tensors
        both = ctx.needs_input_grad[1]
        da, db = kernel(name + "_grad")(
            _as(a, shape), _as(b, shape), *labels, g, both=both, **options
        )
        return _as(da, a.shape), _as(db, b.shape) if both else None, *[None] * (3 + len(labels))


def _as(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    tensor = tensor.contiguous()
    return tensor if tensor.shape == shape else tensor.view(shape)


def _require_reduction(module: Any, *supported: str) -> None:
    if module.reduction not in supported:
        choices = ", ".join(map(repr, supported))
        raise unsupported(module, f"reduction={module.reduction!r}; it takes {choices}")


def _operands(module: nn.Module, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    require_dtypes(module, FLOAT32, a, b)
    if a.shape != b.shape:
        a, b = torch.broadcast_tensors(a, b)
    if not a.numel():
        raise unsupported(module, "empty tensors")
    return a, b


class L1Loss(nn.L1Loss):
    """`torch.nn.L1Loss` for float32, with the reduction "mean" or "sum"."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        _require_reduction(self, "mean", "sum")

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        a, b = _operands(self, input, target)
        return apply(_Loss, a, b, "l1_loss", (a.numel(),), {"reduction": self.reduction})


class KLDivLoss(nn.KLDivLoss):
    """`torch.nn.KLDivLoss` for float32 probabilities, reduced by "mean", "batchmean" or "sum"."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction, log_target)
        self._require_supported()

    def _require_supported(self) -> None:
        _require_reduction(self, "mean", "batchmean", "sum")
        if self.log_target:
            raise unsupported(self, "log_target=True")

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        self._require_supported()
        a, b = _operands(self, input, target)
        rows = input.shape[0] if input.dim() else 1  # PyTorch's batch is that of the input alone
        shape = rows, a.numel() // rows
        return apply(_Loss, a, b, "kl_div_loss", shape, {"reduction": self.reduction})


class CosineEmbeddingLoss(nn.CosineEmbeddingLoss):
    """`torch.nn.CosineEmbeddingLoss` for float32, with the reduction "mean" or "sum"."""

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, size_average, reduce, reduction)
        _require_reduction(self, "mean", "sum")

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        if target.dim() > 1 or not input1.dim() == input2.dim() == target.dim() + 1:
            shapes = ", ".join(str(tuple(each.shape)) for each in (input1, input2, target))
            raise unsupported(
                self, f"the shapes {shapes}; it takes (N, D), (N, D), (N) or D, D, ()"
            )
        a, b = _operands(self, input1, input2)
        labels = target.detach().to(torch.float32)
        if labels.shape != a.shape[:-1]:
            rows = torch.broadcast_shapes(labels.shape, a.shape[:-1])
            a, b, labels = a.expand(*rows, -1), b.expand(*rows, -1), labels.expand(rows)
        shape = labels.numel(), a.shape[-1]
        options = {"margin": self.margin, "reduction": self.reduction}
        return apply(_Loss, a, b, "cosine_embedding_loss", shape, options, _as(labels, shape[:1]))
