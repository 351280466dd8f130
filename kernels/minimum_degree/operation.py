"""One step of peeling a graph of hits towards a clique. `columns` and `ends` are as `hit_graph`
writes them, with -1 for a removed link. In place, degrees[i] becomes the lesser of itself and the
number of links left in i's segment. For each run of BLOCK hits, `counts` is how many now have a
degree of at least 3, and `minima` is the least such degree, or 0 if there is none.

From the Netherlands eScience Center's GPU code for KM3NeT.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, Shapes, ceil_div

from ..families import hits

THRESHOLD = 3
REMOVED = -1
UNREACHED = 2**31 - 1
BLOCKS = [256, 32, 64, 128, 512, 1024]


def shapes(n: int, BLOCK: int) -> Shapes:
    runs = ceil_div(n, BLOCK)
    return dict(columns=(None,), ends=(n,), degrees=(n,), counts=(runs,), minima=(runs,))


op = Operation(
    sizes={"4.5M": dict(n=4_500_000)},
    smoke_sizes={"100k": dict(n=100_000, window=40)},
    edge_sizes=hits.EDGE_SIZES,
    defaults=dict(hits.DEFAULTS, BLOCK=BLOCKS[0]),
    bytes=lambda n, columns: 4 * columns.size + 12 * n,
    shapes=shapes,
)


def on_host(array: Array) -> Array:
    """For steps that NumPy finishes before CuPy would have compiled them."""
    return array if isinstance(array, np.ndarray) else array.get()


@op.inputs
def inputs(rng: Generator, xp: ModuleType, n: int, window: int, spacing: float) -> Arrays:
    slabs = hits.tested_slabs(xp, xp.asarray(hits.draw(rng, n, spacing)), window)
    graph = {name: on_host(array) for name, array in hits.graph_of(xp, slabs, n).items()}
    # As if earlier steps had removed some links and lowered some degrees.
    graph["columns"][rng.random(graph["columns"].size, np.float32) < 0.2] = REMOVED
    graph["degrees"][rng.random(n, np.float32) < 0.1] //= 2
    return {name: graph[name] for name in ("columns", "ends", "degrees")}


def links_left(xp: ModuleType, columns: Array, ends: Array) -> Array:
    before = xp.zeros(columns.size + 1, np.int32)
    xp.cumsum(columns != REMOVED, dtype=np.int32, out=before[1:])
    left = before[ends]
    left[1:] = left[1:] - left[:-1]
    return left


def summarise(xp: ModuleType, degrees: Array, run: int) -> Arrays:
    runs = xp.zeros(degrees.size + -degrees.size % run, np.int32)
    runs[: degrees.size] = degrees
    runs = runs.reshape(-1, run)
    stays = runs >= THRESHOLD
    counts = stays.sum(axis=1, dtype=np.int32)
    least = xp.where(stays, runs, np.int32(UNREACHED)).min(axis=1)
    return dict(degrees=degrees, counts=counts, minima=least * (counts > 0))


@op.reference(degrees=np.int32, counts=np.int32, minima=np.int32)
def reference(xp: ModuleType, columns: Array, ends: Array, degrees: Array, BLOCK: int) -> Arrays:
    left = on_host(links_left(xp, columns, ends))
    return summarise(np, np.minimum(on_host(degrees), left), BLOCK)


@op.cuda("plain.cu", tune=dict(BLOCK=BLOCKS))
def plain(
    plan: Plan,
    degrees: Buffer,
    counts: Buffer,
    minima: Buffer,
    columns: Buffer,
    ends: Buffer,
    n: int,
    BLOCK: int,
) -> None:
    """A thread counts its hit's segment."""
    arguments = degrees, counts, minima, columns, ends, n, columns.size
    plan.launch("peel", *arguments, grid=counts.size, block=BLOCK)


@op.cuda("ballots.cu", tune=dict(BLOCK=BLOCKS, LOADS=[8, 4, 12]))
def ballots(
    plan: Plan,
    degrees: Buffer,
    counts: Buffer,
    minima: Buffer,
    columns: Buffer,
    ends: Buffer,
    n: int,
    BLOCK: int,
) -> None:
    """A warp reads its segments coalesced, and each thread counts its own bits of each ballot."""
    arguments = degrees, counts, minima, columns, ends, n, columns.size
    plan.launch("peel", *arguments, grid=counts.size, block=BLOCK)


@op.baseline(on="gpu")
def cupy_scan(xp: ModuleType, columns: Array, ends: Array, degrees: Array, BLOCK: int) -> Arrays:
    """Differences of a prefix sum, then reductions over the runs."""
    xp.minimum(degrees, links_left(xp, columns, ends), out=degrees)
    return summarise(xp, degrees, BLOCK)


@op.baseline(on="gpu")
def cub_segments(
    torch: ModuleType, columns: Array, ends: Array, degrees: Array, BLOCK: int
) -> Callable[[], Arrays]:
    """CUB's segmented sum, through PyTorch, then reductions over the runs."""
    offsets = torch.nn.functional.pad(ends, (1, 0))

    def call() -> Arrays:
        left = torch.segment_reduce(
            (columns != REMOVED).float(), "sum", offsets=offsets, unsafe=True
        )
        torch.minimum(degrees, left.int(), out=degrees)
        runs = torch.nn.functional.pad(degrees, (0, -len(degrees) % BLOCK)).view(-1, BLOCK)
        stays = runs >= THRESHOLD
        counts = stays.sum(dim=1, dtype=torch.int32)
        least = torch.where(stays, runs, UNREACHED).amin(dim=1)
        return dict(degrees=degrees, counts=counts, minima=least * (counts > 0))

    return call
