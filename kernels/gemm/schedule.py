"""Fills the `Schedule` of schedule.cuh: the order of the tiles, and which are split along k."""

from dataclasses import dataclass

import numpy as np

from kernelsweep import Plan, ceil_div

from .problem import Product
from .tensor import divisor, extents, struct

STEPS_LOST_TO_A_SPLIT = 4  # roughly the cost of starting a piece of work and storing its results


@dataclass(frozen=True)
class Schedule:
    fields: np.generic
    pieces: int
    split_tiles: int
    splits: int


def splits_of_sum(product: Product, tile: tuple[int, int], at_once: int, most: int) -> int:
    """For a product that accumulates, whose splits need no gathering: how many end soonest."""
    tiles = ceil_div(product.m, tile[0]) * ceil_div(product.n, tile[1]) % at_once

    def duration(splits: int) -> int:
        waves = ceil_div(tiles * splits, at_once)
        return waves * (ceil_div(product.steps, splits) + STEPS_LOST_TO_A_SPLIT)

    return min(range(1, most + 1), key=duration)


def schedule(
    product: Product, tile: tuple[int, int], band: int, at_once: int, splits: int = 1
) -> Schedule:
    """`at_once` tiles run together. Those of an incomplete last wave are split along k."""
    rows, columns = ceil_div(product.m, tile[0]), ceil_div(product.n, tile[1])
    steps, left_over = product.steps, rows * columns % at_once
    split_steps = ceil_div(steps, splits)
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
    product.define(plan)
    plan.launch(
        f"product<{product.problem}>",
        *(product.a.tensor, extents(product.a.tensor)),
        *(product.b.tensor, extents(product.b.tensor)),
        *(product.out, extents(product.out)),
        *(product.fields, order.fields, *product.finish),
        grid=order.pieces,
        block=threads,
        shared=shared,
    )
