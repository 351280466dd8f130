"""The implementation `wgmma`: the configurations that fit, and the launch of wgmma.cuh."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernelsweep import Buffer, Device, Operation, Plan, TensorMap, ceil_div

from .pack import Packer
from .problem import Describe, Operand, Product
from .schedule import best_splits, schedule
from .tensor import ROW_BYTES, extents, round_up, stage_bytes, struct

CHUNK_ROWS = 16  # the results leave in chunks: see epilogue.cuh
CHUNK_BYTES = CHUNK_ROWS * ROW_BYTES
MOST_CHUNK_BUFFERS = 2  # for each consumer warp
BARRIER_BYTES = 16  # for each stage

Space = Mapping[str, Sequence[Any]]


def declare(
    op: Operation,
    source: str,
    describe: Describe,
    space: Space,
    worthwhile: Callable[..., bool] = lambda **_: True,
    features: Callable[..., Mapping[str, float]] | None = None,
) -> None:
    """`source` includes wgmma.cuh and the `Problem` that `describe` names."""

    def fits(device: Device, **values: Any) -> bool:
        """A ring is worth trying if any deeper one would cost a chunk buffer."""
        bm, bn, stages = values["BM"], values["BN"], values["STAGES"]
        buffers = partial(chunk_buffers, bm, bn, device=device)
        with_deeper = max((buffers(each) for each in space["STAGES"] if each > stages), default=0)
        deepest_ring = buffers(stages) > with_deeper
        return bm * bn <= 192 * 192 and deepest_ring and worthwhile(device=device, **values)

    @op.cuda(source, tune=space, where=fits, arch="sm_90a", features=features)
    def wgmma(plan: Plan, device: Device, **values: Any) -> None:
        """Hopper's `wgmma` in a persistent, warp-specialised kernel: a producer loads tiles
        through the TMA, and one tile's epilogue overlaps the next one's main loop."""
        tile_n = values["BN"] * values["CLUSTER_N"]
        own = dict(pack=Packer(plan, device), tile_n=tile_n, load_bytes=ROW_BYTES)
        product = describe(plan, device=device, **own, **values)
        launch(plan, product, device, values)


def waves_of(m: int, n: int, k: int, device: Device, **config: Any) -> dict[str, float]:
    """Features for the chooser: the time follows the waves of tiles, and their steps along k."""
    cluster = config["CLUSTER_M"]
    tiles = ceil_div(m, config["BM"] * cluster) * ceil_div(n, config["BN"])
    at_once, steps = device.multiprocessors // cluster, ceil_div(k, 64)
    whole, left_over = divmod(tiles, at_once)
    splits = best_splits(left_over, at_once, steps, config["SPLIT_K"])
    last = ceil_div(left_over * splits, at_once)
    longest = whole * steps + last * ceil_div(steps, splits)
    return dict(waves=whole + last, steps=longest, work=tiles * steps, splits=splits * (splits > 1))


def consumer_warps(BM: int) -> int:
    return 8 if BM == 256 else BM // 16


def ring_bytes(BM: int, BN: int, STAGES: int) -> int:
    return STAGES * (stage_bytes(BM, BN) + BARRIER_BYTES)


def chunk_buffers(BM: int, BN: int, STAGES: int, device: Device) -> int:
    """How many each consumer warp can have in the shared memory that the ring leaves."""
    room = max(device.shared_bytes - ring_bytes(BM, BN, STAGES), 0)
    return min(room // (consumer_warps(BM) * CHUNK_BYTES), MOST_CHUNK_BUFFERS)


def launch(plan: Plan, product: Product, device: Device, config: dict[str, Any]) -> None:
    bm, bn, warps = config["BM"], config["BN"], consumer_warps(config["BM"])
    down, across = config["CLUSTER_M"], config["CLUSTER_N"]
    cluster = down * across
    clusters = device.multiprocessors // cluster
    order = schedule(product, (bm * down, bn * across), config["BAND"], clusters, config["SPLIT_K"])
    buffers = chunk_buffers(bm, bn, config["STAGES"], device)
    product.define(plan)
    plan.define(SPLITS=config["SPLIT_K"] > 1, CHUNK_BUFFERS=buffers)
    partials = arrivals = None
    if order.split_tiles and not product.accumulates:
        partials = plan.scratch((order.split_tiles * cluster, order.splits, bm, bn), np.float32)
        arrivals = plan.state((order.split_tiles * cluster, bm // CHUNK_ROWS, bn // 64), np.uint32)

    out = product.out
    is_short = product.a.along_k and not product.a.corners and across == 1
    a_rows = min(bm, round_up(product.m, 8)) if is_short else bm
    a_map = _load_map(plan, product.a, a_rows // across)
    b_map = _load_map(plan, product.b, (bn if product.b.along_k else round_up(bn, 64)) // down)
    aligned = out.alignment >= 16 and out.shape[-1] * out.dtype.itemsize % 16 == 0
    scatters = product.scatters or not aligned
    plan.define(STORES="BY_ELEMENTS" if not aligned else "BY_UNITS" if scatters else "BY_TMA")
    plan.define(SCATTERS=int(product.scatters))
    # A kernel that scatters ignores the map, but a parameter cannot be left out.
    out_map = a_map if scatters else _tiled_map(plan, out, CHUNK_ROWS)
    plan.launch(
        f"product<{product.problem}>",
        *(a_map, b_map, out_map),
        *(out if scatters else None, extents(out)),
        *(product.fields, order.fields, *product.finish),
        struct(*(name in config["STREAMED"].split("+") for name in ("a", "b", "out")), a_rows),
        *(partials, arrivals),
        grid=min(order.pieces, clusters) * cluster,
        block=(warps + 4) * 32,
        shared=ring_bytes(bm, bn, config["STAGES"]) + warps * buffers * CHUNK_BYTES,
        cluster=cluster if cluster > 1 else None,
        overlap=bool(plan.launches),
    )


def _load_map(plan: Plan, operand: Operand, share: int) -> TensorMap:
    """For a block that loads `share` rows of each tile, in the boxes of `load_share`."""
    rows = share if operand.along_k else math.gcd(share, 64)
    if operand.corners is None:
        return _tiled_map(plan, operand.tensor, rows)
    offsets = [offset for corner in operand.corners for offset in corner]
    plan.require(
        operand.stride <= 8 and all(-128 <= offset <= 127 for offset in offsets),
        "the TMA takes strides up to 8, and filters and padding up to 127",
    )
    steps = 1, operand.stride, operand.stride, 1
    box = rows, ROW_BYTES // operand.tensor.dtype.itemsize
    return plan.tensor_map(operand.tensor, box, swizzle=128, steps=steps, corners=operand.corners)


def _tiled_map(plan: Plan, tensor: Buffer, box_rows: int) -> TensorMap:
    rows, planes, columns = tensor.shape
    return plan.tensor_map(
        tensor,
        (1, box_rows, ROW_BYTES // tensor.dtype.itemsize),
        swizzle=128,
        shape=(planes, rows, columns),
        strides=(columns, planes * columns) if planes > 1 else None,
    )
