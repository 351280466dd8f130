"""The implementation `sliced`: the tuning space and the launch of sliced.cu."""

import math
from typing import Any

from kernelsweep import Buffer, Device, Operation, Plan, ceil_div

from ..families import launch
from .pack import Packer
from .problem import Describe, Measure, Sizes
from .tensor import UNIT_BYTES, extents

DEPTH = 32  # of a step
SPACE = dict(BM=[32, 16], BN=[64, 32, 16], WARPS=[4, 8, 16], STAGES=[2, 4])
SMALL_WORK, FEW_ROWS = 2**30, 64  # multiplications and rows; past both, large tiles win
LARGEST_CLUSTER = 8
FEWEST_STEPS_TO_SPLIT, FEWEST_STEPS_OF_A_SPLIT = 20, 4


def declare(op: Operation, describe: Describe, measure: Measure) -> None:
    def features(BM: int, BN: int, WARPS: int, STAGES: int, **values: Any) -> dict[str, float]:
        return counts(measure(**values), BM, BN, WARPS, STAGES, values["device"])

    @op.cuda("../gemm/sliced.cu", tune=SPACE, where=worthwhile, features=features, arch="sm_80")
    def sliced(plan: Plan, device: Device, BM: int, BN: int, WARPS: int, **values: Any) -> None:
        """Small tiles, whose steps along k are shared out among warps and blocks. It has nothing to
        set up and takes any alignment, so it wins where a product is small."""
        product = describe(plan, pack=Packer(plan, device, aligns=False), **values)
        a, b, out = product.a.tensor, product.b.tensor, product.out
        tiles = ceil_div(product.m, BM), ceil_div(product.n, BN)
        steps = ceil_div(product.k, DEPTH)
        splits = splits_for(math.prod(tiles), steps, device)
        product.define(plan)
        plan.define(A_ACCESS=access(a), B_ACCESS=access(b), SPLITS=int(splits > 1))
        if min(access(a), access(b)) == 1:
            plan.define(STAGES=1)  # as each element takes a register
        plan.launch(
            f"product<{product.problem}>",
            *(a, extents(a), b, extents(b), out, extents(out), *product.finish),
            grid=(*tiles, splits),
            block=32 * WARPS,
            shared=min(steps, WARPS) * BM * BN * 4,
            cluster=(1, 1, splits) if splits > 1 else None,
        )


def worthwhile(BM: int, BN: int, WARPS: int, STAGES: int, m: int, n: int, k: int) -> bool:
    """Only small tiles have the registers for more warps or stages. The largest takes any size."""
    if (BM, BN) == (32, 64):
        return (WARPS, STAGES) == (4, 2)
    fits = (WARPS == 8 or STAGES == 2) if BM + BN <= 48 else (WARPS <= 8 and STAGES == 2)
    return fits and (m * n * k <= SMALL_WORK or m <= FEW_ROWS)


def splits_for(tiles: int, steps: int, device: Device) -> int:
    """Blocks for each tile: a power of two that leaves each a multiprocessor of its own."""
    if device.capability < 90 or steps < FEWEST_STEPS_TO_SPLIT:
        return 1
    most = min(device.multiprocessors // tiles, steps // FEWEST_STEPS_OF_A_SPLIT, LARGEST_CLUSTER)
    return launch.power_of_two_from(most // 2 + 1)


def access(matrix: Buffer) -> int:
    """The most elements that a load can take from the start of any row."""
    itemsize = matrix.dtype.itemsize
    return math.gcd(UNIT_BYTES, matrix.alignment, matrix.shape[-1] * itemsize) // itemsize


def counts(
    sizes: Sizes, BM: int, BN: int, WARPS: int, STAGES: int, device: Device
) -> dict[str, float]:
    """For the chooser: the time follows the blocks and loads of the busiest multiprocessor."""
    tiles, steps = ceil_div(sizes.m, BM) * ceil_div(sizes.n, BN), ceil_div(sizes.k, DEPTH)
    splits = splits_for(tiles, steps, device)
    blocks, own_steps = ceil_div(tiles * splits, device.multiprocessors), ceil_div(steps, splits)
    work, rows, across, narrow_loads = blocks * own_steps, 0, 0, 0
    for side, tile, pitch, along_k in (
        (sizes.m, BM, sizes.a_pitch, sizes.a_along_k),
        (sizes.n, BN, sizes.b_pitch, sizes.b_along_k),
    ):
        rows += min(side, tile) * along_k
        across += DEPTH * (not along_k)
        narrow_loads += tile * (UNIT_BYTES // math.gcd(pitch, UNIT_BYTES) - 1)
    return dict(
        blocks=blocks,
        results=blocks * BM * BN,
        partial_sums=blocks * BM * BN * min(own_steps, WARPS),
        is_split=splits > 1,
        warps=blocks * WARPS,
        round_trips=ceil_div(own_steps, WARPS * STAGES),
        fragments=work * (BM + BN),
        rows_along_k=work * rows,
        rows_across=work * across,
        narrow_loads=work * narrow_loads,
        is_narrow=narrow_loads > 0,
    )
