"""The visibilities that a radio telescope would see of point sources. Each row is a pair of
stations (p, q) at one time, with a baseline (u, v, w). For a source in the direction (l, m, n),
let ψ = 2π (ul + vm + wn) and h = ψ bandwidth / 2. At each channel's frequency f,

    V = the sum over the sources of I |sin(h) / h| beam[p] beam[q] exp(iψf).

With one channel, I is the source's flux S. With several, I = S0 exp(a1 r + a2 r² + a3 r³), where
r = ln(f / f0). The output for a channel and row is (Re V, Im V, 0, 0, 0, 0, Re V, Im V).

From SAGECal and Kernel-tuning-for-Sagecal.
"""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, Shapes, ceil_div

from ..families.fusion import fused


def shapes(n_stations: int, n_times: int, n_sources: int, n_channels: int) -> Shapes:
    rows = n_stations * (n_stations - 1) // 2 * n_times
    return dict(
        baselines=(3, rows),
        frequencies=(n_channels,),
        bandwidth=(1,),
        beam=(n_times, n_sources, n_channels, n_stations),
        sources=(9, n_sources),
        pairs=(rows, 2),
        visibilities=(n_channels, rows, 8),
    )


op = Operation(
    sizes={"1": dict(n_channels=1), "10": dict(n_channels=10)},
    smoke_sizes={"small": dict(n_channels=2, n_times=8, n_sources=30)},
    full_sizes={"100": dict(n_channels=100)},
    edge_sizes=[
        dict(n_stations=2, n_times=1, n_sources=1, n_channels=1),
        dict(n_stations=9, n_times=3, n_sources=37, n_channels=1),
        dict(n_stations=7, n_times=2, n_sources=150, n_channels=7, spectra="curved"),
        dict(n_stations=3, n_times=2, n_sources=1030, n_channels=2, spectra="curved"),
    ],
    defaults=dict(n_stations=61, n_times=20, n_sources=150, spectra="flat"),
    # A sine or cosine counts as one operation.
    flops=lambda n_sources, n_channels, pairs: len(pairs) * n_sources * (10 + 10 * n_channels),
    limit=1e-4,  # phases reach 400 radians, where float32 is spaced 3e-5 apart
    shapes=shapes,
)


@op.inputs
def inputs(
    rng: Generator, n_stations: int, n_times: int, n_sources: int, n_channels: int, spectra: str
) -> Arrays:
    def positive(*shape: int, deviation: float = 1) -> Array:
        return 1e-6 + np.abs(rng.normal(0, deviation, shape))

    # Flat spectra would hide mistakes in the spectral terms; curved ones overflow near 0 Hz.
    is_curved = spectra == "curved"
    lowest = 0.5 if is_curved else 0
    slopes = (
        rng.normal(0, 0.3, (3, n_sources)) if is_curved else positive(3, n_sources, deviation=1e-5)
    )
    pairs = np.tile(np.transpose(np.triu_indices(n_stations, 1)), (n_times, 1))
    directions = rng.standard_normal((3, n_sources))
    directions[:, 0] = 0  # the phase centre, where h = 0
    reals = dict(
        baselines=rng.standard_normal((3, len(pairs))),
        frequencies=lowest + positive(n_channels),
        bandwidth=positive(1),
        beam=rng.standard_normal((n_times, n_sources, n_channels, n_stations)),
        # The rows l, m, n, S, S0, f0, a1, a2, a3.
        sources=np.vstack(
            [directions, positive(2, n_sources), lowest + positive(n_sources), slopes]
        ),
    )
    arrays = {name: array.astype(np.float32) for name, array in reals.items()}
    return dict(arrays, pairs=pairs.astype(np.int32))


def spectrum(
    xp: ModuleType, f: Array, s0: Array, f0: Array, a1: Array, a2: Array, a3: Array
) -> Array:
    r = xp.log(f / f0)
    return s0 * xp.exp(a1 * r + a2 * r * r + a3 * r * r * r)


def term(
    xp: ModuleType,
    f: Array,
    bandwidth: Array,
    intensity: Array,
    at_p: Array,
    at_q: Array,
    *vectors: Array,
) -> tuple[Array, Array]:
    u, v, w, east, north, up = vectors
    psi = 2 * np.pi * (u * east + v * north + w * up)
    h = psi * bandwidth / 2
    amplitude = intensity * xp.where(h == 0, 1, xp.abs(xp.sin(h) / h)) * at_p * at_q
    return amplitude * xp.cos(psi * f), amplitude * xp.sin(psi * f)


@op.reference(visibilities=np.float32)
def reference(
    xp: ModuleType,
    baselines: Array,
    pairs: Array,
    frequencies: Array,
    bandwidth: Array,
    beam: Array,
    sources: Array,
) -> Arrays:
    n_times, n_sources, n_channels, n_stations = beam.shape
    times = xp.arange(len(pairs)) // (len(pairs) // n_times)
    gain_rows = times * n_stations + pairs.T
    visibilities = xp.zeros((n_channels, len(pairs), 8), beam.dtype)
    for channel, f in enumerate(frequencies[:, None]):
        intensity = sources[3] if n_channels == 1 else fused(xp, spectrum)(f, *sources[4:])
        gains = (
            beam[:, :, channel].transpose(0, 2, 1).reshape(-1, n_sources).take(gain_rows, axis=0)
        )
        parts = fused(xp, term)(
            f, bandwidth, intensity, *gains, *baselines[..., None], *sources[:3]
        )
        for position, part in enumerate(parts):
            visibilities[channel, :, position::6] = part.sum(axis=1, keepdims=True)
    return dict(visibilities=visibilities)


def arguments(arrays: dict[str, Buffer]) -> list[Buffer | int]:
    names = "visibilities", "baselines", "pairs", "frequencies", "bandwidth", "beam", "sources"
    return [*(arrays[name] for name in names), arrays["pairs"].shape[0], *arrays["beam"].shape[:2]]


@op.cuda("plain.cu", tune=dict(BLOCK=[128, 32, 64, 256, 512], TEAM=[1, 8, 32]))
def plain(
    plan: Plan, n_channels: int, n_stations: int, BLOCK: int, TEAM: int, **arrays: Buffer
) -> None:
    """One thread, or a team that shares the sources, for each row and channel."""
    grid = ceil_div(arrays["pairs"].shape[0] * TEAM, BLOCK), n_channels
    plan.launch("predict", *arguments(arrays), n_channels, n_stations, grid=grid, block=BLOCK)


@op.cuda("channels.cu", tune=dict(CHANNELS=[5, 10], ROWS=[64, 96], SPLIT=[2, 3, 5]))
def channels(
    plan: Plan,
    n_channels: int,
    n_stations: int,
    CHANNELS: int,
    ROWS: int,
    SPLIT: int,
    **arrays: Buffer,
) -> None:
    """A thread reuses a source's geometry for several channels, and a block of rows shares the
    source's spectrum."""
    together = min(CHANNELS, n_channels)
    grid = ceil_div(arrays["pairs"].shape[0], ROWS), ceil_div(n_channels, together)
    kernel = f"predict<{together}, {n_channels}, {n_stations}>"
    plan.launch(kernel, *arguments(arrays), grid=grid, block=(ROWS, SPLIT))


@op.baseline(on="gpu")
def cupy_fused(
    xp: ModuleType,
    baselines: Array,
    pairs: Array,
    frequencies: Array,
    bandwidth: Array,
    beam: Array,
    sources: Array,
) -> Arrays:
    """Gathers and a fused CuPy expression in float32, broadcast a channel at a time."""
    return reference(xp, baselines, pairs, frequencies, bandwidth, beam, sources)
