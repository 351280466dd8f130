"""The linear and convolution layers, each on a half-precision product and its two gradients."""

from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import Function, KernelModule, kernel, require_first_order
from kernelsweep.torch.scaling import STEPS, Scaled, scaled, scaled_over_samples

Pair = int | tuple[int, int]


class _Layer(KernelModule):
    dtypes = torch.float32, torch.float16
    weight: Tensor

    def _configure(self, relu: bool, dynamic_scaling: bool) -> None:
        self.relu, self.dynamic_scaling = relu, dynamic_scaling
        self._require_dtypes(self.weight)

    def _require_operands(self, input: Tensor) -> None:
        self._require_dtypes(input, self.weight)
        if not (input.numel() and self.weight.numel()):
            raise self._unsupported("empty tensors")
        if input.device != self.weight.device:
            raise ArgumentError(
                f"the input is on {input.device}, the weight on {self.weight.device}"
            )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, relu={self.relu}, dynamic_scaling={self.dynamic_scaling}"


def _product_scale(scaling: bool, like: Scaled) -> Tensor:
    """For a float32 result, which `_in_units` completes."""
    return like.halves.new_full((1,), STEPS**-2 if scaling else 1, dtype=torch.float32)


def _in_units(scaling: bool, product: Tensor, first: Scaled, last: Scaled) -> Tensor:
    """In place, with the units of its first axis and of its last."""
    if scaling:
        along_first = first.units.view(-1, *[1] * (product.dim() - 1))
        product.mul_(along_first).mul_(last.units)
    return product


class _Linear(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool, scaling: bool
    ) -> Tensor:
        a, b = scaled(x, 0, scaling), scaled(weight.t(), 1, scaling)
        # The kernel adds no bias, and ReLU has to come after that.
        activation = "relu" if relu and bias is None else "identity"
        scale = _product_scale(scaling, a)
        y = kernel("gemm_fp16")(a.halves, b.halves, scale, activation=activation)
        y = _in_units(scaling, y, a, b)
        if bias is not None:
            y = y.add_(bias).relu_() if relu else y.add_(bias)
        ctx.save_for_backward(x, weight, y if relu else None)
        ctx.scaling = scaling
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        (x, weight, y), scaling = ctx.saved_tensors, ctx.scaling
        wants_x, wants_weight, wants_bias, _, _ = ctx.needs_input_grad
        gradient, dx, dweight = _before_relu(gradient, y), None, None
        if wants_x:
            g, b = scaled(gradient, 0, scaling), scaled(weight.t(), 0, scaling)
            da = kernel("gemm_fp16_grad_a")(
                g=g.halves, b=b.halves, scale=_product_scale(scaling, g)
            )
            dx = _in_units(scaling, da, g, b)
        if wants_weight:
            g, a = scaled_over_samples(gradient, x, scaling)
            db = kernel("gemm_fp16_grad_b")(
                g=g.halves, a=a.halves, scale=_product_scale(scaling, g)
            )
            dweight = _in_units(scaling, db, a, g).t()
        return dx, dweight, gradient.sum(0) if wants_bias else None, None, None


def _before_relu(gradient: Tensor, output: Tensor | None) -> Tensor:
    """Here and not in the kernels: what is masked must not set a unit, nor reach the bias."""
    return gradient if output is None else torch.ops.aten.threshold_backward(gradient, output, 0)


