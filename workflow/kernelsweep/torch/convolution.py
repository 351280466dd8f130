"""The convolution layer: one implicit product forward, and two backward."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import apply, run
from kernelsweep.torch.layers import Layer, activation_of, are_halves, before_relu, unaliased
from kernelsweep.torch.operators import require_first_order
from kernelsweep.torch.scaling import (
    STEPS,
    Scaled,
    in_units,
    product_scale,
    scaled,
    scaled_over_samples,
)

Pair = int | tuple[int, int]
Geometry = dict[str, int]  # the stride and the padding


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1)


def _input_gradient(g: Tensor, w: Tensor, scale: Tensor, x: Tensor, geometry: Geometry) -> Tensor:
    image = dict(height=x.shape[1], width=x.shape[2])
    return run("conv2d_fp16_grad_input", w=w, g=g, scale=scale, **image, **geometry)


def _weight_gradient(g: Tensor, x: Tensor, scale: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    dw = w.new_zeros(w.shape, dtype=torch.float32)
    return run("conv2d_fp16_grad_weight", x=x, dw=dw, g=g, scale=scale, **geometry)


class _OfHalves(torch.autograd.Function):
    """Its result has the channels last, and its operands have them first."""

    @staticmethod
    def forward(
        ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, relu: bool
    ) -> Tensor:
        x, w = _channels_last(input).contiguous(), _channels_last(weight).contiguous()
        one, ctx.geometry = x.new_ones(1, dtype=torch.float32), geometry
        bias, activation = None if bias is None else bias.contiguous(), activation_of(relu)
        y = run("conv2d_fp16", x=x, w=w, scale=one, bias=bias, activation=activation, **geometry)
        ctx.save_for_backward(x, w, one, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (x, w, one, y), geometry = ctx.saved_tensors, ctx.geometry
        wants_input, wants_weight, wants_bias, *_ = ctx.needs_input_grad
        g, dinput, dweight = before_relu(gradient, y).contiguous(), None, None
        if wants_input:
            dinput = _input_gradient(g, w, one, x, geometry).permute(0, 3, 1, 2)
        if wants_weight:
            dweight = _weight_gradient(g, x, one, w, geometry).to(w.dtype).permute(0, 3, 1, 2)
        return dinput, dweight, g.sum((0, 1, 2)) if wants_bias else None, None, None


def _memory_format(images: Tensor) -> torch.memory_format:
    is_last = not images.is_contiguous() and _channels_last(images).is_contiguous()
    return torch.channels_last if is_last else torch.contiguous_format


def _shrink(scaling: bool, terms: int, like: Scaled) -> Tensor:
    """The kernels store float16. This factor keeps any sum of scaled operands within that."""
    factor = 0.5 ** terms.bit_length() / (2 * STEPS) if scaling else 1
    return like.halves.new_full((1,), factor, dtype=torch.float32)


def _widen(
    half: Tensor,
    operands: tuple[Scaled, Scaled],
    shrink: Tensor,
    bias: Tensor | None,
    like: tuple[Any, Any],
) -> Tensor:
    """With channels first, in the dtype and memory format of `like`. The units of the `operands`
    are those of the samples and of the channels."""
    values, (samples, channels) = half.permute(0, 3, 1, 2), operands
    step = torch.outer(samples.units, channels.units / (shrink * STEPS**2))[..., None, None]
    out = torch.empty(values.shape, dtype=like[0], device=half.device, memory_format=like[1])
    if bias is None:
        return torch.mul(values, step, out=out)
    return torch.addcmul(bias.view(-1, 1, 1), values, step, out=out)


class _Scaled(torch.autograd.Function):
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
        x, w = (scaled(_channels_last(each), 0, scaling) for each in (input, weight))
        shrink = _shrink(scaling, weight[0].numel(), x)
        activation = activation_of(relu and bias is None)
        y = run(
            "conv2d_fp16", x=x.halves, w=w.halves, scale=shrink, activation=activation, **geometry
        )
        ctx.like = input.dtype, _memory_format(input)
        output = _widen(y, (x, w), shrink, bias, ctx.like)
        if relu and bias is not None:
            output.relu_()
        ctx.save_for_backward(input, weight, output if relu else None)
        ctx.geometry, ctx.scaling = geometry, scaling
        return unaliased(output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        input, weight, output = ctx.saved_tensors
        wants_input, wants_weight, wants_bias, *_ = ctx.needs_input_grad
        gradient, scaling, geometry = before_relu(gradient, output), ctx.scaling, ctx.geometry
        input, weight, gradient = map(_channels_last, (input, weight, gradient))
        dinput = dweight = None
        if wants_input:
            g, w = scaled(gradient, 0, scaling), scaled(weight, -1, scaling)
            shrink = _shrink(scaling, weight[..., 0].numel(), g)
            dx = _input_gradient(g.halves, w.halves, shrink, input, geometry)
            dinput = _widen(dx, (g, w), shrink, None, ctx.like)
        if wants_weight:
            g, x = scaled_over_samples(gradient, input, scaling)
            dw = _weight_gradient(g.halves, x.halves, product_scale(scaling, g), weight, geometry)
            dweight = in_units(scaling, dw, g, x).permute(0, 3, 1, 2)
        dbias = gradient.sum((0, 1, 2), dtype=torch.float32) if wants_bias else None
        return dinput, dweight, dbias, None, None, None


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
        if any(each != 1 for each in self.dilation):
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
        if self.padding_mode != "zeros" or any(side != padding for side in sides):
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            images, padding = nn.functional.pad(images, sides, mode), 0
        pairs = zip(images.shape[2:], self.kernel_size, strict=True)
        if any(side + 2 * padding < window for side, window in pairs):
            raise ArgumentError(
                f"kernel {self.kernel_size} is larger than the padded input {tuple(input.shape)}"
            )
        arguments = images, weight, bias, dict(stride=self.stride[0], padding=padding), self.relu
        if are_halves(images, weight):
            output = apply(_OfHalves, *arguments).permute(0, 3, 1, 2)
            if torch.channels_last not in (_memory_format(images), _memory_format(weight)):
                output = output.contiguous()
        else:
            output = apply(_Scaled, *arguments, self.dynamic_scaling)
        return output if input.dim() == 4 else output.squeeze(0)
