"""The gradient of the Kullback-Leibler divergence: dlog_q = −g · p and dp = g · (ln p + 1 − log_q),
both divided as the loss is.

g is the gradient of the loss. As in PyTorch, dp is NaN where p = 0. It is empty unless `both` is
set.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation

from ..families import loss_gradients
from ..kl_div_loss import operation as forward

op = Operation(
    sizes={"2^24": dict(R=4096, D=4096)},
    smoke_sizes={"2^20": dict(R=256, D=4096)},
    full_sizes={
        "2^20": dict(R=256, D=4096),
        "2^27": dict(R=32768, D=4096),
        "both": dict(R=4096, D=4096, both=True),
    },
    edge_sizes=[
        dict(R=1, D=1),
        dict(R=3, D=343, reduction="sum", both=True),
        dict(R=71, D=997, reduction="batchmean"),
        dict(R=7, D=129, values="masked", both=True),
    ],
    defaults=dict(reduction="mean", both=False),
    any_alignment=True,
    flops=lambda R, D, both: (5 if both else 1) * R * D,
    bytes=lambda R, D, both: (16 if both else 8) * R * D,  # only dp needs log_q
    shapes=lambda R, D, both: dict(log_q=(R, D), p=(R, D), g=(), dlog_q=(R, D), dp=(R * both, D)),
)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, R: int, D: int, values: str = "normal") -> Arrays:
    return forward.inputs(rng, xp, R, D, values) | loss_gradients.upstream()


def slope_of_p(xp: ModuleType, log_q: Array, p: Array) -> Array:
    return xp.where(p == 0, np.nan, xp.log(p) + 1 - log_q)


@op.reference(dlog_q=np.float32, dp=np.float32)
def reference(
    xp: ModuleType, log_q: Array, p: Array, g: Array, reduction: str, both: bool
) -> Arrays:
    weight = g * forward.scale_of(p, reduction)
    dp = weight * slope_of_p(xp, log_q, p)
    return dict(dlog_q=-weight * p, dp=loss_gradients.if_wanted(dp, both))


def describe(
    dlog_q: Buffer, dp: Buffer, log_q: Buffer, p: Buffer, reduction: str, **_: Any
) -> tuple[Buffer, Buffer, Buffer, Buffer, float]:
    return dlog_q, dp, log_q, p, forward.scale_of(p, reduction)


loss_gradients.declare_implementations(op, describe)


@op.baseline(on="cpu")
def numpy(
    log_q: Array, p: Array, g: Array, dlog_q: Array, dp: Array, reduction: str, both: bool
) -> None:
    """The expression in NumPy."""
    weight = g * forward.scale_of(p, reduction)
    np.multiply(p, -weight, out=dlog_q)
    if both:
        np.multiply(slope_of_p(np, log_q, p), weight, out=dp)


@op.baseline(on="gpu")
def cupy_fused(
    xp: ModuleType, log_q: Array, p: Array, g: Array, dlog_q: Array, dp: Array, reduction: str
) -> Callable[[], None]:
    """One elementwise CuPy kernel."""
    arguments = log_q, p, g, forward.scale_of(p, reduction)
    return loss_gradients.cupy_slopes(xp, ("-y", "log(y) + y / y - x"), arguments, (dlog_q, dp))


@op.baseline(on="gpu")
def torch_eager(
    torch: ModuleType, log_q: Array, p: Array, g: Array, reduction: str, both: bool
) -> Callable[[], Arrays]:
    """The backward pass of `torch.nn.functional.kl_div`."""
    loss = partial(torch.nn.functional.kl_div, reduction=reduction)
    return loss_gradients.torch_backward(torch, loss, dict(dlog_q=log_q, dp=p), g, both)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, log_q: Array, p: Array, g: Array, reduction: str, both: bool
) -> Callable[[], Arrays]:
    """The same under `torch.compile`."""
    arguments = torch.nn.functional.kl_div, dict(dlog_q=log_q, dp=p), g, both
    return loss_gradients.torch_compiled_backward(torch, *arguments, reduction=reduction)
