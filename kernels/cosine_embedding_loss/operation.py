"""The cosine embedding loss of similarity learning, for a and b [R, D] and labels y [R].
With c = a·b / √((‖a‖² + 10⁻¹²)(‖b‖² + 10⁻¹²)), a row's loss is 1 − c if y = 1,
max(0, c − margin) if y = −1, and otherwise 0. The result is their mean or sum.
Defined as in PyTorch.

From GPUCodeForces.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..families import launch, losses, sampling

EPSILON = 1e-12
LABELS = {"dissimilar": [-1], "other labels": [-1, 1, 0, 2]}
SHARES_PER_SM = 4  # splitting rows further than this only lengthens the collecting

op = Operation(
    sizes={f"{R}x{D}": dict(R=R, D=D) for R, D in [(16, 65536), (4096, 4096), (262144, 256)]},
    smoke_sizes={"1024x1024": dict(R=1024, D=1024)},
    cpu_sizes={f"{R}x{D}": dict(R=R, D=D) for R, D in [(16, 65536), (65536, 256)]},
    edge_sizes=[
        dict(R=1, D=1, margin=-2.0, values="dissimilar"),
        dict(R=3, D=40_004, reduction="sum"),
        dict(R=301, D=1001, margin=0.0),
        dict(R=4099, D=12, values="other labels"),
        dict(R=9, D=256, values="zero rows"),
    ],
    defaults=dict(margin=0.5, reduction="mean"),
    any_alignment=True,
    domains=dict(y="as drawn"),  # a label that is scaled counts nothing
    flops=lambda R, D: 6 * R * D,
    shapes=lambda R, D: dict(a=(R, D), b=(R, D), y=(R,), loss=()),
)


def scale_of(R: int, reduction: str) -> float:
    return {"mean": 1 / R, "sum": 1.0}[reduction]


@op.inputs
def inputs(rng: Generator, xp: ModuleType, R: int, D: int, values: str = "normal") -> Arrays:
    a, noise = (sampling.normal(rng, xp, R, D) for _ in range(2))
    # Independent rows would all have a cosine near 0, and never reach the hinge.
    correlation = xp.asarray(rng.uniform(-1, 1, (R, 1)).astype(np.float32))
    b = correlation * a + xp.sqrt(1 - correlation * correlation) * noise
    y = rng.choice(np.array(LABELS.get(values, [-1, 1]), np.float32), R)
    if values == "zero rows":
        a[::2], b[::3] = 0, 0
    return dict(a=a, b=b, y=y)


def row_losses(xp: ModuleType, ab: Array, aa: Array, bb: Array, y: Array, margin: float) -> Array:
    cosine = ab / xp.sqrt((aa + EPSILON) * (bb + EPSILON))
    return xp.where(y == 1, 1 - cosine, xp.where(y == -1, xp.maximum(cosine - margin, 0), 0))


@op.reference(loss=np.float32)
def reference(
    xp: ModuleType, a: Array, b: Array, y: Array, margin: float, reduction: str
) -> Arrays:
    rows = row_losses(xp, (a * b).sum(axis=1), (a * a).sum(axis=1), (b * b).sum(axis=1), y, margin)
    return dict(loss=rows.mean() if reduction == "mean" else rows.sum())


@op.cuda("plain.cu", tune=dict(BLOCK=[256, 32, 64, 128, 512, 1024]))
def plain(
    plan: Plan,
    a: Buffer,
    b: Buffer,
    y: Buffer,
    loss: Buffer,
    margin: float,
    reduction: str,
    BLOCK: int,
) -> None:
    """A block for each row; a second launch adds the rows' losses."""
    R, D = a.shape
    rows = plan.scratch(R, np.float32)
    plan.launch("row_losses", rows, a, b, y, D, margin, grid=R, block=BLOCK)
    plan.launch("finish_sum", loss, rows, R, scale_of(R, reduction), block=1024)


