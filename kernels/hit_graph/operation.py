"""The graph of hits in a neutrino telescope that may have one cause, in compressed rows.
Hits (x, y, z, t) are sorted by t. Two hits at most `window` places apart, at a distance d, are
linked if they pass the test:

- quadratic: t is in metres of light travel, and the gap is strictly less than d.
- match3b: t is in nanoseconds, and the gap in metres lies between a lower limit (0 up to d = 180,
  then sqrt(d² - 32400), and sqrt(d² - 8100) - 85.60 beyond d = 205.5) and an upper one (1.380 d
  below d = 90, then sqrt(d² - 3847.2) + 58.99).

degrees[i] counts the partners of hit i, and `ends` is its inclusive prefix sum. The segment that
ends at ends[i] holds the partners in ascending order in `columns`, and i in `rows`.

From the Netherlands eScience Center's GPU code for KM3NeT.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, Operation, Plan, ceil_div

from ..families import hits as family

op = Operation(
    sizes={"1M": dict(n=10**6), "1M-match3b": dict(n=10**6, test="match3b")},
    smoke_sizes={"2k": dict(n=2000)},
    full_sizes={"1M-dense": dict(n=10**6, spacing=0.875)},
    edge_sizes=[
        *family.EDGE_SIZES,
        dict(n=3001, window=60, spacing=9),  # partners on both sides of the bit masks' ends
        dict(n=1500, window=200, spacing=1, test="match3b"),
        dict(n=40_000, window=8),  # several blocks find the bounding box
    ],
    defaults=family.DEFAULTS,
    domains=family.DOMAINS,
    shapes=family.shapes,
)


@op.inputs
def inputs(rng: Generator, n: int, spacing: float, test: str) -> Arrays:
    return dict(hits=family.draw(rng, n, spacing, test))


@op.reference(degrees=np.int32, ends=np.int32, rows=np.int32, columns=np.int32)
def reference(xp: ModuleType, hits: Array, n: int, window: int, test: str) -> Arrays:
    return family.graph_of(xp, family.tested_slabs(xp, hits, window, test), n)


def count_partners(
    plan: Plan, arrays: dict[str, Buffer], kind: str, problem: tuple[Buffer | int, ...], block: int
) -> tuple[Buffer | int, ...]:
    """Records the first pass and the prefix sum. Returns the last arguments of the second pass."""
    plan.require(arrays["columns"].size < 2**31, "offsets have 32 bits")
    totals = plan.scratch(ceil_div(arrays["degrees"].size, block), np.int32)
    arguments = arrays["degrees"], arrays["ends"], totals, *problem
    plan.launch(f"count<{kind}>", *arguments, grid=totals.size, block=block)
    plan.launch("sum_earlier_totals", totals, totals.size, block=1024)
    return arguments


BLOCKS = [256, *range(32, 1025, 32)]


@op.cuda("plain.cu", tune=dict(COUNT_BLOCK=BLOCKS, FILL_BLOCK=BLOCKS))
def plain(
    plan: Plan, n: int, window: int, test: str, COUNT_BLOCK: int, FILL_BLOCK: int, **arrays: Buffer
) -> None:
    """A thread tests its hit's whole window twice: to count the partners, and to list them."""
    kind, links = test.capitalize(), (arrays["rows"], arrays["columns"])
    counted = count_partners(plan, arrays, kind, (arrays["hits"], n, window), COUNT_BLOCK)
    grid = ceil_div(n, FILL_BLOCK)
    plan.launch(f"fill<{kind}>", *links, COUNT_BLOCK, *counted, grid=grid, block=FILL_BLOCK)


@op.cuda("pruned.cu", tune=dict(BLOCK=[256, 128, 512]))
def pruned(
    plan: Plan, n: int, window: int, test: str, device: Device, BLOCK: int, **arrays: Buffer
) -> None:
    """Tests stop once a time gap is too long for the detector. A bit mask keeps their results,
    so that listing the partners needs no second test."""
    kind, links = test.capitalize(), (arrays["rows"], arrays["columns"])
    masks, box = plan.scratch(n, np.uint32), family.bounding_box(plan, arrays["hits"], device)
    counted = count_partners(plan, arrays, kind, (masks, arrays["hits"], box, n, window), BLOCK)
    plan.launch(f"fill<{kind}>", *links, *counted, grid=ceil_div(n, BLOCK), block=BLOCK)


@op.baseline(on="gpu")
def cupy_sort(xp: ModuleType, hits: Array, n: int, window: int, test: str) -> Callable[[], Arrays]:
    """A fused CuPy test over sliding windows, a search of its prefix sum, then a sort."""

    def slabs() -> family.Slabs:
        exact = hits if test == "quadratic" else hits.astype(np.float64)
        return family.tested_slabs(xp, exact, window, test)

    list_links = family.link_lister(xp, slabs, n)
    return lambda: family.with_segments(xp, list_links(), n)
