"""The implementation `mma_sync`: the tuning space and the launch of mma.cuh."""

from typing import Any

from kernelsweep import Device, Operation, Plan

from .pack import Packer
from .problem import Describe, Product
from .schedule import launch_tiles, schedule, splits_of_sum
from .tensor import UNIT_BYTES, stage_bytes

SPACE = dict(BM=[128, 256], BN=[128, 256], WARP_N=[64, 32], STAGES=[3, 4], BAND=[8])


def declare(
    op: Operation,
    source: str,
    describe: Describe,
    arch: str = "sm_80",
    space: dict[str, list[int]] = SPACE,
) -> None:
    """`source` includes mma.cuh and the `Problem` that `describe` names."""

    def fits(BM: int, BN: int, WARP_N: int, STAGES: int, device: Device) -> bool:
        warps = BM // 64 * BN // WARP_N
        return warps <= 8 and STAGES * stage_bytes(BM, BN) <= device.shared_bytes

    @op.cuda(source, tune=space, where=fits, arch=arch)
    def mma_sync(plan: Plan, device: Device, **values: Any) -> None:
        """Tensor cores through `mma.sync`, fed by a multistage `cp.async` pipeline."""
        own = dict(pack=Packer(plan, device), tile_n=values["BN"], load_bytes=UNIT_BYTES)
        product = describe(plan, device=device, **own, **values)
        launch(plan, product, device, values)


def launch(plan: Plan, product: Product, device: Device, config: dict[str, int]) -> None:
    bm, bn = config["BM"], config["BN"]
    shared = config["STAGES"] * stage_bytes(bm, bn)
    at_once = device.multiprocessors * max(device.shared_bytes // shared, 1)
    splits = splits_of_sum(product, (bm, bn), at_once, at_once) if product.accumulates else 1
    order = schedule(product, (bm, bn), config["BAND"], at_once, splits)
    launch_tiles(plan, product, order, bm // 64 * bn // config["WARP_N"] * 32, shared)
