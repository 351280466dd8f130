"""The gradients of `rms_norm`, from the gradient g of its result. With r = 1 / √(mean(x²) + ε) and
x̂ = r x in each row: dx = r (g w − x̂ mean(g w x̂)), and dw is the sum of g x̂ over the rows.

dw is float32, and the same from run to run.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Plan, ceil_div

from ..families import losses, sampling
from ..rowwise import family, geometry, norms

SUM_BLOCK = 32, 8  # of sum_partials
PARTIALS = 256  # rows of them, where the blocks do not decide
# A thread holds two rows of x and g, and its part of dw: 4 vectors of each fill 128 registers.
MOST_KEPT, THREADS_OF_AN_SM = 4, {4: 512, 3: 512, 2: 768, 1: 1024}

op = family.operation(
    norms.EDGE_SIZES,
    norms.DEFAULTS,
    shapes=lambda R, D: dict(x=(R, D), w=(D,), g=(R, D), dx=(R, D), dw=(D,)),
)


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, R: int, D: int, dtype: str, values: str = "normal"
) -> Arrays:
    forward = norms.inputs(rng, xp, R, D, dtype, values)
    return dict(**forward, g=sampling.normal(rng, xp, R, D).astype(dtype))


@op.reference(dx=family.element_type, dw=np.float32)
def reference(xp: ModuleType, x: Array, w: Array, g: Array, epsilon: float) -> Arrays:
    r = 1 / xp.sqrt((x * x).mean(axis=1, keepdims=True) + epsilon)
    x *= r
    dw = (g * x).sum(axis=0)
    g *= w
    if x.shape[1] == 1:  # the two terms cancel but for this
        return dict(dx=g * (r * r * epsilon) * r, dw=dw)
    g -= x * (g * x).mean(axis=1, keepdims=True)
    g *= r
    return dict(dx=g, dw=dw)


def sum_partials(plan: Plan, dw: Buffer, partials: Buffer, overlap: bool = False) -> None:
    shape: dict[str, Any] = dict(grid=ceil_div(dw.size, SUM_BLOCK[0]), block=SUM_BLOCK)
    plan.launch("sum_partials", dw, partials, *partials.shape, **shape, overlap=overlap)


@op.cuda("plain.cu", tune=family.PLAIN_SPACE)
def plain(
    plan: Plan, x: Buffer, w: Buffer, g: Buffer, dx: Buffer, dw: Buffer, epsilon: float, BLOCK: int
) -> None:
    """A block for each row of dx. Then dw reads x and g again, with a thread for each column."""
    R, D = x.shape
    r, shares = plan.scratch(R, np.float32), min(ceil_div(R, 32), PARTIALS)
    partials, grid = plan.scratch((shares, D), np.float32), (ceil_div(D, 256), shares)
    family.plan_plain(plan, "input_gradient", x, dx, r, x, w, g, epsilon, block=BLOCK)
    plan.launch("weight_partials", partials, r, x, g, R, D, grid=grid, block=256)
    sum_partials(plan, dw, partials)


@op.python(tune=family.TRITON_SPACE, on="gpu")
def triton(
    torch: ModuleType, x: Array, w: Array, g: Array, dx: Array, dw: Array, **values: Any
) -> None:
    """Each Triton program adds its rows' part of dw up in memory, and PyTorch adds those parts."""
    from ..rowwise.triton_rows import rms_norm_grad

    partials = dw.new_zeros(min(len(x), PARTIALS), len(w))
    arguments = dx, partials, x, w, g, values["epsilon"], *x.shape
    rms_norm_grad[(len(partials),)](*arguments, **family.triton_options(values["BLOCK"]))
    torch.sum(partials, 0, out=dw)


