"""The gradient of `softmax`, from its result y and the gradient g of that: dx = y (g − Σ g y)
along each row, computed in float32.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan

from ..families import losses, sampling
from ..rowwise import family, geometry

op = family.operation(
    edge_sizes=[dict(R=9, D=4096, values="masked", dtype="float32")],
    defaults={},
    shapes=lambda R, D: dict(y=(R, D), g=(R, D), dx=(R, D)),
)


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, values: str = "normal"
) -> Arrays:
    y = xp.exp(family.logits(rng, xp, R, D, "float32", values))
    y /= y.sum(axis=1, keepdims=True)
    return dict(y=y.astype(dtype), g=sampling.normal(rng, xp, R, D).astype(dtype))


@op.reference(dx=family.element_type)
def reference(y: Array, g: Array) -> Arrays:
    g -= (g * y).sum(axis=1, keepdims=True)
    g *= y
    return dict(dx=g)


@op.cuda("plain.cu", tune=family.PLAIN_SPACE)
def plain(plan: Plan, y: Buffer, g: Buffer, dx: Buffer, BLOCK: int) -> None:
    """A block for each row, which it reads twice."""
    family.plan_plain(plan, "softmax_grad", y, dx, y, g, block=BLOCK)


@op.python(tune=family.TRITON_SPACE, on="gpu")
def triton(torch: ModuleType, y: Array, g: Array, dx: Array, R: int, D: int, BLOCK: int) -> None:
    """The same in Triton, with wide accesses."""
    from ..rowwise.triton_rows import softmax_grad

    softmax_grad[(R,)](dx, y, g, D, **family.triton_options(BLOCK))


@op.cuda("resident.cu", tune=geometry.SPACE, where=lambda LOADS: LOADS <= 4)
def resident(plan: Plan, y: Buffer, g: Buffer, dx: Buffer, **tuning: Any) -> None:
    """From part of a warp to a cluster of blocks holds both rows in registers."""
    geometry.map_rows(plan, "softmax_grad", [dx, y, g], tuning)


@family.in_c(op)
def openmp(plan: Plan, y: Buffer, g: Buffer, dx: Buffer, THREADS: int) -> None:
    """Rows are shared out among the threads."""
    family.plan_openmp(plan, "softmax_grad", y, dx, y, g, threads=THREADS)


@op.baseline(on="cpu")
def numpy(y: Array, g: Array) -> Array:
    """The formula in NumPy."""
    wide = y.astype(np.float32, copy=False), g.astype(np.float32)
    return reference(*wide)["dx"].astype(y.dtype, copy=False)


def in_torch(y: Array, g: Array) -> Array:
    wide_y, wide_g = y.float(), g.float()
    return (wide_y * (wide_g - (wide_g * wide_y).sum(1, keepdim=True))).to(y.dtype)


# PyTorch's kernel takes g y, rounded to the type of the operands.
@op.baseline(on="gpu", limit=0.5)
def torch_eager(torch: ModuleType, y: Array, g: Array) -> Array:
    """The call that autograd makes for `torch.softmax`."""
    return torch.ops.aten._softmax_backward_data(g, y, 1, y.dtype)


@op.baseline(on="gpu")
def torch_compile(torch: ModuleType, y: Array, g: Array) -> Callable[[], Array]:
    """The formula under `torch.compile`."""
    return losses.torch_compiled(torch, in_torch, y, g)
