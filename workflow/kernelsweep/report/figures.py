"""What each figure shows, as plain data: its digest says whether it must be drawn again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

from kernelsweep.core.device import UNITS
from kernelsweep.core.records import Row
from kernelsweep.report import formats
from kernelsweep.results.analysis import standings
from kernelsweep.results.analysis.results import Results
from kernelsweep.results.analysis.standings import Contest, Work, rate
from kernelsweep.results.analysis.sweeps import Race, SweepResults

WIDTH = 5.4  # inches: a column of a wide page, and still legible on a phone
HEIGHT = 3.5
MOST_DOTS = 150  # in a row of the spread plot
MOST_CELLS = 24  # along a side of a heat map
FARTHEST_LIMIT = 3  # times the best rate; a roofline beyond it would flatten the rest
MOST_RACES = 24  # convergence plots; further sweeps are only in the table

# From the colour-blind-safe schemes of Okabe and Ito, and of Paul Tol. Baselines are grey.
_KERNEL_COLOURS = (
    *("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9"),
    *("#D55E00", "#332288", "#999933", "#882255", "#44AA99"),
)
_BASELINE_COLOURS = ("#4d545e", "#8b939e", "#bcc2ca", "#22262b", "#6c747f")
_KERNEL_MARKERS = ("o", "s", "D")
_BASELINE_MARKERS = ("^", "v", "X", "P", "<", ">")


class Style(NamedTuple):
    colour: str
    marker: str
    baseline: bool


Styles = Mapping[str, Style]
Unit = tuple[float, str]  # its size and its name


@dataclass(frozen=True)
class Figure:
    kind: str  # a function of `drawing`
    data: dict[str, Any]  # its arguments
    height: float = HEIGHT


def styles_of(operation: Results) -> dict[str, Style]:
    """In the order of the declaration, so that all figures and tables agree. Baselines are last."""
    kinds: dict[str, bool] = {}
    for row in (*operation.catalogue, *operation.summary, *operation.trials, *operation.checks):
        if row["implementation"]:
            kinds.setdefault(row["implementation"], row.get("kind") == "baseline")
    kernels = styles_for(name for name in kinds if not kinds[name])
    return kernels | styles_for(filter(kinds.get, kinds), baseline=True)


def styles_for(names: Iterable[str], baseline: bool = False) -> dict[str, Style]:
    colours = _BASELINE_COLOURS if baseline else _KERNEL_COLOURS
    looks = zip(cycle(colours), cycle(_BASELINE_MARKERS if baseline else _KERNEL_MARKERS))
    return {name: Style(*next(looks), baseline) for name in dict.fromkeys(names)}


def speedups(contests: Sequence[Contest]) -> Figure | None:
    points = [(each.operation, each.speedup, each.verdict) for each in contests if each.speedup]
    if not points:
        return None
    return Figure("speedups", dict(points=points), _height_for(len({p[0] for p in points}), 0.19))


def roofline(contests: Sequence[Contest], device: Row | None) -> Figure | None:
    if device is None or not device["bandwidth"]:
        return None
    winners = [lead.shown.winner for lead in standings.leads(contests) if lead.shown.winner]
    points = [
        (row["operation"], row["flops"] / row["bytes"], rate(row, "flops"), row["unit"] or "fp32")
        for row in winners
        if row["flops"] and row["bytes"]
    ]
    used = {"fp32", *(point[3] for point in points)}
    ceilings = {unit: device[unit] for unit in UNITS if unit in used and device[unit]}
    if not points or not ceilings:
        return None
    data = dict(points=points, bandwidth=device["bandwidth"], ceilings=ceilings)
    return Figure("roofline", data, 4.8 if len(points) > 8 else HEIGHT)


def rate_unit(contests: Sequence[Contest], work: Work) -> Unit:
    """One for all of an operation's tables and plots."""
    rates = (rate(row, work) or 0.0 for contest in contests for row in contest.timed)
    scale, prefix = formats.scale_of(max(rates, default=0))
    return scale, prefix + formats.RATE_UNITS[work]


def implementations(
    contest: Contest | None, work: Work, unit: Unit, styles: Styles
) -> Figure | None:
    limit = contest.limit(work) if contest else None
    if contest is None or (len(contest.timed) < 2 and not limit):
        return None
    rates = [(r, rate(r, work) or 0.0, formats.duration(r["time_us"])) for r in contest.timed]
    fastest = max(value for _, value, _ in rates)
    return _bars(
        rates, unit, styles, limit if limit and limit <= FARTHEST_LIMIT * fastest else None
    )


