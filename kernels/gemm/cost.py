"""How long `wgmma` takes, which decides its splits along k and gives a chooser its features.

The constants are microseconds, fitted to 9,000 trials on an H200. A chooser weighs the terms anew.
"""

import math
from typing import NamedTuple

from .problem import Sizes
from .tensor import ROW_BYTES, UNIT_BYTES

# Of one step: for each element of the tile, for each row that is loaded, and for a lap of the ring.
MULTIPLYING, LOADING, LATENCY = 1.1e-5, 7.8e-4, 0.9
SLOWER_WHEN_ALL_WORK = 0.65  # the share by which a step grows once every multiprocessor is busy
ROW_THROUGH_L2, BYTE_THROUGH_MEMORY = 6.4e-6, 2.2e-7
BYTE_OF_A_TILE, BYTE_OF_THE_LAST_TILE = 2.5e-5, 1.8e-5
SPLITTING, EACH_SPLIT, ELEMENT_OF_A_SPLIT = 1.2, 0.29, 1e-4


class Estimate(NamedTuple):
    splits: int
    waves: int
    stepping: float  # the busiest block's steps, and its results but the last
    through_l2: float
    through_memory: float
    main_loop: float  # those three overlap
    ending: float
    gathering: float

    @property
    def total(self) -> float:
        return self.main_loop + self.ending + self.gathering


def estimate(
    sizes: Sizes, tile: tuple[int, int], cluster: int, stages: int, most_splits: int, blocks: int
) -> Estimate:
    """With the best number of splits. A `cluster` lies along m, and `blocks` run at once."""
    (bm, bn), m, n = tile, sizes.m, sizes.n
    down, across = -(-m // (bm * cluster)), -(-n // bn)
    steps, at_once = -(-sizes.k * sizes.itemsize // ROW_BYTES), blocks // cluster
    whole, left_over = divmod(down * across, at_once)
    waves, a_rows = whole + (left_over > 0), min(bm, m) if sizes.a_along_k else bm
    b_rows = min(bn, n) if sizes.b_along_k else -(-bn // 64) * 64

    a_lines, a_sectors = _straddling(sizes.a_pitch)
    b_lines, b_sectors = _straddling(sizes.b_pitch, 0 if sizes.b_along_k else bn * sizes.itemsize)
    b_extra = (0.4 * b_lines + 0.5 * b_sectors) * (1 if cluster == 1 else 0.15)
    loading = LOADING * (a_rows * (1 + 0.7 * a_sectors) + b_rows * (1 + b_extra))
    of_a, of_b = m * across, n * down * max(b_rows / bn, 1)
    lines = of_a * (1 + 1.7 * a_lines + 0.4 * a_sectors) + of_b * (
        1 + 1.7 * b_lines + 0.4 * b_sectors
    )
    through_l2 = ROW_THROUGH_L2 * steps * lines
    through_memory = BYTE_THROUGH_MEMORY * sizes.nbytes

    elements, out_pitch = min(bm, m) * bn, n * sizes.out_itemsize
    uneven = 1 - math.gcd(out_pitch, bn * sizes.out_itemsize, ROW_BYTES) / ROW_BYTES
    stored = elements * sizes.out_itemsize * (1 + 0.2 * uneven + 0.8 * bool(out_pitch % UNIT_BYTES))
    storing = BYTE_OF_A_TILE * stored * (waves - 1) + 0.1 * waves

    def with_splits(splits: int) -> Estimate:
        last = left_over * splits / at_once  # the share of the blocks that the last wave has
        multiplying = MULTIPLYING * bm * bn * (1 + SLOWER_WHEN_ALL_WORK * (1 if whole else last))
        step = _overlapped(multiplying + 0.07 * loading, loading, LATENCY / stages)
        stepping = step * (whole * steps + (left_over > 0) * -(-steps // splits)) + storing
        sending = ELEMENT_OF_A_SPLIT * elements * (0.35 + 0.9 * last)
        return Estimate(
            *(splits, waves, stepping, through_l2, through_memory),
            main_loop=_overlapped(stepping, through_l2, through_memory),
            ending=BYTE_OF_THE_LAST_TILE * stored / splits,
            gathering=SPLITTING + EACH_SPLIT * splits + sending if splits > 1 else 0,
        )

    # Splits that take a second wave never pay.
    best, most = with_splits(1), min(most_splits, at_once // (left_over or at_once), steps // 2)
    splits = min(most, round(math.sqrt(best.stepping / waves / EACH_SPLIT)))
    while splits > 1:
        other = with_splits(splits)
        if other.total >= best.total and best.splits > 1:
            break
        best, splits = min(best, other, key=lambda each: each.total), splits - 1
    return best


def _straddling(pitch: int, start: int = 0) -> tuple[float, int]:
    """The share of a tile's rows that lie across two lines of L2, and whether some of them start
    in the middle of a sector."""
    units = -(-pitch // UNIT_BYTES)
    return 1 - math.gcd(units, start // UNIT_BYTES, 8) / 8, units % 2


def _overlapped(first: float, second: float, third: float) -> float:
    """A little more than the longest."""
    return (first**4 + second**4 + third**4) ** 0.25
