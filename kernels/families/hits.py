"""Hits in a neutrino telescope, and the graph of those that may have one cause.

`hits` has the rows x, y, z and time, and is sorted by time. Hits at most `window` places apart are
linked if they pass a test. A table has a row for each offset: table[j, i] says whether the hits
i and i + j + 1 are linked.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, AtMost, Buffer, Device, Generator, Plan, Shapes, ceil_div

from .fusion import fused

Slabs = Iterable[tuple[int, Array]]  # rows of a table, with the index of the first

LIGHT_SPEED = 0.299792458  # metres a nanosecond
SLAB_ENTRIES = 2**27
BOX_BLOCK = 1024

# Times have a deviation of `spacing` * n metres. With 27, a hit has 5.9 links on average.
DEFAULTS = dict(window=1500, spacing=27, test="quadratic")
DOMAINS = dict(hits="as drawn")  # sorted by time
EDGE_SIZES: list[dict[str, Any]] = [
    dict(n=1, window=3),
    dict(n=97, spacing=1),  # fewer hits than the window is long
    dict(n=2051, window=130),
    dict(n=1040, window=5, spacing=0.01),  # links across the whole window
    dict(n=701, window=300, spacing=0.01),  # more than 255 links a hit
]
TABLE_SIZES: dict[str, Any] = dict(
    sizes={"250k": dict(n=250_000)},
    smoke_sizes={"2k": dict(n=2000)},
    full_sizes={"4.5M": dict(n=4_500_000)},
    edge_sizes=EDGE_SIZES,
    defaults=DEFAULTS,
)


def shapes(n: int, window: int) -> Shapes:
    links = (AtMost(2 * n * window),)  # each is listed under both of its hits
    return dict(
        hits=(4, n),
        table=(window, n),
        forward=(n,),
        degrees=(n,),
        ends=(n,),
        rows=links,
        columns=links,
    )


def draw(rng: Generator, n: int, spacing: float, test: str = "quadratic") -> Array:
    """Whole numbers, so that the quadratic test is exact in float32."""
    time = np.sort(rng.standard_normal(n)) * spacing * n
    if test == "match3b":
        time /= LIGHT_SPEED
    return np.vstack([500 + 125 * rng.standard_normal((3, n)), time]).round().astype(np.float32)


def _separation(coordinates: tuple[Array, ...]) -> tuple[Array, Array]:
    """The squared distance and the time gap, from x, y, z, t of a hit and of a later one."""
    dx, dy, dz, gap = (b - a for a, b in zip(coordinates[:4], coordinates[4:], strict=True))
    return dx * dx + dy * dy + dz * dz, gap


def quadratic(xp: ModuleType, *coordinates: Array) -> Array:
    squared, gap = _separation(coordinates)
    return gap * gap < squared


def match3b(xp: ModuleType, *coordinates: Array) -> Array:
    squared, nanoseconds = _separation(coordinates)
    gap = LIGHT_SPEED * nanoseconds

    def root(less: float) -> Array:
        return xp.sqrt(xp.maximum(squared - less, 0.0))

    high = xp.where(squared < 8100, 1.3800851282 * root(0), root(3847.2165714) + 58.9942930573)
    low = xp.where(squared > 42228.1334918, root(8100) - 85.6010699976, root(32400))
    return (low <= gap) & (gap <= high)


TESTS: dict[str, Callable[..., Array]] = {"quadratic": quadratic, "match3b": match3b}


def _slab_rows(window: int, n: int) -> Iterator[slice]:
    rows = max(SLAB_ENTRIES // n, 1)
    return (slice(first, first + rows) for first in range(0, window, rows))


def tested_slabs(xp: ModuleType, hits: Array, window: int, test: str = "quadratic") -> Slabs:
    """Tests every pair in the window, without ever holding the whole table."""
    n, step = hits.shape[1], hits.itemsize
    padded = xp.zeros((4, n + window), hits.dtype)
    padded[3].fill(np.inf)  # which fails both tests
    padded[:, :n] = hits
    later = [xp.lib.stride_tricks.as_strided(row[1:], (window, n), (step, step)) for row in padded]
    for rows in _slab_rows(window, n):
        linked = fused(xp, TESTS[test])(*hits, *(each[rows] for each in later))
        yield rows.start, linked.view(np.uint8)


def stored_slabs(table: Array) -> Slabs:
    return ((rows.start, table[rows]) for rows in _slab_rows(*table.shape))


def table_of(xp: ModuleType, hits: Array, window: int) -> Arrays:
    """The table, and each hit's number of links to later hits."""
    table = xp.empty((window, hits.shape[1]), np.uint8)
    forward = xp.zeros(hits.shape[1], np.int32)
    for first, slab in tested_slabs(xp, hits, window):
        table[first : first + len(slab)] = slab
        forward += slab.sum(axis=0, dtype=np.int32)
    return dict(table=table, forward=forward)


def graph_of(xp: ModuleType, slabs: Slabs, n: int) -> Arrays:
    """Each link in both directions, sorted, with the end of each hit's segment."""
    places = xp.concatenate([xp.flatnonzero(slab) + first * n for first, slab in slabs])
    return with_segments(xp, _sorted_links(xp, places, n), n)


def link_lister(xp: ModuleType, slabs: Callable[[], Slabs], n: int) -> Callable[[], Arrays]:
    """For baselines. It counts each slab's links before it is timed, where a kernel is told only
    their total. So it need not wait for the device, as `nonzero` does, and its time is free of the
    host's."""
    counts = [int(xp.count_nonzero(slab)) for _, slab in slabs()]

    def list_links() -> Arrays:
        places = xp.empty(sum(counts), np.int64)
        for (first, slab), count, end in zip(slabs(), counts, accumulate(counts), strict=True):
            seen, ranks = xp.cumsum(slab, dtype=np.int32), xp.arange(1, count + 1, dtype=np.int32)
            xp.add(xp.searchsorted(seen, ranks), first * n, out=places[end - count : end])
        return _sorted_links(xp, places, n)

    return list_links


def _sorted_links(xp: ModuleType, places: Array, n: int) -> Arrays:
    """From the links' places in the flattened table."""
    keys = xp.concatenate(fused(xp, _both_keys)(places, np.int64(n)))
    keys.sort()
    rows, columns = fused(xp, _row_and_column)(keys, np.int64(n))
    return dict(rows=rows, columns=columns)


def _both_keys(xp: ModuleType, place: Array, n: np.int64) -> tuple[Array, Array]:
    earlier = place % n
    later = earlier + place // n + 1
    return earlier * n + later, later * n + earlier


def _row_and_column(xp: ModuleType, key: Array, n: np.int64) -> tuple[Array, Array]:
    return (key // n).astype(np.int32), (key % n).astype(np.int32)


def with_segments(xp: ModuleType, links: Arrays, n: int) -> Arrays:
    starts = xp.searchsorted(links["rows"], xp.arange(n + 1, dtype=np.int32)).astype(np.int32)
    return dict(degrees=starts[1:] - starts[:-1], ends=starts[1:], **links)


def bounding_box(plan: Plan, hits: Buffer, device: Device) -> Buffer:
    """Records the launch that finds the least and greatest x, y and z."""
    n = hits.shape[1]
    blocks = min(ceil_div(n, 8 * BOX_BLOCK), ceil_div(device.multiprocessors, 2))
    box, partials = plan.scratch((3, 2), np.float32), plan.scratch((3, blocks, 2), np.float32)
    arrivals = plan.state(3, np.uint32)
    plan.launch("find_box", box, partials, arrivals, hits, n, grid=(blocks, 3), block=BOX_BLOCK)
    return box
