"""The convolution layer: one implicit product forward, and two backward."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import Arguments, apply, run_as
from kernelsweep.torch.layers import (
    Layer,
    activation_of,
    are_halves,
    before_relu,
    bias_gradient,
    widened,
)
from kernelsweep.torch.operators import require_first_order
from kernelsweep.torch.scaling import headroom, product_scale, scaled, scaled_over_samples, unscaled

LAST = torch.channels_last

Pair = int | tuple[int, int]
Geometry = tuple[int, int]  # the stride and the padding


def _last(tensor: Tensor) -> Tensor:
    """As the kernels take it, with the channels last."""
    return tensor.permute(0, 2, 3, 1).contiguous()


def _first(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 3, 1, 2)


def _forward(
    options: tuple[int, int, bool], x: Tensor, w: Tensor, scale: Tensor, bias: Tensor | None = None
) -> Arguments:
    stride, padding, relu = options
    bias = None if bias is None else bias.contiguous()
    keywords = dict(stride=stride, padding=padding, activation=activation_of(relu))
    return dict(x=_last(x), w=_last(w), scale=scale, bias=bias, **keywords), dict(y=_first)


def _of_input(options: tuple[int, ...], w: Tensor, g: Tensor, scale: Tensor) -> Arguments:
    keywords = dict(zip(("stride", "padding", "height", "width"), options, strict=True))
    return dict(w=_last(w), g=_last(g), scale=scale, **keywords), dict(dx=_first)


def _of_weight(geometry: Geometry, x: Tensor, dw: Tensor, g: Tensor, scale: Tensor) -> Arguments:
    keywords = dict(stride=geometry[0], padding=geometry[1])
    return dict(x=_last(x), dw=_last(dw), g=_last(g), scale=scale, **keywords), dict(dw=_first)


def _input_gradient(g: Tensor, w: Tensor, scale: Tensor, x: Tensor, geometry: Geometry) -> Tensor:
    return run_as("conv2d_fp16_grad_input", _of_input, (*geometry, *x.shape[2:]), w, g, scale)


def _weight_gradient(g: Tensor, x: Tensor, scale: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    dw = torch.zeros_like(w, dtype=torch.float32, memory_format=LAST)
    return run_as("conv2d_fp16_grad_weight", _of_weight, geometry, x, dw, g, scale)


class _OfHalves(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, relu: bool
    ) -> Tensor:
        x, w = input.contiguous(memory_format=LAST), weight.contiguous(memory_format=LAST)
        one, ctx.geometry = product_scale(x), geometry
        operands = (x, w, one) if bias is None else (x, w, one, bias)
        y = run_as("conv2d_fp16", _forward, (*geometry, relu), *operands)
        ctx.save_for_backward(x, w, one, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (x, w, one, y), geometry = ctx.saved_tensors, ctx.geometry
        wants_input, wants_weight, wants_bias, _, _ = ctx.needs_input_grad
        g = before_relu(gradient, y).contiguous(memory_format=LAST)
        dinput = _input_gradient(g, w, one, x, geometry) if wants_input else None
        dweight = _weight_gradient(g, x, one, w, geometry) if wants_weight else None
        return dinput, dweight, bias_gradient(g, 1) if wants_bias else None, None, None


def _has_channels_last(images: Tensor) -> bool:
    return not images.is_contiguous() and images.is_contiguous(memory_format=LAST)


class _Scaled(torch.autograd.Function):
    """Its operands have the channels last, and its result is [images, pixels, filters]."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        geometry: Geometry,
        relu: bool,
        scaling: bool,
    ) -> Tensor:
        x, w = scaled(input, "sample", scaling), scaled(weight, "sample", scaling)
        bits = headroom(weight.numel() // len(weight), x)
        operands = _first(x.halves), _first(w.halves), product_scale(input, bits)
        product = _last(run_as("conv2d_fp16", _forward, (*geometry, False), *operands))
        y = unscaled(product, x, w, bits, bias, relu)
        ctx.save_for_backward(input, weight, x.exponents, y if relu else None)
        ctx.geometry, ctx.shape = geometry, product.shape
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (input, weight, of_x, y), geometry = ctx.saved_tensors, ctx.geometry
        wants_input, wants_weight, wants_bias, *_ = ctx.needs_input_grad
        gradient, scaling = before_relu(gradient, y).contiguous().view(ctx.shape), of_x is not None
        dinput = dweight = None
        if wants_input:
            g, w = scaled(gradient, "sample", scaling), scaled(weight, "channel", scaling)
            bits = headroom(weight.numel() // weight.shape[-1], g)
            operands = _first(g.halves), _first(w.halves), product_scale(input, bits)
            dx = _input_gradient(*operands, _first(input), geometry)
            dinput = unscaled(_last(dx), g, w, bits).view_as(input)
        if wants_weight:
            g, x = scaled_over_samples(gradient, input, of_x)
            operands = _first(g.halves), _first(x.halves), product_scale(input)
            dw = _weight_gradient(*operands, _first(weight), geometry)
            dweight = unscaled(_last(dw), g, x).view_as(weight)
        return dinput, dweight, bias_gradient(gradient) if wants_bias else None, None, None, None


class Conv2d(Layer, nn.Conv2d):
    """`torch.nn.Conv2d` with 16-bit operands and a float32 accumulator, without dilation or
    groups, and with one stride for both axes. `relu` and `dynamic_scaling` are as in `Linear`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: str | Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Any = "zeros",
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        relu: bool = False,
        dynamic_scaling: bool = True,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(*sizes, bias, padding_mode, device, dtype)
        self._configure(relu, dynamic_scaling)

    def lack(self) -> str | None:
        if max(self.dilation) > 1:
            return f"dilation={self.dilation}"
        if self.groups != 1:
            return f"groups={self.groups}"
        if self.stride[0] != self.stride[1]:
            return f"stride={self.stride}, which differs between the axes"
        return None

    def _sides(self) -> list[int]:
        """The padding on the left, right, top and bottom."""
        height, width = self.kernel_size
        if self.padding == "same":
            return [(width - 1) // 2, width // 2, (height - 1) // 2, height // 2]
        rows, columns = (0, 0) if isinstance(self.padding, str) else self.padding
        return [columns, columns, rows, rows]

    def forward(self, input: Tensor) -> Tensor:
        if not (operands := self._operands(input)):
            return super().forward(input)
        input, weight, bias = operands
        if input.dim() not in (3, 4) or input.shape[-3] != self.in_channels:
            raise ArgumentError(
                f"the input has shape {tuple(input.shape)}, not (N, {self.in_channels}, H, W)"
            )
        images = input if input.dim() == 4 else input.unsqueeze(0)
        sides = self._sides()
        padding = sides[0]
        # The kernels pad evenly, with 0.
        if self.padding_mode != "zeros" or sides != [padding] * 4:
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            images, padding = nn.functional.pad(images, sides, mode), 0
        (count, _, height, width), (rows, columns) = images.shape, self.kernel_size
        down, across = height + 2 * padding - rows, width + 2 * padding - columns
        if down < 0 or across < 0:
            raise ArgumentError(
                f"kernel {self.kernel_size} is larger than the padded input {tuple(input.shape)}"
            )
        stride = self.stride[0]
        options = (stride, padding), self.relu
        if are_halves(images, weight):
            output = apply(_OfHalves, images, weight, bias, *options)
        else:
            wide = widened(_last(images), _last(weight), bias)
            y = apply(_Scaled, *wide, *options, self.dynamic_scaling)
            y = y.view(count, down // stride + 1, across // stride + 1, -1)
            output = _first(y).to(images.dtype)
        if not (_has_channels_last(images) or _has_channels_last(weight)):
            output = output.contiguous()
        return output if input.dim() == 4 else output.squeeze(0)
