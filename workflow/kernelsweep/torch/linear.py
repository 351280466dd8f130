"""The linear layer: one product forward, and two backward."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import Arguments, apply, rows, run, run_as, shaped
from kernelsweep.torch.layers import (
    Layer,
    activation_of,
    are_halves,
    before_relu,
    bias_gradient,
    widened,
)
from kernelsweep.torch.operators import require_first_order
from kernelsweep.torch.scaling import product_scale, scaled, scaled_over_samples, unscaled


def _forward(relu: bool, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Arguments:
    operands = dict(a=rows(x), b=rows(weight), bias=None if bias is None else bias.contiguous())
    views = dict(c=shaped(*x.shape[:-1], weight.shape[0]))
    return dict(operands, layout="nt", activation=activation_of(relu)), views


def _input_gradient(_: None, g: Tensor, weight: Tensor) -> Arguments:
    return dict(a=rows(g), b=rows(weight)), dict(c=shaped(*g.shape[:-1], weight.shape[1]))


def _weight_gradient(_: None, g: Tensor, x: Tensor) -> Arguments:
    return dict(a=rows(g), b=rows(x), layout="tn"), {}


class _OfHalves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        x = x.contiguous()
        operands = (x, weight) if bias is None else (x, weight, bias)
        y = run_as("matmul", _forward, relu, *operands)
        ctx.save_for_backward(x, weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        x, weight, y = ctx.saved_tensors
        wants_x, wants_weight, wants_bias, _ = ctx.needs_input_grad
        g = before_relu(gradient, y).contiguous()
        dx = run_as("matmul", _input_gradient, None, g, weight) if wants_x else None
        dweight = run_as("matmul", _weight_gradient, None, g, x) if wants_weight else None
        return dx, dweight, bias_gradient(g) if wants_bias else None, None


class _Scaled(torch.autograd.Function):
    """Each product is by the operation that takes its operands as they lie."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool, scaling: bool
    ) -> Tensor:
        a, b, one = (
            scaled(x, "sample", scaling),
            scaled(weight, "sample", scaling),
            product_scale(x),
        )
        product = run("gemm_fp16_grad_a", g=a.halves, b=b.halves, scale=one)
        y = unscaled(product, a, b, bias=bias, relu=relu)
        ctx.save_for_backward(x, weight, a.exponents, one, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        x, weight, of_x, one, y = ctx.saved_tensors
        wants_x, wants_weight, wants_bias, _, _ = ctx.needs_input_grad
        gradient, scaling = before_relu(gradient, y).squeeze(1).contiguous(), of_x is not None
        dx = dweight = None
        if wants_x:
            g, b = scaled(gradient, "sample", scaling), scaled(weight, "channel", scaling)
            product = run("gemm_fp16", a=g.halves, b=b.halves, scale=one, activation="identity")
            dx = unscaled(product, g, b).view_as(x)
        if wants_weight:
            g, a = scaled_over_samples(gradient, x, of_x)
            product = run("gemm_fp16_grad_b", a=g.halves, g=a.halves, scale=one)
            dweight = unscaled(product, g, a).view_as(weight)
        return dx, dweight, bias_gradient(gradient) if wants_bias else None, None, None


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
        if are_halves(x, weight):
            return apply(_OfHalves, x, weight, bias, self.relu)
        y = apply(_Scaled, *widened(rows(x), weight, bias), self.relu, self.dynamic_scaling)
        return y.view(*x.shape[:-1], self.out_features).to(x.dtype)
