"""The gradient of the L1 loss: da = g · sign(a − b), divided by n for the mean, and db = −da.

g is the gradient of the loss. As in PyTorch, the sign of 0 and of NaN is 0. db is empty unless
`both` is set.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation

from ..families import loss_gradients
from ..l1_loss import operation as forward

op = Operation(
    sizes={"2^24": dict(n=2**24)},
    smoke_sizes={"2^20": dict(n=2**20)},
    full_sizes={"2^20": dict(n=2**20), "2^27": dict(n=2**27), "both": dict(n=2**24, both=True)},
    edge_sizes=[
        dict(n=1),
        dict(n=1027, reduction="sum", both=True),
        dict(n=33, values="equal", both=True),
        dict(n=70_001, values="nan"),
    ],
    defaults=dict(reduction="mean", both=False),
    any_alignment=True,
    flops=lambda n: 2 * n,
    shapes=lambda n, both: dict(a=(n,), b=(n,), g=(), da=(n,), db=(n * both,)),
)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int, values: str = "normal") -> Arrays:
    return forward.inputs(rng, xp, n, values) | loss_gradients.upstream()


@op.reference(da=np.float32, db=np.float32)
def reference(
    xp: ModuleType, a: Array, b: Array, g: Array, n: int, reduction: str, both: bool
) -> Arrays:
    da = g * forward.scale_of(n, reduction) * xp.where(a > b, 1, xp.where(a < b, -1, 0))
    return dict(da=da, db=loss_gradients.if_wanted(-da, both))


def describe(
    da: Buffer, db: Buffer, a: Buffer, b: Buffer, reduction: str, **_: Any
) -> tuple[Buffer, Buffer, Buffer, Buffer, float]:
    return da, db, a, b, forward.scale_of(a.size, reduction)


loss_gradients.declare_implementations(op, describe)


@op.baseline(on="cpu")
def numpy(a: Array, b: Array, g: Array, da: Array, db: Array, reduction: str, both: bool) -> None:
    """The expression in NumPy."""
    signs = np.subtract(a > b, a < b, dtype=np.int8)
    np.multiply(signs, g * forward.scale_of(a.size, reduction), out=da)
    if both:
        np.negative(da, out=db)


@op.baseline(on="gpu")
def cupy_fused(
    xp: ModuleType, a: Array, b: Array, g: Array, da: Array, db: Array, reduction: str
) -> Callable[[], None]:
    """One elementwise CuPy kernel."""
    slopes = "(x > y) - (x < y)", "(x < y) - (x > y)"
    scale = forward.scale_of(a.size, reduction)
    return loss_gradients.cupy_slopes(xp, slopes, (a, b, g, scale), (da, db))


@op.baseline(on="gpu")
def torch_eager(
    torch: ModuleType, a: Array, b: Array, g: Array, reduction: str, both: bool
) -> Callable[[], Arrays]:
    """The backward pass of `torch.nn.functional.l1_loss`."""
    loss = partial(torch.nn.functional.l1_loss, reduction=reduction)
    return loss_gradients.torch_backward(torch, loss, dict(da=a, db=b), g, both)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, a: Array, b: Array, g: Array, reduction: str, both: bool
) -> Callable[[], Arrays]:
    """The same under `torch.compile`."""
    arguments = torch.nn.functional.l1_loss, dict(da=a, db=b), g, both
    return loss_gradients.torch_compiled_backward(torch, *arguments, reduction=reduction)
