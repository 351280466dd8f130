"""The gain of each station of a radio telescope towards each source. A station is an array of
elements at positions p, phased towards the pointing at a frequency f0. At sidereal angle g, a
station at longitude λ and latitude φ sees the right ascension α and declination δ in the direction

    e = (cos φ sin δ - sin φ cos δ cos H, cos δ sin H, sin φ sin δ + cos φ cos δ cos H),

with H = g + λ - α. With κ = 2π/c (f e(source) - f0 e(pointing)),
beam[time, source, channel, station] = |mean of exp(i κ·p) over the station's elements|.

From SAGECal and Kernel-tuning-for-Sagecal.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, Shapes, ceil_div

from ..families.fusion import fused

MOST_ELEMENTS = 512
WAVENUMBER_PER_HERTZ = 2 * np.pi / 299_792_458


def shapes(n_stations: int, n_times: int, n_sources: int, n_channels: int) -> Shapes:
    return dict(
        frequencies=(n_channels,),
        stations=(n_stations, 2),
        positions=(3, None),  # as many as `counts` add up to
        sources=(n_sources, 2),
        pointing=(3,),
        sidereal_degrees=(n_times,),
        counts=(n_stations,),
        beam=(n_times, n_sources, n_channels, n_stations),
    )


op = Operation(
    sizes={"150": dict(n_sources=150)},
    smoke_sizes={"10": dict(n_sources=10)},
    full_sizes={str(count): dict(n_sources=count) for count in (10, 5000, 50_000)},
    edge_sizes=[
        dict(n_stations=1, n_times=1, n_sources=1, n_elements=1),
        dict(n_stations=5, n_times=3, n_sources=29, n_channels=3, n_elements=37),
        dict(n_stations=3, n_times=2, n_sources=7, n_elements=MOST_ELEMENTS),
        dict(n_stations=67, n_times=1, n_sources=3, n_elements=9),
        dict(n_times=1, n_sources=1, n_elements=347),
        dict(n_stations=40, n_times=1, n_sources=2, n_elements=499),
    ],
    defaults=dict(n_stations=61, n_times=20, n_channels=1, n_elements=500),
    # A sine or cosine counts as one operation.
    flops=lambda n_times, n_sources, n_channels, positions: (
        9 * n_times * n_sources * n_channels * positions.shape[1]
    ),
    limit=5e-5,  # phases reach 100 radians, where float32 is spaced 8e-6 apart
    shapes=shapes,
)


def element_counts(rng: Generator, n_stations: int, mean: int) -> Array:
    """Opposite deviations in pairs, so that the total is exact."""
    room = min(mean - 1, MOST_ELEMENTS - mean)
    deviations = rng.normal(0, 5, n_stations // 2).round().clip(-room, room)
    return (mean + np.r_[deviations, -deviations, [0] * (n_stations % 2)]).astype(np.int32)


@op.inputs
def inputs(
    rng: Generator, n_stations: int, n_times: int, n_sources: int, n_channels: int, n_elements: int
) -> Arrays:
    pointing = np.array([0.5, 1, 1.5e8])  # right ascension, declination, frequency
    reals = dict(
        frequencies=rng.uniform(1.2e8, 1.8e8, n_channels),
        stations=rng.normal([0.12, 0.92], 0.01, (n_stations, 2)),  # longitude, latitude
        positions=rng.normal(0, [[15.0], [15.0], [0.1]], (3, n_stations * n_elements)),
        sources=rng.normal(pointing[:2], 0.1, (n_sources, 2)),
        pointing=pointing,
    )
    return dict(
        {name: array.astype(np.float32) for name, array in reals.items()},
        sidereal_degrees=rng.uniform(0, 360, n_times),
        counts=element_counts(rng, n_stations, n_elements),
    )


def wave_vector(
    xp: ModuleType,
    degrees: Array,
    longitude: Array,
    latitude: Array,
    ascension: Array,
    declination: Array,
    frequency: Array,
) -> tuple[Array, Array, Array]:
    hour = degrees * (np.pi / 180) + longitude - ascension
    meridian, pole = xp.cos(declination) * xp.cos(hour), xp.sin(declination)
    wavenumber = frequency * WAVENUMBER_PER_HERTZ
    return (
        wavenumber * (xp.cos(latitude) * pole - xp.sin(latitude) * meridian),
        wavenumber * xp.cos(declination) * xp.sin(hour),
        wavenumber * (xp.sin(latitude) * pole + xp.cos(latitude) * meridian),
    )


def phasor(
    xp: ModuleType, kx: Array, ky: Array, kz: Array, x: Array, y: Array, z: Array
) -> tuple[Array, Array]:
    phase = kx * x + ky * y + kz * z
    return xp.cos(phase), xp.sin(phase)


def broadcast_beam(xp: ModuleType, arrays: Arrays, counts: list[int]) -> Arrays:
    """In the precision of the positions, a station at a time."""
    positions, sources = arrays["positions"], arrays["sources"].T[..., None, None]
    place = arrays["sidereal_degrees"][:, None, None, None], *arrays["stations"].T
    towards_sources = fused(xp, wave_vector)(*place, *sources, arrays["frequencies"][:, None])
    towards_pointing = fused(xp, wave_vector)(*place, *arrays["pointing"][:, None])
    kappa = (xp.stack(towards_sources) - xp.stack(towards_pointing)).astype(positions.dtype)
    beam = xp.empty(kappa.shape[1:], positions.dtype)
    for station, (count, end) in enumerate(zip(counts, np.cumsum(counts).tolist(), strict=True)):
        parts = fused(xp, phasor)(*kappa[..., station, None], *positions[:, end - count : end])
        beam[..., station] = xp.hypot(*(part.sum(axis=-1) for part in parts)) / count
    return dict(beam=beam)


@op.reference(beam=np.float32)
def reference(xp: ModuleType, counts: Array, **arrays: Array) -> Arrays:
    return broadcast_beam(xp, arrays, counts.tolist())


def launch_beam(plan: Plan, beam: Buffer, arrays: dict[str, Buffer], block: int) -> None:
    n_times, n_sources, n_channels, n_stations = beam.shape
    fits = arrays["positions"].shape[1] <= MOST_ELEMENTS * n_stations
    plan.require(fits, f"a station has at most {MOST_ELEMENTS} elements")
    sky = (arrays[name] for name in ("sidereal_degrees", "sources", "frequencies", "pointing"))
    ground = (arrays[name] for name in ("stations", "counts", "positions"))
    extents = n_times, n_sources, n_channels, arrays["positions"].shape[1]
    grid = ceil_div(n_times * n_sources * n_channels, block), n_stations
    plan.launch("array_beam", beam, *sky, *ground, *extents, grid=grid, block=block)


@op.cuda("plain.cu", tune=dict(BLOCK=[256, 32, 64, 128, 512, 1024], SHARED_POSITIONS=[0, 1]))
def plain(plan: Plan, beam: Buffer, BLOCK: int, **arrays: Buffer) -> None:
    """A thread sums one station's elements for one time, source and channel."""
    launch_beam(plan, beam, arrays, BLOCK)


@op.cuda(
    "two_units.cu",
    tune=dict(BLOCK=[64, 128, 256], TEAM=[8, 4], BY_POLYNOMIAL=[2, 1, 3]),
    where=lambda TEAM, BY_POLYNOMIAL: 2 * BY_POLYNOMIAL < TEAM,
)
def two_units(plan: Plan, beam: Buffer, BLOCK: int, **arrays: Buffer) -> None:
    """Most sines come from the special function units. The rest come from polynomials, which
    the float32 units evaluate at the same time."""
    launch_beam(plan, beam, arrays, BLOCK)


@op.baseline(on="gpu")
def cupy_fused(xp: ModuleType, counts: Array, **arrays: Array) -> Callable[[], Arrays]:
    """Fused CuPy expressions in float32, broadcast a station at a time."""
    on_host = counts.tolist()
    return lambda: broadcast_beam(xp, arrays, on_host)