def rate_over_size(contests: Sequence[Contest], work: Work, styles: Styles) -> Figure | None:
    timed = [contest for contest in contests if contest.timed]
    if len(timed) < 2:
        return None
    points = [
        (row["implementation"], position, rate(row, work) or 0.0)
        for position, contest in enumerate(timed)
        for row in contest.timed
    ]
    scale, unit = rate_unit(contests, work)
    farthest = FARTHEST_LIMIT * max(point[2] for point in points)
    limits = [contest.limit(work) for contest in timed]
    data = dict(
        points=[(name, position, value / scale) for name, position, value in points],
        sizes=[contest.size for contest in timed],
        limits={
            position: limit / scale
            for position, limit in enumerate(limits)
            if limit and limit <= farthest
        },
        unit=unit,
        styles={name: styles[name] for name in styles if any(name == p[0] for p in points)},
    )
    return Figure("rate_over_size", data)


def spread(sweeps: Sequence[SweepResults], styles: Styles) -> Figure | None:
    """Times are relative to each size's winner, so that all sizes share an axis."""
    rows = []
    for sweep in sweeps:
        winner, baseline, own = sweep.contest.winner, sweep.contest.baseline, sweep.result
        if not winner or not sweep.times:
            continue
        marks = dict(
            winner=own["time_us"],
            default=own["default_time_us"],
            baseline=baseline and baseline["time_us"],
        )
        rows.append(
            dict(
                size=sweep.contest.size,
                name=sweep.implementation,
                colour=styles[sweep.implementation].colour,
                dots=[time / winner["time_us"] for time in _thinned(sorted(sweep.times.values()))],
                **{name: time / winner["time_us"] for name, time in marks.items() if time},
            )
        )
    if all(len(row["dots"]) < 2 for row in rows):
        return None
    return Figure("spread", dict(rows=rows), _height_for(len(rows), 0.27))


def heat_map(sweep: SweepResults | None) -> Figure | None:
    if sweep is None:
        return None
    grid = sweep.strongest_pair()
    height = min(_height_for(len(grid.rows), 0.34), _height_for(MOST_CELLS, 0.2))
    return Figure("heat_map", dict(grid=grid), height)


def pareto(sweep: SweepResults, styles: Styles) -> Figure | None:
    """In the first two objectives."""
    axes = list(sweep.objectives.items())[:2]
    points = [
        (*values, bool(row["pareto"]))
        for row in sweep.trials
        for values in [[row.get(column) for column, _ in axes]]
        if row["pareto"] is not None and None not in values
    ]
    if len(axes) < 2 or len(points) < 2:
        return None
    labels = [
        f"{formats.heading(column)}: {'more' if sense == 'max' else 'less'} is better"
        for column, sense in axes
    ]
    colour = styles[sweep.implementation].colour
    return Figure("pareto", dict(points=points, labels=labels, colour=colour))


def energy(contest: Contest | None, styles: Styles) -> Figure | None:
    rows = [row for row in contest.timed if row["energy_mj"]] if contest else []
    joules = [(row, row["energy_mj"] * 1e-3, formats.energy(row["energy_mj"])) for row in rows]
    scale, prefix = formats.scale_of(max((value for _, value, _ in joules), default=0))
    return _bars(joules, (scale, f"{prefix}J a call"), styles) if len(rows) > 1 else None


def convergence(race: Race, styles: Styles) -> Figure:
    used = {curve.strategy: styles[curve.strategy] for curve in race.curves}
    return Figure("convergence", dict(curves=race.curves, styles=used), HEIGHT + 0.05 * len(used))


def history(states: Sequence[Mapping[str, Row]]) -> Figure | None:
    points = [
        (size, position, row["time_us"])
        for position, state in enumerate(states)
        for size, row in state.items()
        if row["time_us"]
    ]
    if not points:
        return None
    scale, prefix = formats.scale_of(min(point[2] for point in points) * 1e-6)
    data = dict(
        points=[(size, position, time * 1e-6 / scale) for size, position, time in points],
        states=len(states),
        unit=f"{prefix}s",
        styles=styles_for(point[0] for point in points),
    )
    return Figure("history", data)


def _height_for(rows: int, pitch: float) -> float:
    return round(0.95 + max(rows, 2) * pitch, 2)


def _bars(
    values: Sequence[tuple[Row, float, str]], unit: Unit, styles: Styles, limit: float | None = None
) -> Figure:
    """Each row comes with the length of its bar and the note beside it."""
    scale, name = unit
    bars = [
        (row["implementation"], value / scale, note, styles[row["implementation"]].colour)
        for row, value, note in values
    ]
    data = dict(bars=bars, unit=name, limit=limit and limit / scale)
    return Figure("bars", data, _height_for(len(bars), 0.36))


def _thinned(ordered: list[float]) -> list[float]:
    """Evenly spaced ranks, both ends included: the same distribution in fewer dots."""
    if len(ordered) <= MOST_DOTS:
        return ordered
    return [ordered[rank * (len(ordered) - 1) // (MOST_DOTS - 1)] for rank in range(MOST_DOTS)]
