"""RMS normalization of each row of x [R, D], with weights w [D]: y = w x / √(mean(x²) + ε),
computed in float32. Defined as in PyTorch.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan

from ..families import losses
from ..rowwise import family, geometry, norms

AHEAD_BYTES = 2048 * 2**10  # of x, that are read ahead of the blocks

op = family.operation(
    norms.EDGE_SIZES, norms.DEFAULTS, shapes=lambda R, D: dict(x=(R, D), w=(D,), y=(R, D))
)


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, values: str = "normal"
) -> Arrays:
    return norms.inputs(rng, xp, R, D, dtype, values)


@op.reference(y=family.element_type)
def reference(xp: ModuleType, x: Array, w: Array, epsilon: float) -> Arrays:
    x /= xp.sqrt((x * x).mean(axis=1, keepdims=True) + epsilon)
    x *= w
    return dict(y=x)


@op.cuda("plain.cu", tune=family.PLAIN_SPACE)
def plain(plan: Plan, x: Buffer, w: Buffer, y: Buffer, epsilon: float, BLOCK: int) -> None:
    """A block for each row, which it reads twice."""
    family.plan_plain(plan, "rms_norm", x, y, x, w, epsilon, block=BLOCK)


@op.python(tune=family.TRITON_SPACE, on="gpu")
def triton(
    torch: ModuleType, x: Array, w: Array, y: Array, epsilon: float, R: int, D: int, BLOCK: int
) -> None:
    """The same in Triton, with wide accesses."""
    from ..rowwise.triton_rows import rms_norm

    rms_norm[(R,)](y, x, w, epsilon, D, **family.triton_options(BLOCK))


@op.cuda("resident.cu", tune=geometry.SPACE)
def resident(plan: Plan, x: Buffer, w: Buffer, y: Buffer, epsilon: float, **tuning: Any) -> None:
    """From part of a warp to a cluster of blocks holds a row in registers, and reads it once."""
    lead = AHEAD_BYTES // x[:1].nbytes  # rows
    geometry.map_rows(plan, "rms_norm", [y, x], tuning, columns=[w], numbers=[epsilon, lead])


@family.in_c(op)
def openmp(plan: Plan, x: Buffer, w: Buffer, y: Buffer, epsilon: float, THREADS: int) -> None:
    """Rows are shared out among the threads."""
    family.plan_openmp(plan, "rms_norm", x, y, x, w, epsilon, threads=THREADS)


@op.baseline(on="cpu")
def numpy(x: Array, w: Array, epsilon: float) -> Array:
    """The formula in NumPy."""
    wide = x.astype(np.float32), w.astype(np.float32)
    return reference(np, *wide, epsilon)["y"].astype(x.dtype, copy=False)


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, x: Array, w: Array, D: int, epsilon: float) -> Array:
    """`torch.nn.functional.rms_norm`."""
    return torch.nn.functional.rms_norm(x, (D,), w, epsilon)


def in_torch(x: Array, w: Array, epsilon: float) -> Array:
    wide = x.float()
    return (wide * (wide.square().mean(1, keepdim=True) + epsilon).rsqrt() * w).to(x.dtype)


@op.baseline(on="gpu")
def torch_compile(torch: ModuleType, x: Array, w: Array, epsilon: float) -> Callable[[], Array]:
    """The formula under `torch.compile`."""
    return losses.torch_compiled(torch, in_torch, x, w, epsilon=epsilon)
