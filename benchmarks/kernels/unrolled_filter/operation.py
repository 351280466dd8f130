"""A sweep whose cost is compiling: 48 fully unrolled 17 x 17 filters."""

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

FILTER = 17

op = Operation(sizes={"4096": dict(side=4096)})


@op.inputs
def inputs(rng: Generator, side: int) -> Arrays:
    return dict(
        image=rng.standard_normal((side + FILTER - 1,) * 2, np.float32),
        weights=rng.standard_normal((FILTER, FILTER), np.float32),
    )


@op.reference(out=np.float32)
def reference(image: Array, weights: Array, side: int) -> Arrays:
    offsets = np.ndindex(FILTER, FILTER)
    return dict(out=sum(weights[j, i] * image[j : j + side, i : i + side] for j, i in offsets))


@op.cuda(
    "kernel.cu",
    tune=dict(
        block_size_x=[16, 32, 64],
        block_size_y=[2, 4, 8, 16],
        tile_size_x=[1, 2],
        tile_size_y=[1, 2],
    ),
)
def kernel(plan: Plan, out: Buffer, image: Buffer, weights: Buffer, **sizes: int) -> None:
    side, block = sizes["side"], (sizes["block_size_x"], sizes["block_size_y"])
    grid = side // (block[0] * sizes["tile_size_x"]), side // (block[1] * sizes["tile_size_y"])
    plan.launch("unrolled_filter", out, image, weights, side, grid=grid, block=block)
