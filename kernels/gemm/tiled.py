"""The implementation `tiled`: the launch of tiled.cu."""

from typing import Any

from kernelsweep import Device, Operation, Plan

from .problem import Describe
from .schedule import launch_tiles, schedule


def declare(op: Operation, describe: Describe) -> None:
    @op.cuda("../gemm/tiled.cu", tune=dict(TILE=[128]), unit="fp32")
    def tiled(plan: Plan, device: Device, TILE: int, **values: Any) -> None:
        """Tiles in shared memory and float32 arithmetic on the CUDA cores."""
        product = describe(plan, device=device, **values)
        order = schedule(product, (TILE, TILE), band=8, at_once=device.multiprocessors)
        launch_tiles(plan, product, order, threads=(TILE // 8) ** 2)
