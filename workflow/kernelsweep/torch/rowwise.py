"""The modules that work along rows, with PyTorch's signatures."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import (
    Arguments,
    KernelModule,
    apply,
    autocast_type,
    rows,
    run,
    run_as,
    shaped,
)
from kernelsweep.torch.losses import LossModule
from kernelsweep.torch.operators import require_first_order

DEFAULT_EPSILON = torch.finfo(torch.float32).eps  # PyTorch's is that of the type it computes in


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = run("softmax", x=x.contiguous())
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Tensor:
        require_first_order()
        return run("softmax_grad", y=ctx.saved_tensors[0], g=g.contiguous())


class Softmax(KernelModule, nn.Softmax):
    """`torch.nn.Softmax`. Any axis but the last costs a copy."""

    def lack(self) -> str | None:
        return "dim=None" if self.dim is None else None

    def forward(self, input: Tensor) -> Tensor:
        if self._defers(self._lack_in(input)):
            return super().forward(input)
        assert self.dim is not None
        moved = input.movedim(self.dim, -1)
        if self.is_swapped and not moved.is_contiguous():
            return super().forward(input)
        x = moved.reshape(-1, moved.shape[-1] if moved.dim() else 1)
        y = apply(_Softmax, x.float() if x.is_cuda and autocast_type(x) else x)
        return y.view(moved.shape).movedim(-1, self.dim).contiguous()


def _norm(epsilon: float, x: Tensor, w: Tensor) -> Arguments:
    return dict(x=rows(x), w=w, epsilon=epsilon), dict(y=shaped(*x.shape))


def _norm_gradient(epsilon: float, x: Tensor, w: Tensor, g: Tensor) -> Arguments:
    return dict(x=rows(x), w=w, g=rows(g), epsilon=epsilon), dict(dx=shaped(*x.shape))


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, epsilon: float) -> Tensor:
        x, w, ctx.epsilon = x.contiguous(), w.contiguous(), epsilon
        ctx.save_for_backward(x, w)
        return run_as("rms_norm", _norm, epsilon, x, w)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        dx, dw = run_as("rms_norm_grad", _norm_gradient, ctx.epsilon, *ctx.saved_tensors, g)
        return dx, dw, None  # autograd rounds dw to the type of w


@torch.compiler.assume_constant_result
def _autocast_widens_norms() -> bool:
    """That differs between PyTorch's releases. An empty tensor launches nothing."""
    return nn.functional.rms_norm(torch.empty(0, 1, device="cuda").half(), (1,)).dtype.itemsize == 4


class RMSNorm(KernelModule, nn.RMSNorm):
    """`torch.nn.RMSNorm`. An input and a weight of different types are both widened to float32."""

    def forward(self, x: Tensor) -> Tensor:
        shape, weight = self.normalized_shape, self.weight
        if self._defers(self._lack_in(x) if weight is None else self._lack_in(x, weight)):
            return super().forward(x)
        if x.shape[-len(shape) :] != shape:
            raise ArgumentError(f"the input has shape {tuple(x.shape)}, not one ending in {shape}")
        if x.is_cuda and autocast_type(x) and _autocast_widens_norms():
            x = x.float()
        epsilon = DEFAULT_EPSILON if self.eps is None else self.eps
        if weight is not None and len(shape) == 1 and weight.dtype == x.dtype:
            return apply(_RMSNorm, x, weight, epsilon)
        w = x.new_ones(math.prod(shape)) if weight is None else weight.flatten()
        flat = x.flatten(-len(shape))
        if w.dtype != x.dtype:
            flat, w = flat.float(), w.float()
        return apply(_RMSNorm, flat, w, epsilon).to(x.dtype).view(x.shape)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, t: Tensor, ignore_index: int, reduction: str) -> Tensor:
        x, t = x.contiguous(), t.contiguous()
        ctx.options = dict(ignore_index=ignore_index, reduction=reduction)
        loss, lse = run("cross_entropy", x=x, t=t, **ctx.options)
        ctx.save_for_backward(x, t, lse)
        return loss

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        x, t, lse = ctx.saved_tensors
        return run("cross_entropy_grad", x=x, t=t, lse=lse, g=g, **ctx.options), None, None, None


class CrossEntropyLoss(LossModule, nn.CrossEntropyLoss):
    """`torch.nn.CrossEntropyLoss` for labels, with the reduction "mean" or "sum"."""

    label_smoothing = 0.0

    def lack(self) -> str | None:
        if getattr(self, "weight", None) is not None or self.label_smoothing:
            return "label_smoothing" if self.label_smoothing else "weight"
        return super().lack()

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        lack = None if target.dtype == torch.int64 else f"targets of {target.dtype}; it takes int64"
        if self._defers(lack or self._lack_in(input)):
            return super().forward(input, target)
        x = input.movedim(1, -1) if input.dim() > 2 else input
        if x.shape[:-1] != target.shape:
            shapes = f"{tuple(input.shape)} and {tuple(target.shape)}"
            raise ArgumentError(f"the input and the target have shapes {shapes}, which do not fit")
        if x.dim() != 2:
            x, target = x.reshape(-1, x.shape[-1]), target.reshape(-1)
        loss = apply(_CrossEntropy, x, target, self.ignore_index, self.reduction)
        return loss if autocast_type(input) else loss.to(input.dtype)
