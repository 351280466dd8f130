"""The gradient of `cross_entropy`, from its lse and the gradient g of its loss:
dx = g (exp(x − lse) − onehot(t)), for the mean divided by the number of rows that count.

An ignored row is 0, and a row whose label lies outside it is NaN.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Plan, ceil_div

from ..families import launch, losses
from ..rowwise import family, geometry, labels

COUNT_THREADS, MOST_COUNTERS = 256, 32
FIRST_BYTES = 128 * 2**10  # of x, that each block of the count reads ahead
AHEAD_BYTES = 8192 * 2**10  # of x, that are read ahead of the blocks

op = family.operation(
    labels.EDGE_SIZES,
    labels.DEFAULTS,
    shapes=lambda R, D: dict(x=(R, D), t=(R,), lse=(R,), g=(), dx=(R, D)),
    bytes=lambda x, t, ignore_index: x.nbytes * (1 + float((t != ignore_index).mean())),
)


@op.inputs
def inputs(
    rng: Generator,
    xp: ModuleType,
    R: int,
    D: int,
    dtype: str,
    ignore_index: int,
    values: str = "normal",
) -> Arrays:
    forward = labels.inputs(rng, xp, R, D, dtype, ignore_index, values)
    largest, rest = family.log_sum_exp(xp, forward["x"].astype(np.float32))
    # As large as a loss scale makes it, or a float16 mean over many rows would underflow.
    g = np.array(rng.uniform(512, 1024), np.float32)
    return dict(**forward, lse=(largest + rest)[:, 0], g=g)


@op.reference(dx=family.element_type)
def reference(
    xp: ModuleType, x: Array, t: Array, lse: Array, g: Array, ignore_index: int, reduction: str
) -> Arrays:
    is_column, counts = (t >= 0) & (t < x.shape[1]), t != ignore_index
    x -= lse[:, None]
    dx = xp.exp(x, out=x)
    dx[xp.arange(len(x)), t * is_column] -= 1
    dx *= xp.where(is_column, g / counts.sum() if reduction == "mean" else g, np.nan)[:, None]
    dx[~counts] = 0
    return dict(dx=dx)


def scaling(
    plan: Plan, x: Buffer, g: Buffer, t: Buffer, ignore_index: int, reduction: str, **_: Any
) -> tuple[Buffer, Buffer | None, int]:
    """The arguments of `row_gradient`."""
    plan.define(COUNT_THREADS=COUNT_THREADS)
    if reduction == "sum":
        return g, None, 0
    counts = plan.scratch(min(ceil_div(t.size, COUNT_THREADS), MOST_COUNTERS), np.float32)
    first = x.reshape(x.size)[: counts.size * FIRST_BYTES // x.dtype.itemsize]
    ahead = launch.read_ahead(first, counts.shape, kib=1)
    arguments = counts, t, t.size, ignore_index, x, ahead
    plan.launch("count_labels", *arguments, grid=counts.size, block=COUNT_THREADS)
    return g, counts, counts.size


@op.cuda("plain.cu", tune=family.PLAIN_SPACE)
def plain(plan: Plan, x: Buffer, lse: Buffer, dx: Buffer, BLOCK: int, **values: Any) -> None:
    """One launch counts the labels, and the next has a block for each row."""
    arguments = dx, x, values["t"], lse, *scaling(plan, x, **values), values["ignore_index"]
    family.plan_plain(plan, "gradient", x, *arguments, block=BLOCK)


@op.python(tune=family.TRITON_SPACE, on="gpu")
def triton(
    torch: ModuleType, x: Array, t: Array, lse: Array, g: Array, dx: Array, **values: Any
) -> None:
    """PyTorch counts the labels, and a Triton program takes each row."""
    from ..rowwise.triton_rows import cross_entropy_grad

    ignored, options = values["ignore_index"], family.triton_options(values["BLOCK"])
    scale = g / (t != ignored).sum() if values["reduction"] == "mean" else g
    cross_entropy_grad[(len(x),)](dx, x, t, lse, scale, ignored, x.shape[1], **options)


@op.cuda("wide.cu", tune=dict(geometry.SPACE, LOADS=[2, 4], EVICT_FIRST=[0, 1]))
def wide(plan: Plan, x: Buffer, lse: Buffer, dx: Buffer, **values: Any) -> None:
    """Wide accesses, of which the first overlap the count. Ignored rows are not read."""
    shared = geometry.streamed(plan, [dx, x], values, most_blocks=geometry.LONGEST_ROW)
    arguments = dx, x, values["t"], lse, *scaling(plan, x, **values), values["ignore_index"]
    sizes = *x.shape, AHEAD_BYTES // x[:1].nbytes
    overlap = bool(plan.launches) and values["device"].capability >= 90
    options: dict[str, Any] = dict(
        groups=ceil_div(x.shape[0], shared.teams), cluster=None, overlap=overlap
    )
    shared.launch(plan, "gradient", *arguments, *sizes, **options)


@family.in_c(op)
def openmp(
    plan: Plan, x: Buffer, t: Buffer, lse: Buffer, g: Buffer, dx: Buffer, **values: Any
) -> None:
    """Rows are shared out among the threads."""
    arguments = dx, x, t, lse, g, values["ignore_index"], int(values["reduction"] == "mean")
    family.plan_openmp(plan, "gradient", x, *arguments, threads=values["THREADS"])


@op.baseline(on="cpu")
def numpy(x: Array, t: Array, lse: Array, g: Array, ignore_index: int, reduction: str) -> Array:
    """The formula in NumPy."""
    found = reference(np, x.astype(np.float32), t, lse, g, ignore_index, reduction)
    return found["dx"].astype(x.dtype, copy=False)


def in_torch(x: Array, t: Array, lse: Array, g: Array, ignore_index: int, reduction: str) -> Array:
    import torch

    counts, columns = t != ignore_index, torch.arange(x.shape[1], device=x.device)
    scale = g / counts.sum() if reduction == "mean" else g
    slopes = (x - lse[:, None]).exp() - (columns == t[:, None]).float()
    return (scale * slopes).where(counts[:, None], 0).to(x.dtype)


@op.baseline(on="gpu")
def torch_eager(
    torch: ModuleType, x: Array, t: Array, lse: Array, g: Array, ignore_index: int, reduction: str
) -> Array:
    """The formula in PyTorch, whose own backward pass starts from the log-probabilities."""
    return in_torch(x, t, lse, g, ignore_index, reduction)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, x: Array, t: Array, lse: Array, g: Array, ignore_index: int, reduction: str
) -> Callable[[], Array]:
    """The same under `torch.compile`."""
    options = dict(ignore_index=ignore_index, reduction=reduction)
    return losses.torch_compiled(torch, in_torch, x, t, lse, g, **options)
