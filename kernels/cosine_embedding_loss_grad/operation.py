"""The gradient of the cosine embedding loss. For a row with cosine c and norms α and β,
da = w · (b / (αβ) − c · a / α²), and db likewise.

w is −g if y = 1, g if y = −1 and c ≥ margin, and otherwise 0. For the mean it is divided by R.
g is the gradient of the loss, and the squared norms include 10⁻¹². db is empty unless `both` is
set, as it is in the timed sizes.
"""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..cosine_embedding_loss import operation as forward
from ..families import launch, loss_gradients

WARP = 32

op = Operation(
    sizes={f"{R}x{D}": dict(R=R, D=D) for R, D in [(16, 65536), (4096, 4096)]},
    smoke_sizes={"1024x1024": dict(R=1024, D=1024)},
    full_sizes={"262144x256": dict(R=262144, D=256)},
    edge_sizes=[
        dict(R=1, D=5, margin=-2.0, values="dissimilar"),
        dict(R=3, D=40_004, reduction="sum", margin=-2.0),
        dict(R=301, D=1001, margin=0.0, both=False),
        dict(R=4099, D=12, values="other labels"),
        dict(R=9, D=256, values="zero rows"),
    ],
    defaults=dict(margin=0.5, reduction="mean", both=True),
    any_alignment=True,
    domains=dict(y="as drawn"),  # a label that is scaled counts nothing
    flops=lambda R, D, both: (12 if both else 9) * R * D,
    shapes=lambda R, D, both: dict(a=(R, D), b=(R, D), y=(R,), g=(), da=(R, D), db=(R * both, D)),
)


def cosines(xp: ModuleType, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """With both squared norms, each as a column."""
    aa, bb = ((x * x).sum(axis=1, keepdims=True) + forward.EPSILON for x in (a, b))
    return (a * b).sum(axis=1, keepdims=True) / xp.sqrt(aa * bb), aa, bb


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, R: int, D: int, margin: float, values: str = "normal"
) -> Arrays:
    arrays = forward.inputs(rng, xp, R, D, values)
    # At the hinge, rounding would decide between a gradient and none.
    at_hinge = xp.abs(cosines(xp, arrays["a"], arrays["b"])[0][:, 0] - margin) < 1e-4
    arrays["y"] = xp.where(at_hinge, np.float32(1), xp.asarray(arrays["y"]))
    return arrays | loss_gradients.upstream()


@op.reference(da=np.float32, db=np.float32)
def reference(
    xp: ModuleType,
    a: Array,
    b: Array,
    y: Array,
    g: Array,
    margin: float,
    reduction: str,
    both: bool,
) -> Arrays:
    cosine, aa, bb = cosines(xp, a, b)
    slope = xp.where(y[:, None] == 1, np.float32(-1), (y[:, None] == -1) & (cosine >= margin))
    weight = g * forward.scale_of(len(y), reduction) * slope
    other, own = weight / xp.sqrt(aa * bb), weight * cosine
    db = other * a - own / bb * b if both else b[:0]
    return dict(da=other * b - own / aa * a, db=db)


def operands(values: dict[str, Any]) -> list[Buffer]:
    return [values[name] for name in ("da", "db", "a", "b", "y", "g")]


def numbers(values: dict[str, Any]) -> tuple[int, float, float]:
    return values["D"], float(values["margin"]), forward.scale_of(values["R"], values["reduction"])


@op.cuda("gradients.cu", tune=dict(BLOCK=[256, 1024]))
def plain(plan: Plan, both: bool, BLOCK: int, **values: Any) -> None:
    """A block for each row."""
    plan.define(KEPT=1)
    kernel, R = f"many_rows<1, {both:d}, 0>", values["R"]
    plan.launch(kernel, *operands(values), R, *numbers(values), grid=R, block=BLOCK)


@op.cuda("gradients.cu", tune=dict(BLOCK=[256, 512, 1024], KEPT=[4, 2, 1]))
def teams(plan: Plan, device: Device, both: bool, BLOCK: int, KEPT: int, **values: Any) -> None:
    """Wide accesses, and as many threads for a row as it can use: part of a warp to many blocks."""
    da, db, a, b, _, _ = arrays = operands(values)
    R, D = a.shape
    width = math.gcd(launch.vector_width(4, a, b, *loss_gradients.written(da, db)), D)
    wanted = ceil_div(D, width * KEPT)  # threads a row
    resident = device.multiprocessors * device.threads_per_multiprocessor // BLOCK
    if (count := min(ceil_div(wanted, BLOCK), resident // R)) > 2:
        shares = plan.scratch((R, count, 3), np.float32)
        grid: dict[str, Any] = dict(grid=(count, R), block=BLOCK)
        plan.launch(f"share_sums<{width}>", shares, a, b, D, **grid)
        plan.launch(
            f"few_rows<{width}, {both:d}>", *arrays, shares, *numbers(values), **grid, overlap=True
        )
        return
    if wanted > 2 * WARP:
        team, grid = 0, dict(grid=R, block=min(BLOCK, ceil_div(wanted, WARP) * WARP))
    else:
        team = min(launch.power_of_two_from(wanted), WARP)
        grid = dict(grid=ceil_div(R * team, BLOCK), block=BLOCK)
    plan.launch(f"many_rows<{width}, {both:d}, {team}>", *arrays, R, *numbers(values), **grid)


@op.c("openmp.c", tune=dict(THREADS=launch.CPU_THREADS), where=launch.threads_fit)
def openmp(plan: Plan, both: bool, THREADS: int, **values: Any) -> None:
    """Rows are shared out among the threads."""
    da, db, *arrays = operands(values)
    sizes = values["R"], *numbers(values)
    plan.launch("gradients", da, db if both else None, *arrays, *sizes, THREADS)


@op.baseline(on="cpu")
def numpy(
    a: Array, b: Array, y: Array, g: Array, margin: float, reduction: str, both: bool
) -> Arrays:
    """The expression in NumPy."""
    return reference(np, a, b, y, g, margin, reduction, both)


@op.baseline(on="gpu")
def torch_eager(
    torch: ModuleType,
    a: Array,
    b: Array,
    y: Array,
    g: Array,
    margin: float,
    reduction: str,
    both: bool,
) -> Callable[[], Arrays]:
    """The backward pass of `torch.nn.functional.cosine_embedding_loss`."""
    function = torch.nn.functional.cosine_embedding_loss
    loss = partial(function, target=y, margin=margin, reduction=reduction)
    return loss_gradients.torch_backward(torch, loss, dict(da=a, db=b), g, both)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, a: Array, b: Array, y: Array, g: Array, both: bool, **values: Any
) -> Callable[[], Arrays]:
    """The same under `torch.compile`."""
    arguments = torch.nn.functional.cosine_embedding_loss, dict(da=a, db=b), g, both, y
    options = dict(margin=values["margin"], reduction=values["reduction"])
    return loss_gradients.torch_compiled_backward(torch, *arguments, **options)
