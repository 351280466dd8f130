"""The linear layer: one product forward, and two backward."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import apply, run
from kernelsweep.torch.layers import Layer, activation_of, are_halves, before_relu, unaliased
from kernelsweep.torch.operators import require_first_order
from kernelsweep.torch.scaling import in_units, product_scale, scaled, scaled_over_samples


class _OfHalves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        x, weight = x.contiguous(), weight.contiguous()
        bias = None if bias is None else bias.contiguous()
        y = run("matmul", a=x, b=weight, bias=bias, layout="nt", activation=activation_of(relu))
        ctx.save_for_backward(x, weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (x, weight, y), (wants_x, wants_weight, wants_bias, _) = (
            ctx.saved_tensors,
            ctx.needs_input_grad,
        )
        g = before_relu(gradient, y).contiguous()
        dx = run("matmul", a=g, b=weight) if wants_x else None
        dweight = run("matmul", a=g, b=x, layout="tn") if wants_weight else None
        return dx, dweight, g.sum(0) if wants_bias else None, None


class _Scaled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool, scaling: bool
    ) -> Tensor:
        a, b = scaled(x, 0, scaling), scaled(weight.t(), 1, scaling)
        # The kernel adds no bias, and ReLU has to come after that.
        activation = activation_of(relu and bias is None)
        scale = product_scale(scaling, a)
        y = run("gemm_fp16", a=a.halves, b=b.halves, scale=scale, activation=activation)
        y = in_units(scaling, y, a, b)
        if bias is not None:
            y = y.add_(bias).relu_() if relu else y.add_(bias)
        ctx.save_for_backward(x, weight, y if relu else None)
        ctx.scaling = scaling
        return unaliased(y)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (x, weight, y), scaling = ctx.saved_tensors, ctx.scaling
        wants_x, wants_weight, wants_bias, _, _ = ctx.needs_input_grad
        gradient, dx, dweight = before_relu(gradient, y), None, None
        if wants_x:
            g, b = scaled(gradient, 0, scaling), scaled(weight.t(), 0, scaling)
            da = run("gemm_fp16_grad_a", g=g.halves, b=b.halves, scale=product_scale(scaling, g))
            dx = in_units(scaling, da, g, b)
        if wants_weight:
            g, a = scaled_over_samples(gradient, x, scaling)
            db = run("gemm_fp16_grad_b", g=g.halves, a=a.halves, scale=product_scale(scaling, g))
            dweight = in_units(scaling, db, a, g).t()
        return dx, dweight, gradient.sum(0) if wants_bias else None, None, None


class Linear(Layer, nn.Linear):
    """`torch.nn.Linear` with 16-bit operands and a float32 accumulator.

    `relu` applies ReLU to the result. `dynamic_scaling` multiplies each row or column of a float32
    operand by a power of two before it is rounded to float16, so that none overflows or underflows.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        relu: bool = False,
        dynamic_scaling: bool = True,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self._configure(relu, dynamic_scaling)

    def forward(self, input: Tensor) -> Tensor:
        if not (operands := self._operands(input)):
            return super().forward(input)
        if input.shape[-1:] != (self.in_features,):
            raise ArgumentError(
                f"the input has shape {tuple(input.shape)}, not (..., {self.in_features})"
            )
        x, weight, bias = operands
        x = x if x.dim() == 2 else x.reshape(-1, self.in_features)
        if are_halves(x, weight):
            y = apply(_OfHalves, x, weight, bias, self.relu)
        else:
            y = apply(_Scaled, x, weight, bias, self.relu, self.dynamic_scaling).to(x.dtype)
        return y if input.dim() == 2 else y.view(*input.shape[:-1], self.out_features)
