"""The Kullback-Leibler divergence of distillation, from log-probabilities log_q to probabilities
p, both [R, D]: Σ p (ln p − log_q), where p ln p is 0 at p = 0. The mean divides by R·D and the
batch mean by R. As in PyTorch, a log_q that is not finite gives NaN where p = 0.

From GPUCodeForces.
"""

import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import launch, losses, sampling

# PyTorch advises batchmean on every call with the mean.
warnings.filterwarnings("ignore", "reduction: 'mean' divides")

op = Operation(
    sizes={f"2^{power}": dict(R=2**power // 4096, D=4096) for power in (20, 24, 27)},
    smoke_sizes={"2^20": dict(R=256, D=4096)},
    cpu_sizes={"2^20": dict(R=256, D=4096), "2^24": dict(R=4096, D=4096)},
    edge_sizes=[
        dict(R=1, D=1),
        dict(R=3, D=343, reduction="sum"),
        dict(R=301, D=997, reduction="batchmean"),
        dict(R=7, D=129, values="zeros"),
        dict(R=2, D=9, values="masked"),
        dict(R=5, D=1001, values="peaked"),
    ],
    defaults=dict(reduction="mean"),
    any_alignment=True,
    flops=lambda R, D: 4 * R * D,
    shapes=lambda R, D: dict(log_q=(R, D), p=(R, D), loss=()),
)


def scale_of(p: Array, reduction: str) -> float:
    return 1 / {"mean": p.size, "batchmean": p.shape[0], "sum": 1}[reduction]


def log_softmax(xp: ModuleType, logits: Array) -> Array:
    logits = xp.asarray(logits)
    logits -= logits.max(axis=1, keepdims=True)
    return logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True))


@op.inputs
def inputs(rng: Generator, xp: ModuleType, R: int, D: int, values: str = "normal") -> Arrays:
    log_q, log_p = (sampling.normal(rng, xp, R, D) for _ in range(2))
    if values == "peaked":
        log_p *= 30  # most probabilities underflow, and some are subnormal
    log_q, p = log_softmax(xp, log_q), xp.exp(log_softmax(xp, log_p))
    if values in ("zeros", "masked"):
        p[:, ::3] = 0
    if values == "masked":
        log_q[:, ::6] = -np.inf
    return dict(log_q=log_q, p=p)


def terms(xp: ModuleType, log_q: Array, p: Array) -> Array:
    return p * (xp.where(p == 0, 0, xp.log(p)) - log_q)


@op.reference(loss=np.float32)
def reference(xp: ModuleType, log_q: Array, p: Array, R: int, D: int, reduction: str) -> Arrays:
    total = terms(xp, log_q, p).sum()
    return dict(loss=total / {"mean": R * D, "batchmean": R, "sum": 1}[reduction])


@op.cuda("plain.cu", tune=losses.PLAIN_SPACE)
def plain(
    plan: Plan, log_q: Buffer, p: Buffer, loss: Buffer, reduction: str, BLOCK: int, BLOCKS: int
) -> None:
    """Each block sums a strided share; a second launch adds the partial sums."""
    losses.plan_plain(plan, loss, log_q, p, scale_of(p, reduction), BLOCK, BLOCKS)


@op.cuda("single_launch.cu", tune=losses.SINGLE_LAUNCH_SPACE, where=losses.worthwhile)
def single_launch(
    plan: Plan, log_q: Buffer, p: Buffer, loss: Buffer, reduction: str, **tuning: Any
) -> None:
    """Wide loads, several in flight; one more block collects the sums of the others."""
    losses.plan_single_launch(plan, loss, log_q, p, scale_of(p, reduction), tuning)


@op.c("openmp.c", tune=losses.OPENMP_SPACE, where=launch.threads_fit, flags=["-fno-trapping-math"])
def openmp(
    plan: Plan, log_q: Buffer, p: Buffer, loss: Buffer, reduction: str, THREADS: int
) -> None:
    """One pass, with a logarithm that fits in SIMD lanes."""
    plan.launch("sum_terms", loss, log_q, p, p.size, scale_of(p, reduction), THREADS)


@op.baseline(on="cpu")
def numpy(log_q: Array, p: Array, reduction: str) -> Array:
    """The expression in NumPy."""
    return terms(np, log_q, p).sum() * scale_of(p, reduction)


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, log_q: Array, p: Array, reduction: str) -> Callable[[], Array]:
    """One fused CuPy reduction."""
    term = "y * ((y == 0 ? 0 : log(y)) - x)"
    return losses.cupy_sum_of_terms(xp, term, log_q, p, scale_of(p, reduction))


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, log_q: Array, p: Array, reduction: str) -> Array:
    """`torch.nn.functional.kl_div`."""
    return torch.nn.functional.kl_div(log_q, p, reduction=reduction)


@op.baseline(on="gpu")
def torch_compile(torch: ModuleType, log_q: Array, p: Array, reduction: str) -> Callable[[], Array]:
    """The same under `torch.compile`."""
    return losses.torch_compiled(torch, torch.nn.functional.kl_div, log_q, p, reduction=reduction)