@op.cuda(
    "single_launch.cu",
    tune=losses.SINGLE_LAUNCH_SPACE
    | dict(BLOCK=[256, 512], LOADS=[4, 2, 1], BLOCKS_PER_SM=[32, 4]),
    where=losses.worthwhile,
)
def single_launch(
    plan: Plan, a: Buffer, b: Buffer, y: Buffer, loss: Buffer, device: Device, **tuning: Any
) -> None:
    """A row gets as many threads as its length can use, from part of a warp to several blocks."""
    (R, D), block = a.shape, tuning["BLOCK"]
    width = math.gcd(launch.vector_width(tuning["WIDEST_LOAD"], a, b), D)
    wanted = ceil_div(D, width * tuning["LOADS"])  # threads a row
    shares = min(ceil_div(wanted, block), SHARES_PER_SM * device.multiprocessors // R)
    common = loss, a, b, y, R, D, tuning["margin"], scale_of(R, tuning["reduction"])
    if shares > 1:
        boxes = plan.state((R * shares, 3), np.uint64)
        plan.launch(f"few_rows<{width}>", *common, shares, boxes, grid=R * shares + 1, block=block)
    else:
        team = min(launch.power_of_two_from(wanted), block)
        blocks = min(ceil_div(R, block // team), tuning["BLOCKS_PER_SM"] * device.multiprocessors)
        boxes = plan.state(blocks, np.uint64)
        plan.launch(f"many_rows<{width}, {team}>", *common, boxes, grid=blocks + 1, block=block)


@op.c("openmp.c", tune=losses.OPENMP_SPACE, where=launch.threads_fit)
def openmp(
    plan: Plan,
    a: Buffer,
    b: Buffer,
    y: Buffer,
    loss: Buffer,
    margin: float,
    reduction: str,
    THREADS: int,
) -> None:
    """Rows are shared out among the threads, and each is read once, in SIMD lanes."""
    R, D = a.shape
    plan.launch("cosine_loss", loss, a, b, y, R, D, float(margin), scale_of(R, reduction), THREADS)


@op.baseline(on="cpu")
def numpy(a: Array, b: Array, y: Array, R: int, margin: float, reduction: str) -> Array:
    """Three `vecdot` calls, then the hinge."""
    rows = row_losses(np, np.vecdot(a, b), np.vecdot(a, a), np.vecdot(b, b), y, margin)
    return rows.sum() * scale_of(R, reduction)


@op.baseline(on="gpu")
def cupy_fused(
    xp: ModuleType, a: Array, b: Array, y: Array, R: int, margin: float, reduction: str
) -> Callable[[], Array]:
    """Three fused CuPy reductions, then the hinge in one kernel."""
    dot = xp.ReductionKernel("T x, T y", "T sum", "x * y", "a + b", "sum = a", "0", "dot")
    hinge = xp.ElementwiseKernel(
        "T ab, T aa, T bb, T y, T margin, T scale",
        "T loss",
        f"T c = ab / sqrt((aa + T({EPSILON})) * (bb + T({EPSILON})));"
        "loss = scale * (y == 1 ? 1 - c : y == -1 ? max(c - margin, T(0)) : T(0))",
        "hinge",
    )
    pairs, scale = [(a, b), (a, a), (b, b)], scale_of(R, reduction)
    return lambda: hinge(*(dot(*pair, axis=1) for pair in pairs), y, margin, scale).sum()


@op.baseline(on="gpu")
def torch_eager(
    torch: ModuleType, a: Array, b: Array, y: Array, margin: float, reduction: str
) -> Array:
    """`torch.nn.functional.cosine_embedding_loss`."""
    return torch.nn.functional.cosine_embedding_loss(a, b, y, margin=margin, reduction=reduction)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, a: Array, b: Array, y: Array, margin: float, reduction: str
) -> Callable[[], Array]:
    """The same under `torch.compile`."""
    function = torch.nn.functional.cosine_embedding_loss
    return losses.torch_compiled(torch, function, a, b, y, margin=margin, reduction=reduction)