@op.cuda(
    "resident.cu",
    tune=dict(BLOCK=[512, 256], LOADS=[2, 4], EVICT_FIRST=[1], AHEAD=[1, 0], FILL=[91, 100]),
)
def resident(
    plan: Plan, x: Buffer, w: Buffer, g: Buffer, dx: Buffer, dw: Buffer, **tuning: Any
) -> None:
    """Persistent blocks or clusters hold a row, the next one and their part of dw in registers."""
    (R, D), device = x.shape, tuning["device"]
    start = geometry.streamed(plan, [dx, x, g], tuning, geometry.largest_cluster(device), [w])
    shared = geometry.resident(start, MOST_KEPT, THREADS_OF_AN_SM[MOST_KEPT])
    shared = replace(shared, threads=max(shared.threads, tuning["BLOCK"]))
    longest = shared.team * shared.blocks * MOST_KEPT * shared.access
    plan.require(not shared.loops, f"the registers hold at most {longest:,} elements of a row")

    resident_blocks = THREADS_OF_AN_SM[shared.kept] // shared.threads
    groups = persistent_groups(shared, R, D, resident_blocks, tuning["FILL"], device)
    partials = plan.scratch((groups, D), np.float32)
    of_teams = 4 * shared.teams * D if shared.teams > 1 else 0
    of_weights = 4 * max(shared.access, 4) * shared.threads * (shared.kept + shared.ragged)
    memory = max(of_teams, of_weights)
    plan.define(RESIDENT_BLOCKS=resident_blocks)
    arguments = dx, partials, x, w, g, tuning["epsilon"], R, D
    shared.launch(plan, "rms_norm_grad", *arguments, groups=groups, shared=memory)
    sum_partials(plan, dw, partials, overlap=device.capability >= 90)


def persistent_groups(
    shared: geometry.Geometry, R: int, D: int, resident_blocks: int, fill: int, device: Device
) -> int:
    """Clusters do not fit on all multiprocessors, and one that had to wait would double the time.
    So they aim to `fill` a percentage. A team's rows must all start at one place in a vector."""
    blocks = device.multiprocessors * resident_blocks * (fill if shared.blocks > 2 else 100) // 100
    step = shared.access // math.gcd(shared.access, shared.teams * D)
    return min(max(blocks // shared.blocks // step, 1) * step, ceil_div(R, shared.teams))


@family.in_c(op)
def openmp(
    plan: Plan,
    x: Buffer,
    w: Buffer,
    g: Buffer,
    dx: Buffer,
    dw: Buffer,
    epsilon: float,
    THREADS: int,
) -> None:
    """Each thread takes a share of the rows, with a partial dw of its own."""
    partials = plan.scratch((THREADS, w.size), np.float64)
    arguments = dx, dw, partials, x, w, g, epsilon
    family.plan_openmp(plan, "rms_norm_grad", x, *arguments, threads=THREADS)


@op.baseline(on="cpu")
def numpy(x: Array, w: Array, g: Array, epsilon: float) -> Arrays:
    """The formulas in NumPy."""
    found = reference(np, x.astype(np.float32), w.astype(np.float32), g.astype(np.float32), epsilon)
    return dict(found, dx=found["dx"].astype(x.dtype, copy=False))


def in_torch(x: Array, w: Array, g: Array, epsilon: float) -> Arrays:
    r = (x.float().square().mean(1, keepdim=True) + epsilon).rsqrt()
    normed, weighted = r * x, g.float() * w
    dx = r * (weighted - normed * (weighted * normed).mean(1, keepdim=True))
    return dict(dx=dx.to(x.dtype), dw=(g * normed).sum(0))


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, x: Array, w: Array, g: Array, epsilon: float) -> Arrays:
    """The formulas in PyTorch, whose fused backward pass needs r and rounds dw."""
    return in_torch(x, w, g, epsilon)


@op.baseline(on="gpu")
def torch_compile(
    torch: ModuleType, x: Array, w: Array, g: Array, epsilon: float
) -> Callable[[], Arrays]:
    """The same under `torch.compile`."""
    return losses.torch_compiled(torch, in_torch, x, w, g, epsilon=epsilon)
