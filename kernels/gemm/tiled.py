"""The implementation `tiled`: the launch of tiled.cu."""

from typing import Any

from kernelsweep import Device, Operation, Plan, ceil_div

from .pack import Packer
from .problem import Describe
from .schedule import launch_tiles, schedule

THREADS = 256
SMALL_WORK = 2**30  # multiplications


def declare(op: Operation, describe: Describe) -> None:
    @op.cuda(
        "../gemm/tiled.cu",
        tune=dict(TILE=[32, 64, 128]),
        where=lambda TILE, m, n, k: TILE == 128 or m * n * k <= SMALL_WORK,
        features=features,
        unit="fp32",
    )
    def tiled(plan: Plan, device: Device, TILE: int, **values: Any) -> None:
        """Tiles in shared memory and float32 arithmetic on the CUDA cores. It takes any alignment
        and has nothing to set up, so it wins where a product is tiny."""
        product = describe(plan, pack=Packer(plan, device, aligns=False), **values)
        order = schedule(product, (TILE, TILE), band=8, at_once=device.multiprocessors)
        launch_tiles(plan, product, order, THREADS)


def features(m: int, n: int, k: int, TILE: int) -> dict[str, float]:
    tiles, steps = ceil_div(m, TILE) * ceil_div(n, TILE), ceil_div(k, 2048 // TILE)
    return dict(tiles=tiles, steps=steps, work=tiles * steps)
