"""The L1 loss of regression: Σ |a − b|, divided by n for the mean. Defined as in PyTorch.

From GPUCodeForces.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, ceil_div

from ..families import launch, losses, sampling

op = Operation(
    sizes={"2^20": dict(n=2**20), "2^24": dict(n=2**24), "2^27": dict(n=2**27)},
    smoke_sizes={"2^20": dict(n=2**20)},
    full_sizes={"2^31+5": dict(n=2**31 + 5)},
    cpu_sizes={"2^20": dict(n=2**20), "2^24": dict(n=2**24)},
    edge_sizes=[
        dict(n=1),
        dict(n=1027, reduction="sum"),
        dict(n=300_007),
        dict(n=33, values="equal"),
        dict(n=4099, values="nan"),
    ],
    defaults=dict(reduction="mean"),
    any_alignment=True,
    flops=lambda n: 3 * n,
    shapes=lambda n: dict(a=(n,), b=(n,), loss=()),
)


def scale_of(n: int, reduction: str) -> float:
    return {"mean": 1 / n, "sum": 1.0}[reduction]


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int, values: str = "normal") -> Arrays:
    a = sampling.normal(rng, xp, n)
    b = a.copy() if values == "equal" else sampling.normal(rng, xp, n)
    if values == "nan":
        b[-1] = np.nan
    return dict(a=a, b=b)


@op.reference(loss=np.float32)
def reference(xp: ModuleType, a: Array, b: Array, reduction: str) -> Arrays:
    a -= b
    distances = xp.abs(a, out=a)
    return dict(loss=distances.mean() if reduction == "mean" else distances.sum())


@op.cuda("plain.cu", tune=losses.PLAIN_SPACE)
def plain(
    plan: Plan, a: Buffer, b: Buffer, loss: Buffer, reduction: str, BLOCK: int, BLOCKS: int
) -> None:
    """Each block sums a strided share; a second launch adds the partial sums."""
    losses.plan_plain(plan, loss, a, b, scale_of(a.size, reduction), BLOCK, BLOCKS)


@op.cuda("single_launch.cu", tune=losses.SINGLE_LAUNCH_SPACE, where=losses.worthwhile)
def single_launch(
    plan: Plan, a: Buffer, b: Buffer, loss: Buffer, reduction: str, **tuning: Any
) -> None:
    """Wide loads, several in flight; one more block collects the sums of the others."""
    losses.plan_single_launch(plan, loss, a, b, scale_of(a.size, reduction), tuning)


@op.python(tune=dict(BLOCK=[2048, 1024, 4096], PROGRAMS=[1024, 512, 2048]), on="gpu")
def triton(
    torch: ModuleType,
    a: Array,
    b: Array,
    loss: Array,
    n: int,
    reduction: str,
    BLOCK: int,
    PROGRAMS: int,
) -> None:
    """Each Triton program sums a strided share; a second launch adds the partial sums."""
    from .triton_sums import partial_sums, total

    sums = a.new_empty(min(PROGRAMS, ceil_div(n, BLOCK)))
    partial_sums[(len(sums),)](sums, a, b, n, BLOCK, num_warps=8)
    total[(1,)](loss, sums, len(sums), scale_of(n, reduction), PROGRAMS)


@op.c("openmp.c", tune=losses.OPENMP_SPACE, where=launch.threads_fit)
def openmp(plan: Plan, a: Buffer, b: Buffer, loss: Buffer, reduction: str, THREADS: int) -> None:
    """One pass, in SIMD lanes on each thread."""
    plan.launch("sum_terms", loss, a, b, a.size, scale_of(a.size, reduction), THREADS)


@op.baseline(on="cpu")
def numpy(a: Array, b: Array, reduction: str) -> Array:
    """The expression in NumPy."""
    return np.abs(a - b).sum() * scale_of(a.size, reduction)


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, a: Array, b: Array, reduction: str) -> Callable[[], Array]:
    """One fused CuPy reduction."""
    return losses.cupy_sum_of_terms(xp, "abs(x - y)", a, b, scale_of(a.size, reduction))


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, a: Array, b: Array, reduction: str) -> Array:
    """`torch.nn.functional.l1_loss`."""
    return torch.nn.functional.l1_loss(a, b, reduction=reduction)


@op.baseline(on="gpu")
def torch_compile(torch: ModuleType, a: Array, b: Array, reduction: str) -> Callable[[], Array]:
    """The same under `torch.compile`."""
    return losses.torch_compiled(torch, torch.nn.functional.l1_loss, a, b, reduction=reduction)
