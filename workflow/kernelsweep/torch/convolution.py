"""A convolution layer on the half-precision convolution and its two gradients."""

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
    unsupported,
)
from kernelsweep.torch.scaling import LEADING_UNIT, to_half

Pair = int | tuple[int, int]


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.permute(0, 2, 3, 1)


def _shrink(scaling: bool, terms: int, like: Tensor) -> Tensor:
    """The kernels store float16. This factor keeps any sum of scaled operands within that."""
    return torch.full_like(like, 0.5 ** terms.bit_length() / (2 * LEADING_UNIT) if scaling else 1)


def _widen(half: Tensor, step: Tensor, bias: Tensor | None, like: tuple[Any, Any]) -> Tensor:
    """half * step + bias with channels first, in the dtype and memory format of `like`."""
    values = half.permute(0, 3, 1, 2)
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
        (x, x_step), (w, w_step) = (to_half(scaling, _channels_last(t)) for t in (input, weight))
        shrink = _shrink(scaling, w[0].numel(), x_step)
        # The kernel adds no bias, and ReLU has to come after that.
        activation = "relu" if relu and bias is None else "identity"
        y = kernel("conv2d_fp16")(x, w, shrink, activation=activation, **geometry)
        is_last = not input.is_contiguous() and _channels_last(input).is_contiguous()
        ctx.like = input.dtype, torch.channels_last if is_last else torch.contiguous_format
        output = _widen(y, x_step / shrink * w_step, bias, ctx.like)
        if relu and bias is not None:
            output.relu_()
        ctx.save_for_backward(x, x_step, w, w_step, output if relu else None)
        ctx.geometry, ctx.scaling = geometry, scaling
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        require_first_order()
        x, x_step, w, w_step, output = ctx.saved_tensors
        wants_input, wants_weight, wants_bias, *_ = ctx.needs_input_grad
        if output is not None:  # here and not in the kernels, since the bias needs it too
            gradient = torch.ops.aten.threshold_backward(gradient, output, 0)
        g, g_step = to_half(ctx.scaling, _channels_last(gradient))
        dinput = dweight = dbias = None
        if wants_input:
            shrink, dx = _shrink(ctx.scaling, w[..., 0].numel(), g_step), torch.empty_like(x)
            kernel("conv2d_fp16_grad_input")(g=g, w=w, scale=shrink, dx=dx, **ctx.geometry)
            dinput = _widen(dx, g_step / shrink * w_step, None, ctx.like)
        if wants_weight:
            dw, scale = torch.zeros_like(w, dtype=torch.float32), g_step * x_step
            kernel("conv2d_fp16_grad_weight")(g=g, x=x, scale=scale, dw=dw, **ctx.geometry)
            dweight = dw.permute(0, 3, 1, 2)
        if wants_bias:
            dbias = gradient.sum((0, 2, 3), dtype=torch.float32)
        return dinput, dweight, dbias, None, None, None


class Conv2d(nn.Conv2d):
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
        self.relu, self.dynamic_scaling = relu, dynamic_scaling
        require_dtypes(self, FLOATS, self.weight)
        self._require_supported()

    def _require_supported(self) -> None:
        if set(self.dilation) != {1}:
            raise unsupported(self, f"dilation={self.dilation}")
        if self.groups != 1:
            raise unsupported(self, f"groups={self.groups}")
        if len(set(self.stride)) > 1:
            raise unsupported(self, f"stride={self.stride}, which differs between the axes")

    def _sides(self) -> list[int]:
        """The padding on the left, right, top and bottom."""
        height, width = self.kernel_size
        if self.padding == "same":
            return [(width - 1) // 2, width // 2, (height - 1) // 2, height // 2]
        rows, columns = (0, 0) if isinstance(self.padding, str) else self.padding
        return [columns, columns, rows, rows]

    def forward(self, input: Tensor) -> Tensor:
        self._require_supported()
        require_operands(self, input)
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

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, relu={self.relu}, dynamic_scaling={self.dynamic_scaling}"
