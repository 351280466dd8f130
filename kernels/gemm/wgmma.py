"""The implementation `wgmma`: the configurations that fit, and the launch of wgmma.cuh."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from kernelsweep import Buffer, Device, Operation, Plan, TensorMap

from .cost import estimate
from .pack import Packer
from .problem import Describe, Measure, Operand, Product
from .schedule import schedule, splits_of_sum
from .tensor import ROW_BYTES, UNIT_BYTES, extents, round_up, stage_bytes, struct

CHUNK_ROWS = 16  # the results leave in chunks: see epilogue.cuh
CHUNK_BYTES = CHUNK_ROWS * ROW_BYTES
MOST_CHUNK_BUFFERS = 2  # for each consumer warp
LARGEST_TILE = 192 * 192  # whose sums fit in registers
NO_LIMIT = 2**31 - 1
BARRIER_BYTES = 16  # for each stage

Space = Mapping[str, Sequence[Any]]


def declare(
    op: Operation,
    source: str,
    describe: Describe,
    space: Space,
    worthwhile: Callable[..., bool] = lambda **_: True,
    measure: Measure | None = None,
) -> None:
    """`source` includes wgmma.cuh and the `Problem` that `describe` names."""

    @cache
    def rings(bm: int, bn: int, shared_bytes: int) -> list[int]:
        """A ring is worth trying if any deeper one would cost a chunk buffer."""
        buffers = {each: chunk_buffers(bm, bn, each, shared_bytes) for each in space["STAGES"]}
        deepest = {buffers[each]: each for each in sorted(buffers) if buffers[each]}
        return list(deepest.values()) if bm * bn <= LARGEST_TILE else []

    def fits(device: Device, **values: Any) -> bool:
        stages = rings(values["BM"], values["BN"], device.shared_bytes)
        return values["STAGES"] in stages and worthwhile(**values)

    def features(device: Device, **values: Any) -> dict[str, float]:
        assert measure
        sizes, tile = measure(**values), (values["BM"], values["BN"])
        ring = values["CLUSTER_M"], values["STAGES"], values["SPLIT_K"]
        packed = sizes.m * bool(sizes.a_pitch % UNIT_BYTES) + sizes.n * bool(
            sizes.b_pitch % UNIT_BYTES
        )
        found = estimate(sizes, tile, *ring, device.multiprocessors)._asdict()
        return dict(found, clustered=ring[0] > 1, packs=packed > 0, packed=packed * sizes.k)

    @op.cuda(source, tune=space, where=fits, arch="sm_90a", features=measure and features)
    def wgmma(plan: Plan, device: Device, **values: Any) -> None:
        """Hopper's `wgmma` in a persistent, warp-specialised kernel: a producer loads tiles
        through the TMA, and one tile's epilogue overlaps the next one's main loop."""
        tile_n = values["BN"] * values["CLUSTER_N"]
        own = dict(pack=Packer(plan, device), tile_n=tile_n, load_bytes=ROW_BYTES)
        product = describe(plan, device=device, **own, **values)
        launch(plan, product, device, values)


def consumer_warps(BM: int) -> int:
    return 8 if BM == 256 else BM // 16


def ring_bytes(BM: int, BN: int, STAGES: int) -> int:
    return STAGES * (stage_bytes(BM, BN) + BARRIER_BYTES)


def chunk_buffers(BM: int, BN: int, STAGES: int, shared_bytes: int) -> int:
    """How many each consumer warp can have in the shared memory that the ring leaves."""
    room = max(shared_bytes - ring_bytes(BM, BN, STAGES), 0)
    return min(room // (consumer_warps(BM) * CHUNK_BYTES), MOST_CHUNK_BUFFERS)


def launch(plan: Plan, product: Product, device: Device, config: dict[str, Any]) -> None:
    bm, bn, warps = config["BM"], config["BN"], consumer_warps(config["BM"])
    down, across = config["CLUSTER_M"], config["CLUSTER_N"]
    cluster = down * across
    clusters = device.multiprocessors // cluster
    tile, stages, splits = (bm * down, bn * across), config["STAGES"], config["SPLIT_K"]
    if product.accumulates:
        splits = splits_of_sum(product, tile, clusters, splits)
    else:
        ring = down, stages, splits, device.multiprocessors
        splits = estimate(product.sizes, (bm, bn), *ring).splits
    order = schedule(product, tile, config["BAND"], clusters, splits)
    buffers = chunk_buffers(bm, bn, stages, device.shared_bytes)
    product.define(plan)
    plan.define(SPLITS=config["SPLIT_K"] > 1, CHUNK_BUFFERS=buffers)
    partials = arrivals = None
    if order.split_tiles and not product.accumulates:
        partials = plan.scratch((order.split_tiles * cluster, order.splits, bm, bn), np.float32)
        arrivals = plan.state((order.split_tiles * cluster, bm // CHUNK_ROWS, bn // 64), np.uint32)

    out = product.out
    b_share = (bn if product.b.along_k else round_up(bn, 64)) // down
    a_map, a_edge, a_limit = _load_maps(plan, product.a, bm // across)
    b_map, b_edge, b_limit = _load_maps(plan, product.b, b_share)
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
        struct(
            *(name in config["STREAMED"].split("+") for name in ("a", "b", "out")), a_limit, b_limit
        ),
        *(partials, arrivals, a_edge, b_edge),
        grid=min(order.pieces, clusters) * cluster,
        block=(warps + 4) * 32,
        shared=ring_bytes(bm, bn, stages) + warps * buffers * CHUNK_BYTES,
        cluster=cluster if cluster > 1 else None,
        overlap=bool(plan.launches),
    )


def _load_maps(plan: Plan, operand: Operand, share: int) -> tuple[TensorMap, TensorMap, int]:
    """The usual map, that for the last share, and the row at which the loads end."""
    usual = _load_map(plan, operand, share)
    if operand.corners or not operand.along_k:
        return usual, usual, NO_LIMIT
    rows = operand.tensor.shape[0]
    return usual, _load_map(plan, operand, rows % share or share), rows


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
