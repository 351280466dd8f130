"""The inclusive prefix sum of 32-bit integers: sums[i] = values[0] + … + values[i].

It turns the degrees of a graph into the offsets of its rows. From the KM3NeT GPU code of the
Netherlands eScience Center.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..families import cub, launch, sampling

op = Operation(
    sizes={"4.5M": dict(n=4_500_000), "128Mi": dict(n=2**27)},
    smoke_sizes={"500k": dict(n=500_000)},
    edge_sizes=[
        dict(n=1),
        dict(n=1025, fill="ones"),
        dict(n=32_768),
        dict(n=70_001, fill="signed"),
        dict(n=3_000_017),
    ],
    shapes=lambda n: dict(values=(n,), sums=(n,)),
)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int, fill: str = "degrees") -> Arrays:
    # Degrees average 6, so the total of 2^27 of them fits.
    low, high = {"degrees": (0, 12), "ones": (1, 1), "signed": (-(10**6), 10**6)}[fill]
    draws = sampling.uniform(rng, xp, n) * np.float32(high - low + 1)
    return dict(values=draws.astype(np.int32) + np.int32(low))


@op.reference(sums=np.int32)
def reference(xp: ModuleType, values: Array) -> Arrays:
    return dict(sums=xp.cumsum(values, dtype=np.int32))


@op.cuda("plain.cu", tune=dict(BLOCK=[256, *range(32, 1025, 32)]))
def plain(plan: Plan, sums: Buffer, values: Buffer, BLOCK: int) -> None:
    """Scan each block, scan the blocks' totals in the same way, and add them."""
    n = values.size
    blocks = ceil_div(n, BLOCK)
    carries = plan.scratch(blocks, np.int32)
    plan.launch("scan_blocks", sums, carries, values, n, grid=blocks, block=BLOCK)
    if blocks > 1:
        plain(plan, carries, carries, BLOCK)
        plan.launch("add_carries", sums, carries, n, grid=blocks, block=BLOCK)


@op.cuda(
    "single_pass.cu",
    tune=dict(
        BLOCK=[128, 256], LOADS=[16, 8], WINDOWS=[2], STREAMING=[1, 0], AHEAD_KIB=[4096, 0, 8192]
    ),
    arch="sm_80",
)
def single_pass(
    plan: Plan,
    sums: Buffer,
    values: Buffer,
    n: int,
    device: Device,
    BLOCK: int,
    LOADS: int,
    AHEAD_KIB: int,
) -> None:
    """Decoupled look-back: a tile stays in registers until the totals before it are known."""
    tiles = ceil_div(n, 4 * BLOCK * LOADS)
    registers = 4 * LOADS + 24
    plan.define(
        RESIDENT=max(min(2**16 // registers, device.threads_per_multiprocessor) // BLOCK, 1)
    )
    boxes, last_tag = plan.state(tiles, np.uint64), plan.state(1, np.uint32)
    ahead = launch.read_ahead(values, (tiles,), AHEAD_KIB)
    plan.launch("scan", sums, values, boxes, last_tag, n, ahead, grid=tiles, block=BLOCK)


@op.baseline(on="gpu")
def cub_scan(sums: Array, values: Array) -> Callable[[], None]:
    """`cub::DeviceScan::InclusiveSum`, compiled for this GPU."""
    return cub.prepare_inclusive_sum(sums, values)


@op.baseline(on="gpu")
def torch_cumsum(torch: ModuleType, sums: Array, values: Array) -> None:
    """PyTorch's `cumsum`, which calls CUB."""
    torch.cumsum(values, 0, dtype=torch.int32, out=sums)


@op.baseline(on="gpu")
def cupy_cumsum(xp: ModuleType, values: Array) -> Array:
    """CuPy's `cumsum`, which copies and then calls CUB."""
    return xp.cumsum(values, dtype=np.int32)
