"""Softmax along each row of x [R, D]: y = exp(x − max x) / Σ exp(x − max x), computed in float32.
Entries may be −inf, and a row of only −inf gives NaN. Defined as in PyTorch.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan

from ..families import losses
from ..rowwise import family, geometry

op = family.operation(
    edge_sizes=[
        dict(R=21, D=264, values="huge"),
        dict(R=9, D=4096, values="masked", dtype="float32"),
    ],
    defaults={},
    shapes=lambda R, D: dict(x=(R, D), y=(R, D)),
)


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, values: str = "normal"
) -> Arrays:
    x = family.logits(rng, xp, R, D, dtype, values)
    if values == "masked":
        x[3::4] = -np.inf
    return dict(x=x)


@op.reference(y=family.element_type)
def reference(xp: ModuleType, x: Array) -> Arrays:
    x -= x.max(axis=1, keepdims=True)
    y = xp.exp(x, out=x)
    y /= y.sum(axis=1, keepdims=True)
    return dict(y=y)


@op.cuda("plain.cu", tune=family.PLAIN_SPACE)
def plain(plan: Plan, x: Buffer, y: Buffer, BLOCK: int) -> None:
    """A block for each row, which it reads three times."""
    family.plan_plain(plan, "softmax", x, y, x, block=BLOCK)


@op.python(tune=family.TRITON_SPACE, on="gpu")
def triton(torch: ModuleType, x: Array, y: Array, R: int, D: int, BLOCK: int) -> None:
    """A Triton program for each row, which finds the maximum and the sum in one reading."""
    from ..rowwise.triton_rows import softmax

    softmax[(R,)](y, x, D, **family.triton_options(BLOCK))


@op.cuda("resident.cu", tune=geometry.SPACE)
def resident(plan: Plan, x: Buffer, y: Buffer, **tuning: Any) -> None:
    """From part of a warp to a cluster of blocks holds a row in registers, and reads it once."""
    geometry.map_rows(plan, "softmax", [y, x], tuning)


@family.in_c(op)
def openmp(plan: Plan, x: Buffer, y: Buffer, THREADS: int) -> None:
    """Rows are shared out among the threads, with a polynomial for exp in SIMD lanes."""
    family.plan_openmp(plan, "softmax", x, y, x, threads=THREADS)


@op.baseline(on="cpu")
def numpy(x: Array) -> Array:
    """The formula in NumPy."""
    return reference(np, x.astype(np.float32))["y"].astype(x.dtype, copy=False)


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, x: Array) -> Array:
    """`torch.softmax`."""
    return torch.softmax(x, dim=1)


@op.baseline(on="gpu")
def torch_compile(torch: ModuleType, x: Array) -> Callable[[], Array]:
    """The same under `torch.compile`."""
    return losses.torch_compiled(torch, torch.softmax, x, dim=1)
