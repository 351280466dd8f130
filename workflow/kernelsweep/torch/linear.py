"""A linear layer on the half-precision matrix product and its two gradients."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import (
    FLOATS,
    Function,
    kernel,
    require_dtypes,
    require_first_order,
    require_operands,
)
from kernelsweep.torch.scaling import LEADING_UNIT, largest_in, step_for, to_half

PACK = 8  # rows of a multiple of this many halves spare the kernels a copy


def _with_bias(
    x: Tensor, weight: Tensor, bias: Tensor, scaling: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Both operands and their steps, with the bias as one more term of each sum: a constant
    column beside x and a row below the weights. So the product's own ReLU comes after it."""
    (m, k), n = x.shape, len(weight)
    depth, constant = (k // PACK + 1) * PACK, LEADING_UNIT if scaling else 1.0
    a, b = (x.new_empty(shape, dtype=torch.float16) for shape in ((m, depth), (depth, n)))
    a_step = step_for(scaling, x)
    torch.div(x, a_step, out=a[:, :k])
    a[:, k:], b[k:] = constant, 0
    row = bias / (a_step * constant)
    b_step = step_for(scaling, weight, largest_in(row))
    torch.div(weight.t(), b_step, out=b[:k])
    torch.div(row, b_step, out=b[k])
    return a, a_step, b, b_step


class _Linear(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool, scaling: bool
    ) -> Tensor:
        if bias is None:
            a, a_step, b, b_step = *to_half(scaling, x), *to_half(scaling, weight.t())
        else:
            a, a_step, b, b_step = _with_bias(x, weight, bias, scaling)
        y = kernel("gemm_fp16")(a, b, a_step * b_step, activation="relu" if relu else "identity")
        ctx.save_for_backward(a, a_step, weight, y if relu else None)
        ctx.scaling = scaling
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        a, a_step, weight, y = ctx.saved_tensors
        wants_x, wants_weight, wants_bias, _, _ = ctx.needs_input_grad
        g, g_step = to_half(ctx.scaling, gradient)
        dx = dweight = dbias = None
        if wants_x:
            # Cast anew: beside a far larger bias, the weights will have lost their precision.
            b, b_step = to_half(ctx.scaling, weight.t())
            dx = kernel("gemm_fp16_grad_a")(g=g, b=b, result=y, scale=g_step * b_step)
        if wants_weight or wants_bias:
            db = kernel("gemm_fp16_grad_b")(g=g, a=a, result=y, scale=g_step * a_step)
            k = weight.shape[1]
            dweight = db[:k].t()
            dbias = db[k] / (a_step * a[0, k]) if wants_bias else None
        return dx, dweight, dbias, None, None


class Linear(nn.Linear):
    """`torch.nn.Linear` with float16 operands and a float32 accumulator.

    `relu` applies ReLU within the product. `dynamic_scaling` multiplies each operand and gradient
    by a power of two before it is rounded to float16, so that none overflows or underflows.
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
        self.relu, self.dynamic_scaling = relu, dynamic_scaling
        require_dtypes(self, FLOATS, self.weight)

    def forward(self, input: Tensor) -> Tensor:
        require_operands(self, input)
        if input.shape[-1:] != (self.in_features,):
            raise ArgumentError(
                f"the input has shape {tuple(input.shape)}, not (..., {self.in_features})"
            )
        x = input.reshape(-1, self.in_features)
        y = _Linear.run(x, self.weight, self.bias, self.relu, self.dynamic_scaling)
        return y.to(input.dtype).view(*input.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, relu={self.relu}, dynamic_scaling={self.dynamic_scaling}"
