"""The tensor-core rungs, numerics and inputs that all half-precision products share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Device, Generator, Operation, Plan, Unavailable

from . import products

# Records what prepares the operands. It also receives the operation's arrays and dimensions,
# `tile_n`, and `load_width`: the most neighbouring elements that one load takes.
Describe = Callable[..., products.Product]
Space = Mapping[str, Sequence[Any]]

MMA_SPACE = dict(BM=[128, 256], BN=[128, 256], WARP_N=[64, 32], STAGES=[3, 4], BAND=[8])


def uniform_halves(rng: Generator, xp: ModuleType, *shape: int) -> Array:
    return (xp.asarray(rng.random(shape, np.float32)) * 2 - 1).astype(np.float16)


def scale_input(factor: float) -> Arrays:
    return dict(scale=np.array([factor], np.float32))


def gradient_inputs(
    rng: Generator, xp: ModuleType, shape: tuple[int, ...], output: type, activation: str
) -> Arrays:
    """The gradient `g` of the forward result and, behind ReLU, that `result`: half of it zeros."""
    arrays = dict(g=uniform_halves(rng, xp, *shape))
    if activation == "relu":
        arrays["result"] = xp.maximum(uniform_halves(rng, xp, *shape), 0).astype(output)
    return arrays


def activate(xp: ModuleType, values: Array, activation: str) -> Array:
    return xp.maximum(values, 0) if activation == "relu" else values


def masked(xp: ModuleType, gradient: Array, result: Array | None) -> Array:
    """The gradient ahead of the activation. Only ReLU has a `result` to consult."""
    return gradient if result is None else xp.where(result > 0, gradient, 0)


def require_bare(activation: str) -> None:
    if activation != "identity":
        raise Unavailable("the library's product has no mask")


def sum_limit(depth: int) -> float:
    """Tensor cores truncate each time that they add 16 products to a float32 sum, so the error
    grows with the depth itself, not with its root: up to two units in the last place each time."""
    return 1e-5 + depth / 16 * 2**-22


def add_mma(op: Operation, source: str, describe: Describe) -> None:
    def fits(BM: int, BN: int, WARP_N: int, STAGES: int, device: Device) -> bool:
        warps = BM // 64 * BN // WARP_N
        return warps <= 8 and STAGES * products.stage_bytes(BM, BN) <= device.shared_bytes

    @op.cuda(source, tune=MMA_SPACE, where=fits, arch="sm_80")
    def mma_sync(plan: Plan, device: Device, **values: Any) -> None:
        """Tensor cores through `mma.sync`, fed by a ring of `cp.async` copies."""
        product = describe(
            plan, device=device, tile_n=values["BN"], load_width=products.PACK, **values
        )
        products.launch_mma(plan, product, device, values)


def add_wgmma(
    op: Operation,
    source: str,
    describe: Describe,
    space: Space,
    worthwhile: Callable[..., bool] = lambda **_: True,
) -> None:
    def fits(device: Device, **values: Any) -> bool:
        """A ring is worth trying if any deeper one would cost a chunk buffer."""
        bm, bn, stages = values["BM"], values["BN"], values["STAGES"]
        buffers = partial(products.chunk_buffers, bm, bn, device=device)
        with_deeper = max((buffers(each) for each in space["STAGES"] if each > stages), default=0)
        deepest_ring = buffers(stages) > with_deeper
        return bm * bn <= 128 * 256 and deepest_ring and worthwhile(device=device, **values)

    @op.cuda(source, tune=space, where=fits, arch="sm_90a")
    def wgmma(plan: Plan, device: Device, **values: Any) -> None:
        """Hopper's `wgmma` in persistent clusters: a producer drives the TMA, and a tile's results
        leave while the next is multiplied."""
        tile_n = values["BN"] * values["CLUSTER_N"]
        product = describe(plan, device=device, tile_n=tile_n, load_width=products.BK, **values)
        products.launch_wgmma(plan, product, device, values)
