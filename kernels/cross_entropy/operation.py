"""The cross-entropy of logits x [R, D] and labels t [R]. Defined as in PyTorch.

A row's loss is lse − x[t], where lse = log Σ exp x. `loss` is the mean or the sum over the rows
whose label is not `ignore_index`; a mean of none is NaN. So is the loss of a label outside its row.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Plan, ceil_div

from ..families import losses
from ..rowwise import family, geometry, labels

SUM_THREADS, ROWS_OF_A_BLOCK = 512, 16384

op = family.operation(
    labels.EDGE_SIZES,
    labels.DEFAULTS,
    shapes=lambda R, D: dict(x=(R, D), t=(R,), loss=(), lse=(R,)),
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
    return labels.inputs(rng, xp, R, D, dtype, ignore_index, values)


@op.reference(loss=np.float32, lse=np.float32)
def reference(xp: ModuleType, x: Array, t: Array, ignore_index: int, reduction: str) -> Arrays:
    largest, rest = (each[:, 0] for each in family.log_sum_exp(xp, x))
    is_column, counts = (t >= 0) & (t < x.shape[1]), t != ignore_index
    target = xp.where(is_column, x[xp.arange(len(x)), t * is_column], np.nan)
    total = xp.where(counts, largest - target + rest, 0).sum()
    return dict(loss=total / counts.sum() if reduction == "mean" else total, lse=largest + rest)


def sum_rows(
    plan: Plan, row_losses: Buffer, loss: Buffer, reduction: str, device: Device, **_: Any
) -> None:
    blocks = min(ceil_div(row_losses.size, ROWS_OF_A_BLOCK), device.multiprocessors)
    partials, arrivals = plan.scratch(2 * blocks, np.float64), plan.state(1, np.uint32)
    plan.define(SUM_THREADS=SUM_THREADS)
    plan.launch(
        "sum_rows",
        *(loss, row_losses, row_losses.size, reduction == "mean", partials, arrivals),
        grid=blocks,
        block=SUM_THREADS,
        overlap=device.capability >= 90,
    )


@op.cuda("plain.cu", tune=family.PLAIN_SPACE)
def plain(plan: Plan, x: Buffer, lse: Buffer, BLOCK: int, **values: Any) -> None:
    """A block for each row, which it reads twice. A second launch adds the rows' losses."""
    row_losses = plan.scratch(lse.shape, np.float32)
    arguments = row_losses, lse, x, values["t"], values["ignore_index"]
    family.plan_plain(plan, "row_losses", x, *arguments, block=BLOCK)
    sum_rows(plan, row_losses, **values)


@op.python(tune=family.TRITON_SPACE, on="gpu")
def triton(
    torch: ModuleType, x: Array, t: Array, loss: Array, lse: Array, BLOCK: int, **values: Any
) -> None:
    """A Triton program reads each row once, and PyTorch adds the rows' losses."""
    from ..rowwise.triton_rows import cross_entropy

    row_losses, ignored = torch.empty_like(lse), values["ignore_index"]
    launch = cross_entropy[(len(x),)]
    launch(row_losses, lse, x, t, ignored, x.shape[1], **family.triton_options(BLOCK))
    count = (t != ignored).sum() if values["reduction"] == "mean" else 1
    torch.div(row_losses.sum(), count, out=loss)


@op.cuda("online.cu", tune=dict(geometry.SPACE, LOADS=[8, 4], EVICT_FIRST=[1, 0]))
def online(plan: Plan, x: Buffer, lse: Buffer, **values: Any) -> None:
    """From part of a warp to a cluster reads a row once, and rescales its sum as the maximum grows.
    The launch that adds the rows' losses starts early, and waits for them."""
    (R, D), row_losses = x.shape, plan.scratch(lse.shape, np.float32)
    are_few = 2 * values["device"].multiprocessors > R
    most_blocks = geometry.largest_cluster(values["device"]) if are_few else 1
    shared = geometry.streamed(plan, [x], values, most_blocks)
    arguments = row_losses, lse, x, values["t"], values["ignore_index"], R, D
    shared.launch(plan, "row_losses", *arguments, groups=ceil_div(R, shared.teams))
    sum_rows(plan, row_losses, **values)


@family.in_c(op)
def openmp(
    plan: Plan, x: Buffer, t: Buffer, loss: Buffer, lse: Buffer, THREADS: int, **values: Any
) -> None:
    """Rows are shared out among the threads."""
    arguments = loss, lse, x, t, values["ignore_index"], int(values["reduction"] == "mean")
    family.plan_openmp(plan, "cross_entropy", x, *arguments, threads=THREADS)


@op.baseline(on="cpu")
def numpy(x: Array, t: Array, ignore_index: int, reduction: str) -> Arrays:
    """The formula in NumPy."""
    found = reference(np, x.astype(np.float32, copy=False), t, ignore_index, reduction)
    return dict(found, loss=np.float32(found["loss"]))


def in_torch(x: Array, t: Array, ignore_index: int, reduction: str) -> Arrays:
    lse, counts = x.float().logsumexp(1), t != ignore_index
    total = (lse - x.gather(1, (t * counts)[:, None])[:, 0]).where(counts, 0).sum()
    return dict(loss=total / counts.sum() if reduction == "mean" else total, lse=lse)


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, x: Array, t: Array, ignore_index: int, reduction: str) -> Arrays:
    """`logsumexp` in float32, since `cross_entropy` neither returns that nor keeps float32."""
    return in_torch(x, t, ignore_index, reduction)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, x: Array, t: Array, ignore_index: int, reduction: str
) -> Callable[[], Arrays]:
    """The same under `torch.compile`."""
    options = dict(ignore_index=ignore_index, reduction=reduction)
    return losses.torch_compiled(torch, in_torch, x, t, **options)
