"""The implementation `packed_half2`: the tuning space and the launch of half2.cu."""

from typing import Any

from kernelsweep import Device, Operation, Plan

from .pack import Packer
from .problem import Describe
from .schedule import launch_tiles, schedule

# Sums of 16 products are rounded to 11 bits at every term: about 5e-4 of the typical result.
# The worst of millions is ten times that, and ReLU shrinks the typical result by root 2.
TOLERANCE = 1e-2


def declare(op: Operation, describe: Describe) -> None:
    @op.cuda(
        "../gemm/half2.cu",
        tune=dict(BM=[128, 64], BN=[128], TM=[8, 4]),
        limit=TOLERANCE,
        unit="fp16",
    )
    def packed_half2(plan: Plan, device: Device, **values: Any) -> None:
        """Tiles in shared memory and `half2` arithmetic on the CUDA cores."""
        bm, bn = values["BM"], values["BN"]
        product = describe(plan, pack=Packer(plan, device), **values)
        order = schedule(product, (bm, bn), band=8, at_once=device.multiprocessors)
        launch_tiles(plan, product, order, threads=bm // values["TM"] * bn // 8)
