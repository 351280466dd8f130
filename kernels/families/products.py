"""Launches of the half-precision main loops in include/gemm, for matrices and convolutions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelsweep import Buffer, Device, Plan, TensorMap, ceil_div

BK = 64  # the depth of a step
PACK = 8  # halves in a 16-byte load
ROW_BYTES = 128
CHUNK_ROWS = 16
CHUNK_BYTES = CHUNK_ROWS * ROW_BYTES
MOST_CHUNK_BUFFERS = 2  # for each consumer warp
BARRIER_BYTES = 16  # for each stage
PACK_THREADS = 256
STEPS_LOST_TO_A_SPLIT = 4  # roughly what it costs to start a piece of work and to store its sums

Corners = tuple[tuple[int, int], tuple[int, int]]


@dataclass(frozen=True)
class Operand:
    """`tensor` is [rows, planes, columns], or images [count, height, width, channels] whose
    windows start between two `corners`, `stride` apart."""

    tensor: Buffer
    along_k: bool
    corners: Corners | None = None
    stride: int = 1


@dataclass(frozen=True, kw_only=True)
class Product:
    """out[m, n] = act(scale * the sum over k of a[m, k] b[n, k]), as tensor.cuh explains."""

    problem: str  # the C++ type
    fields: np.generic  # its value
    a: Operand
    b: Operand
    out: Buffer  # [rows, planes, columns]
    m: int
    n: int
    k: int
    scale: Buffer
    relu: bool = False
    accumulates: bool = False
    scatters: bool = False  # neighbouring rows of a tile lie apart in `out`


@dataclass(frozen=True)
class Schedule:
    fields: np.generic
    pieces: int
    split_tiles: int
    splits: int


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def divisor(value: int) -> list[int]:
    """The fields of a `Divisor`."""
    shift = (value - 1).bit_length()
    return [value, 2**32 * (2**shift - value) // value + 1, shift]


def struct(*fields: int) -> np.generic:
    """A structure of 32-bit integers, to pass by value."""
    return np.void(np.array(fields, np.int64).astype(np.uint32).tobytes())


def packed(plan: Plan, tensor: Buffer, mask: Buffer | None = None) -> Buffer:
    """The tensor with rows that start on 16 bytes, and zeros where `mask` is not positive.
    That takes a copy only if there is something to change."""
    *outer, columns = tensor.shape
    if mask is None and columns % PACK == 0 and tensor.alignment >= 16:
        return tensor
    copy = plan.scratch((*outer, round_up(columns, PACK)), np.float16)
    blocks = ceil_div(copy.size // PACK, PACK_THREADS)
    rows = math.prod(outer)
    plan.launch("pack", copy, tensor, mask, rows, columns, grid=blocks, block=PACK_THREADS)
    return copy


def one_plane(tensor: Buffer) -> Buffer:
    return tensor.reshape(math.prod(tensor.shape[:-1]), 1, tensor.shape[-1])


def schedule(
    product: Product, tile: tuple[int, int], band: int, at_once: int, most_splits: int = 1
) -> Schedule:
    """`at_once` tiles run together. Those of an incomplete last wave are split along k into
    however many shares, up to `most_splits`, end soonest."""
    rows, columns = ceil_div(product.m, tile[0]), ceil_div(product.n, tile[1])
    steps, left_over = ceil_div(product.k, BK), rows * columns % at_once

    def duration(splits: int) -> int:
        waves = ceil_div(left_over * splits, at_once)
        return waves * (ceil_div(steps, splits) + STEPS_LOST_TO_A_SPLIT)

    split_steps = ceil_div(steps, min(range(1, most_splits + 1), key=duration))
    splits = ceil_div(steps, split_steps)
    split_tiles = left_over if splits > 1 else 0
    whole = rows * columns - split_tiles
    pieces = whole + split_tiles * splits
    last_band = (rows - 1) // band
    fields = struct(
        *divisor(band * columns),
        *divisor(band),
        *divisor(rows - last_band * band),
        *divisor(max(split_tiles, 1)),
        *(last_band, columns, whole, pieces, splits, steps, split_steps),
    )
    return Schedule(fields, pieces, split_tiles, splits)


def launch_tiles(
    plan: Plan, product: Product, order: Schedule, threads: int, shared: int = 0
) -> None:
    """A block for each piece of work, which loads its operands itself."""
    plan.launch(
        f"product<{product.problem}>",
        *(product.a.tensor, _extents(product.a.tensor)),
        *(product.b.tensor, _extents(product.b.tensor)),
        *(product.out, _extents(product.out)),
        *(product.fields, order.fields, product.scale, int(product.relu)),
        grid=order.pieces,
        block=threads,
        shared=shared,
    )


def stage_bytes(BM: int, BN: int) -> int:
    return (BM + BN) * ROW_BYTES


def launch_mma(plan: Plan, product: Product, device: Device, config: dict[str, int]) -> None:
    bm, bn = config["BM"], config["BN"]
    shared = config["STAGES"] * stage_bytes(bm, bn)
    at_once = device.multiprocessors * max(device.shared_bytes // shared, 1)
    most_splits = at_once if product.accumulates else 1
    order = schedule(product, (bm, bn), config["BAND"], at_once, most_splits)
    launch_tiles(plan, product, order, bm // 64 * bn // config["WARP_N"] * 32, shared)


def consumer_warps(BM: int) -> int:
    return 8 if BM == 256 else BM // 16


def ring_bytes(BM: int, BN: int, STAGES: int) -> int:
    return STAGES * (stage_bytes(BM, BN) + BARRIER_BYTES)


def chunk_buffers(BM: int, BN: int, STAGES: int, device: Device) -> int:
    """How many each consumer warp can have in the shared memory that the ring leaves."""
    room = max(device.shared_bytes - ring_bytes(BM, BN, STAGES), 0)
    return min(room // (consumer_warps(BM) * CHUNK_BYTES), MOST_CHUNK_BUFFERS)


def launch_wgmma(plan: Plan, product: Product, device: Device, config: dict[str, Any]) -> None:
    bm, bn, warps = config["BM"], config["BN"], consumer_warps(config["BM"])
    down, across = config["CLUSTER_M"], config["CLUSTER_N"]
    cluster = down * across
    clusters = device.multiprocessors // cluster
    order = schedule(product, (bm * down, bn * across), config["BAND"], clusters, config["SPLIT_K"])
    buffers = chunk_buffers(bm, bn, config["STAGES"], device)
    plan.define(SPLITS=config["SPLIT_K"] > 1, CHUNK_BUFFERS=buffers)
    partials = arrivals = None
    if order.split_tiles and not product.accumulates:
        partials = plan.scratch((order.split_tiles * cluster, order.splits, bm, bn), np.float32)
        arrivals = plan.state((order.split_tiles * cluster, warps), np.uint32)

    out = product.out
    a_map = _load_map(plan, product.a, bm // across)
    aligned = out.alignment >= 16 and out.shape[-1] * out.dtype.itemsize % 16 == 0
    scatters = product.scatters or not aligned
    # A kernel that scatters ignores the map, but a parameter cannot be left out.
    out_map = a_map if scatters else _tiled_map(plan, out, CHUNK_ROWS)
    plan.launch(
        f"product<{product.problem}>",
        *(a_map, _load_map(plan, product.b, bn // down), out_map),
        *(out if scatters else None, _extents(out)),
        *(product.fields, order.fields, product.scale, int(product.relu)),
        struct(*(name in config["STREAMED"].split("+") for name in ("a", "b", "out"))),
        *(partials, arrivals),
        grid=min(order.pieces, clusters) * cluster,
        block=(warps + 4) * 32,
        shared=ring_bytes(bm, bn, config["STAGES"]) + warps * buffers * CHUNK_BYTES,
        cluster=cluster if cluster > 1 else None,
        overlap=bool(plan.launches),
    )


def _extents(tensor: Buffer) -> np.generic:
    rows, *height, planes, columns = tensor.shape
    return struct(rows, *(height or [1]), planes, columns)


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
    return plan.tensor_map(
        operand.tensor, (rows, BK), swizzle=128, steps=steps, corners=operand.corners
    )


def _tiled_map(plan: Plan, tensor: Buffer, box_rows: int) -> TensorMap:
    rows, planes, columns = tensor.shape
    return plan.tensor_map(
        tensor,
        (1, box_rows, ROW_BYTES // tensor.dtype.itemsize),
        swizzle=128,
        shape=(planes, rows, columns),
        strides=(columns, planes * columns) if planes > 1 else None,
    )
