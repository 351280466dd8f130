"""Shares out the rows of a matrix among threads, blocks and clusters, as share.cuh expects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernelsweep import Buffer, Device, Plan, ceil_div

from ..families import launch

FEWEST_THREADS, MOST_THREADS = 128, 1024  # in a block
MOST_VECTORS = 8  # that a thread holds of all inputs, within the 64 registers of a large block
LARGEST_CLUSTER = 8  # that every GPU with clusters can launch
LONGEST_ROW = 2**30  # columns are counted in 32 bits

# A block has BLOCK threads and a thread holds LOADS vectors, unless a row needs fewer or more.
SPACE = dict(BLOCK=[256, 128], LOADS=[4, 8, 2], EVICT_FIRST=[0, 1])


@dataclass(frozen=True)
class Geometry:
    """The fields are the macros of share.cuh."""

    access: int
    ragged: bool
    vectors: int  # in a row
    threads: int
    team: int
    blocks: int
    kept: int

    @property
    def teams(self) -> int:
        return self.threads // self.team

    @property
    def loops(self) -> bool:
        return self.team * self.blocks * self.kept < self.vectors

    def launch(self, plan: Plan, kernel: str, *arguments: Any, groups: int, **options: Any) -> None:
        """Each of the `groups` is a block with its teams, or the blocks that share a row."""
        plan.define(ACCESS=self.access, RAGGED=int(self.ragged), LOOPS=int(self.loops))
        plan.define(BLOCK_SIZE=self.threads, TEAM=self.team, BLOCKS=self.blocks, KEPT=self.kept)
        options = dict(cluster=self.blocks if self.blocks > 1 else None) | options
        plan.launch(kernel, *arguments, grid=groups * self.blocks, block=self.threads, **options)


def largest_cluster(device: Device) -> int:
    return LARGEST_CLUSTER if device.capability >= 90 else 1


def streamed(
    plan: Plan,
    matrices: Sequence[Buffer],
    tuning: Mapping[str, Any],
    most_blocks: int,
    columns: Sequence[Buffer] = (),
) -> Geometry:
    """Within the block and the loads of `tuning`. `columns` have an element for each column."""
    dtype, length = matrices[0].dtype, matrices[0].shape[1]
    plan.require(length <= LONGEST_ROW, f"a row has {length:,} elements; the limit is 2³⁰")
    launch.define_element(plan, dtype)
    widest = launch.vector_width(16 // dtype.itemsize, *matrices)
    even = math.gcd(launch.vector_width(widest, *matrices, *columns), length)
    ragged = even < widest and length >= 16 * widest
    access = widest if ragged else even

    vectors = length // access
    fewest = 16 if ragged else min(vectors, 8)  # which together read a whole line of the cache
    wanted = launch.power_of_two_from(max(ceil_div(vectors, tuning["LOADS"]), fewest))
    team = min(wanted, tuning["BLOCK"])
    blocks = min(wanted // team, most_blocks)
    kept = min(ceil_div(vectors, team * blocks), tuning["LOADS"])
    return Geometry(access, ragged, vectors, max(team, FEWEST_THREADS), team, blocks, kept)


def resident(start: Geometry, most_kept: int, most_threads: int = MOST_THREADS) -> Geometry:
    """With more vectors a thread, and then more threads, if that holds the whole row."""
    team = max(
        start.team, launch.power_of_two_from(ceil_div(start.vectors, most_kept * start.blocks))
    )
    if team > most_threads:
        team, most_kept = most_threads, most_kept // 2  # the loop needs registers too
    kept = min(ceil_div(start.vectors, team * start.blocks), most_kept)
    return replace(start, team=team, threads=max(team, start.threads), kept=kept)


def map_rows(
    plan: Plan,
    kernel: str,
    matrices: Sequence[Buffer],
    tuning: Mapping[str, Any],
    columns: Sequence[Buffer] = (),
    numbers: Sequence[float] = (),
) -> None:
    """The first of the matrices is the output. The others are held while their row is reduced."""
    rows, length = matrices[0].shape
    start = streamed(plan, matrices, tuning, largest_cluster(tuning["device"]), columns)
    holds_columns = bool(columns) and tuning["LOADS"] < MOST_VECTORS
    shared = resident(start, MOST_VECTORS // (len(matrices) - 1 + holds_columns))
    arguments = *matrices, *columns, *numbers, rows, length
    shared.launch(plan, kernel, *arguments, groups=ceil_div(rows, shared.teams))
