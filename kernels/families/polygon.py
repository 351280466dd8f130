"""What the point-in-polygon operations share, wherever their operands lie."""

from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Device, Generator, OneOf, Plan, Shapes, ceil_div

SIZES = {"20M": dict(n=2 * 10**7, sides=600)}
SMOKE_SIZES = {"200k": dict(n=200_000, sides=600)}
EDGE_SIZES: list[dict[str, object]] = [
    dict(n=1, sides=3),
    dict(n=20_001, sides=601),
    dict(n=307, sides=1101, outline="tangled"),
    dict(n=5003, sides=23, outline="lattice"),
    dict(n=1000, sides=5, outline="flat"),
]
NO_POLYGON = -1
EDGE_TOLERANCE = 1e-6
EDGES_A_PASS = 20  # of the CuPy baseline


def shapes(n: int, sides: int) -> Shapes:
    return dict(points=(n, 2), vertices=(sides, 2), inside=(n,))


def inputs(rng: Generator, n: int, sides: int, outline: str = "circle") -> Arrays:
    """`tangled` crosses itself. On a `lattice`, points are level with vertices and edges."""
    angles = rng.uniform(0, 2 * np.pi, sides)
    if outline == "circle":
        angles = np.sort(angles)[::-1]
    vertices = np.column_stack([np.cos(angles), np.sin(angles) * (outline != "flat")])
    points = rng.standard_normal((n, 2), np.float32)
    if outline == "lattice":
        vertices, points[:, 1] = np.round(4 * vertices) / 4, np.round(4 * points[:, 1]) / 4
    return dict(points=points, vertices=vertices.astype(np.float32))


def reference(xp: ModuleType, points: Array, vertices: Array) -> Arrays:
    if not xp.isfinite(vertices).all():
        return dict(inside=xp.full(len(points), NO_POLYGON, np.int32))
    # Sorted by y, the points that an edge straddles are a slice.
    order = xp.argsort(points[:, 1])
    x, y = points[order, 0], points[order, 1]
    corners = vertices.tolist()
    ranks = xp.searchsorted(y, xp.ascontiguousarray(vertices[:, 1])).tolist()
    odd, close = xp.zeros((2, len(points)), bool)
    for j, (xj, yj) in enumerate(corners):
        (xk, yk), level = corners[j - 1], slice(*sorted([ranks[j], ranks[j - 1]]))
        if level.start < level.stop:
            slope = (xk - xj) / (yk - yj)
            ahead = xj + slope * (y[level] - yj) - x[level]
            odd[level] ^= ahead > 0
            close[level] |= abs(ahead) < EDGE_TOLERANCE * (1 + slope**2) ** 0.5
    defined, other = xp.empty((2, len(points)), bool)
    defined[order], other[order] = odd, odd ^ close
    return dict(inside=OneOf(defined, other))


def launch_slabs(
    plan: Plan,
    inside: Buffer,
    points: Buffer,
    vertices: Buffer,
    device: Device,
    *,
    block: int = 1024,
    loads: int = 2,
    slabs: int = 1024,
    resident: int = 1,
    stream: int = 0,
) -> None:
    """Launch `polygon_slabs.cu`, with `resident` blocks for each multiprocessor."""
    sides = vertices.shape[0]
    room = (device.shared_bytes // resident - 4 * slabs - 2048) // 16
    plan.require(3 * sides <= room, f"shared memory holds at most {room // 3} edges")
    capacity = min(3 * sides + 2 * slabs, room)  # enough for every slab of a convex polygon
    plan.define(BLOCK=block, LOADS=loads, SLABS=slabs, RESIDENT=resident)
    plan.launch(
        "classify",
        *(inside, points, inside.size, vertices, sides, capacity),
        grid=min(resident * device.multiprocessors, ceil_div(inside.size, 2 * block * loads)),
        block=block,
        shared=16 * capacity,
        stream=stream,
    )


def prepare_cupy(xp: ModuleType, vertices: Array) -> Callable[[Array], Array]:
    """A function of the points. It takes the edges as scalars, several in each fused pass."""
    x, y = xp.asnumpy(vertices).T
    with np.errstate(all="ignore"):
        edges = np.column_stack([x, y, np.roll(y, 1), (np.roll(x, 1) - x) / (np.roll(y, 1) - y)])
    # The padding is horizontal edges, which never count.
    passes = np.pad(edges, [(0, -len(edges) % EDGES_A_PASS), (0, 0)]).reshape(-1, 4 * EDGES_A_PASS)

    def classify(points: Array) -> Array:
        odd = xp.zeros(len(points), bool)
        for scalars in passes:
            odd = _toggle(xp)(odd, points[:, 0], points[:, 1], *scalars)
        return odd

    return classify


@cache
def _toggle(xp: ModuleType) -> Callable[..., Array]:
    def toggle(odd: Array, x: Array, y: Array, *scalars: Array) -> Array:
        for first in range(0, len(scalars), 4):
            xj, yj, yk, slope = scalars[first : first + 4]
            odd = odd ^ (((y < yj) ^ (y < yk)) & (x < (y - yj) * slope + xj))
        return odd

    return xp.fuse(toggle)