class Linear(_Layer, nn.Linear):
    """`torch.nn.Linear` with float16 operands and a float32 accumulator.

    `relu` applies ReLU to the result. `dynamic_scaling` multiplies each row or column of an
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
        self._require_operands(input)
        if input.shape[-1:] != (self.in_features,):
            raise ArgumentError(
                f"the input has shape {tuple(input.shape)}, not (..., {self.in_features})"
            )
        x = input.reshape(-1, self.in_features)
        y = _Linear.run(x, self.weight, self.bias, self.relu, self.dynamic_scaling)
        return y.to(input.dtype).view(*input.shape[:-1], self.out_features)


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1)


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


class _Convolution(Function):
    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        geometry: dict[str, int],
        relu: bool,
        scaling: bool,
    ) -> Tensor:
        x, w = (scaled(_channels_last(each), 0, scaling) for each in (input, weight))
        shrink = _shrink(scaling, weight[0].numel(), x)
        activation = "relu" if relu and bias is None else "identity"
        y = kernel("conv2d_fp16")(x.halves, w.halves, shrink, activation=activation, **geometry)
        is_last = not input.is_contiguous() and _channels_last(input).is_contiguous()
        ctx.like = input.dtype, torch.channels_last if is_last else torch.contiguous_format
        output = _widen(y, (x, w), shrink, bias, ctx.like)
        if relu and bias is not None:
            output.relu_()
        ctx.save_for_backward(input, weight, output if relu else None)
        ctx.geometry, ctx.scaling = geometry, scaling
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        input, weight, output = ctx.saved_tensors
        wants_input, wants_weight, wants_bias, *_ = ctx.needs_input_grad
        gradient, scaling, geometry = _before_relu(gradient, output), ctx.scaling, ctx.geometry
        input, weight, gradient = map(_channels_last, (input, weight, gradient))
        dinput = dweight = None
        if wants_input:
            g, w = scaled(gradient, 0, scaling), scaled(weight, -1, scaling)
            shrink, dx = (
                _shrink(scaling, weight[..., 0].numel(), g),
                g.halves.new_empty(input.shape),
            )
            kernel("conv2d_fp16_grad_input")(
                g=g.halves, w=w.halves, scale=shrink, dx=dx, **geometry
            )
            dinput = _widen(dx, (g, w), shrink, None, ctx.like)
        if wants_weight:
            g, x = scaled_over_samples(gradient, input, scaling)
            dw, scale = (
                weight.new_zeros(weight.shape, dtype=torch.float32),
                _product_scale(scaling, g),
            )
            kernel("conv2d_fp16_grad_weight")(
                g=g.halves, x=x.halves, scale=scale, dw=dw, **geometry
            )
            dweight = _in_units(scaling, dw, g, x).permute(0, 3, 1, 2)
        dbias = gradient.sum((0, 1, 2), dtype=torch.float32) if wants_bias else None
        return dinput, dweight, dbias, None, None, None


class Conv2d(_Layer, nn.Conv2d):
    """`torch.nn.Conv2d` with float16 operands and a float32 accumulator, without dilation or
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
        self._require_supported()

    def _require_supported(self) -> None:
        if set(self.dilation) != {1}:
            raise self._unsupported(f"dilation={self.dilation}")
        if self.groups != 1:
            raise self._unsupported(f"groups={self.groups}")
        if len(set(self.stride)) > 1:
            raise self._unsupported(f"stride={self.stride}, which differs between the axes")

    def _sides(self) -> list[int]:
        """The padding on the left, right, top and bottom."""
        height, width = self.kernel_size
        if self.padding == "same":
            return [(width - 1) // 2, width // 2, (height - 1) // 2, height // 2]
        rows, columns = (0, 0) if isinstance(self.padding, str) else self.padding
        return [columns, columns, rows, rows]

    def forward(self, input: Tensor) -> Tensor:
        self._require_supported()
        self._require_operands(input)
        if input.dim() not in (3, 4) or input.shape[-3] != self.in_channels:
            raise ArgumentError(
                f"the input has shape {tuple(input.shape)}, not (N, {self.in_channels}, H, W)"
            )
        images = input if input.dim() == 4 else input.unsqueeze(0)
        sides = self._sides()
        padding = sides[0]
        if self.padding_mode != "zeros" or len(set(sides)) > 1:  # the kernels pad evenly, with 0
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            images, padding = nn.functional.pad(images, sides, mode), 0
        pairs = zip(images.shape[2:], self.weight.shape[2:], strict=True)
        if any(side + 2 * padding < window for side, window in pairs):
            raise ArgumentError(
                f"kernel {self.kernel_size} is larger than the padded input {tuple(input.shape)}"
            )
        options = dict(stride=self.stride[0], padding=padding), self.relu, self.dynamic_scaling
        output = _Convolution.run(images, self.weight, self.bias, *options)
        return output if input.dim() == 4 else output.squeeze(0)
