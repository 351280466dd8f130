"""Brings float32 x [samples, positions, channels] of any magnitude into float16.

Each sample, or each channel, gets an exponent of its own: e = ⌊log₂⌋ of its largest finite element,
and at least −512. Then halves = x 2^(14 − e), so no slice touches another, and `unscale` undoes it.
By channels, each sample may first be multiplied by 2^shift.
"""

from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, Shapes, ceil_div

from ..families import columns, launch, sampling

TOP, LOWEST = 14, -512  # the exponents of the largest half, and of a slice without any number
THREADS = 256


def shapes(samples: int, positions: int, channels: int, per: str) -> Shapes:
    x = samples, positions, channels
    slices = samples if per == "sample" else channels
    return dict(x=x, shifts=(samples,), halves=x, exponents=(slices,))


op = Operation(
    sizes={
        "rows": dict(samples=8192, positions=1, channels=3072),
        "channels": dict(samples=64, positions=3136, channels=128, per="channel", shifted=True),
    },
    smoke_sizes={"small": dict(samples=1024, positions=1, channels=1024)},
    edge_sizes=[
        dict(samples=1, positions=1, channels=1),
        dict(samples=5, positions=1001, channels=36),
        dict(samples=67, positions=3, channels=7, per="channel"),
        dict(samples=9, positions=301, channels=72, per="channel", shifted=True),
    ],
    defaults=dict(per="sample", shifted=False),
    any_alignment=True,
    shapes=shapes,
)


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, samples: int, positions: int, channels: int, shifted: bool
) -> Arrays:
    x = sampling.normal(rng, xp, samples, positions, channels)
    magnitudes = rng.integers(-60, 60, samples, np.int32)
    x *= xp.asarray(np.ldexp(np.float32(1), magnitudes))[:, None, None]
    return dict(x=x, **(dict(shifts=-magnitudes) if shifted else {}))


@op.reference(halves=np.float16, exponents=np.int32)
def reference(xp: ModuleType, x: Array, per: str, shifts: Array = None) -> Arrays:
    shift = 0 if shifts is None else shifts[:, None, None]
    own = xp.where(xp.isfinite(x) & (x != 0), xp.frexp(x)[1] - 1 + shift, LOWEST)
    exponents = own.max(axis=(1, 2) if per == "sample" else (0, 1), keepdims=True).clip(
        LOWEST, None
    )
    return dict(halves=xp.ldexp(x, TOP + shift - exponents), exponents=exponents.ravel())


@op.cuda("two_passes.cu", tune=dict(LOADS=[4]))
def two_passes(
    plan: Plan, x: Buffer, halves: Buffer, exponents: Buffer, per: str, **values: Any
) -> None:
    """One launch finds the exponents, and the next scales."""
    (samples, positions, channels), shifts = x.shape, values.get("shifts")
    length, width = positions * channels, columns.access(channels, x, halves)
    plan.require(per == "channel" or (per == "sample" and not shifts), "only channels take shifts")
    plan.define(TOP=TOP, LOWEST=LOWEST)
    if per == "channel":
        values.update(x=x, width=width, dtype=np.int32)
        columns.reduce(plan, "of_channels", exponents, x, shifts, positions, **values)
    else:
        wanted = ceil_div(length, width * values["LOADS"])
        threads = min(max(launch.power_of_two_from(wanted), 32), THREADS)
        grid = samples, min(ceil_div(wanted, threads), THREADS)
        own = plan.scratch(grid, np.int32), plan.state(samples, np.uint32)
        plan.define(COLUMN_THREADS=THREADS, ACROSS=8, ACCESS=width)
        plan.launch("of_samples", exponents, x, length, *own, grid=grid, block=threads)
    arguments = halves, x, exponents, shifts, per == "sample", x.size, length, channels
    plan.launch("scale", *arguments, grid=ceil_div(x.size, width * THREADS), block=THREADS)


@op.baseline(on="gpu")
def torch_eager(torch: ModuleType, x: Array, per: str, shifts: Array = None) -> Arrays:
    """The same steps in PyTorch, for numbers that stay normal."""
    x = x if shifts is None else torch.ldexp(x, shifts[:, None, None])
    largest = x.abs().nan_to_num_(0, 0).amax((1, 2) if per == "sample" else (0, 1), keepdim=True)
    exponents = (torch.frexp(largest).exponent - 1).where(largest > 0, LOWEST)
    halves = torch.ldexp(x, (TOP - exponents).clamp_(max=127)).half()
    return dict(halves=halves, exponents=exponents.flatten())
