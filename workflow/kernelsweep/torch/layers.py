"""The linear and convolution layers, each on a half-precision product and its two gradients.

To bring a tensor of any magnitude into float16 without waiting for the GPU, it is stored as
multiples of its *step*, a power of two in a tensor of one element.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kernelsweep.runtime import ArgumentError
from kernelsweep.torch.functions import Function, KernelModule, kernel, require_first_order

LEADING_UNIT = 2.0**14  # the largest element is one to two times as many steps
SMALLEST_MAGNITUDE = 2.0**-60  # below it, the product of two steps would vanish
EXPONENT_BITS = 0x7F800000
PACK = 8  # rows of a multiple of this many halves spare the kernels a copy

Pair = int | tuple[int, int]


def largest_in(tensor: Tensor) -> Tensor:
    return torch.linalg.vector_norm(tensor, math.inf).float().reshape(1)


def step_for(scaling: bool, tensor: Tensor, at_least: Tensor | None = None) -> Tensor:
    """Infinite if an element is not finite, which then turns the whole product into NaN."""
    if not scaling:
        return tensor.new_ones(1, dtype=torch.float32)
    largest = largest_in(tensor) if at_least is None else largest_in(tensor).maximum(at_least)
    power = (largest.view(torch.int32) & EXPONENT_BITS).view(torch.float32)
    return power.clamp_(min=SMALLEST_MAGNITUDE).div_(LEADING_UNIT)


def to_half(scaling: bool, tensor: Tensor) -> tuple[Tensor, Tensor]:
    """A contiguous float16 copy, and its step."""
    step = step_for(scaling, tensor)
    return torch.div(tensor, step, out=tensor.new_empty(tensor.shape, dtype=torch.float16)), step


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


class Linear(_Layer, nn.Linear):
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
