"""What each figure shows, as plain data: its digest says whether it must be drawn again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelsweep.analysis import standings
from kernelsweep.analysis.convergence import Race
from kernelsweep.analysis.history import History
from kernelsweep.analysis.standings import Contest, Work, limit_rate, rate
from kernelsweep.analysis.sweeps import Sweep
from kernelsweep.device import UNITS
from kernelsweep.records import Row
from kernelsweep.report import formats
from kernelsweep.report.styles import Style, strategy_styles

Styles = Mapping[str, Style]

WIDTH = 5.4  # inches: a column of a wide page, and still legible on a phone
HEIGHT = 3.5
MOST_DOTS = 150  # in a row of the spread plot
MOST_CELLS = 24  # along a side of a heat map
MOST_RACES = 24  # convergence plots; further sweeps are only in the table


@dataclass(frozen=True)
class Figure:
    kind: str  # a function of `drawing`
    data: dict[str, Any]  # its arguments
    height: float = HEIGHT
    width: float = WIDTH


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


def ladder(contest: Contest, work: Work, styles: Styles) -> Figure | None:
    rows = _in_ladder_order(contest.timed, styles)
    limit = limit_rate(contest.winner, work) if contest.winner else None
    if len(rows) < 2 and not limit:
        return None
    scale, unit = _rate_unit(rows, work)
    bars = [
        (
            row["implementation"],
            (rate(row, work) or 0.0) / scale,
            formats.duration(row["time_us"]),
            styles[row["implementation"]].colour,
        )
        for row in rows
    ]
    data = dict(bars=bars, unit=unit, limit=limit and limit / scale)
    return Figure("bars", data, _height_for(len(bars), 0.36))


def rate_over_size(contests: Sequence[Contest], work: Work, styles: Styles) -> Figure | None:
    timed = [contest for contest in contests if contest.timed]
    if len(timed) < 2:
        return None
    rows = _in_ladder_order([row for contest in timed for row in contest.timed], styles)
    scale, unit = _rate_unit(rows, work)
    limits = [limit_rate(each.winner, work) if each.winner else None for each in timed]
    sizes = [contest.size for contest in timed]
    data = dict(
        points=[
            (row["implementation"], sizes.index(row["size"]), (rate(row, work) or 0.0) / scale)
            for row in rows
        ],
        sizes=sizes,
        limits=[limit and limit / scale for limit in limits],
        unit=unit,
        styles={row["implementation"]: styles[row["implementation"]] for row in rows},
    )
    return Figure("rate_over_size", data)


def spread(sweeps: Sequence[Sweep], styles: Styles) -> Figure | None:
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
                marks={name: time / winner["time_us"] for name, time in marks.items() if time},
            )
        )
    if all(len(row["dots"]) < 2 for row in rows):
        return None
    return Figure("spread", dict(rows=rows), _height_for(len(rows), 0.27))


def heat_map(sweep: Sweep) -> Figure | None:
    grid = sweep.strongest_pair()
    if grid is None:
        return None
    height = min(_height_for(len(grid.rows), 0.34), _height_for(MOST_CELLS, 0.2))
    return Figure("heat_map", dict(grid=grid, most_labels=MOST_CELLS), height)


def pareto(sweep: Sweep, styles: Styles) -> Figure | None:
    """In the first two objectives."""
    axes = list(sweep.objectives.items())[:2]
    points = [
        (*values, bool(row["pareto"]))
        for row in sweep.trials
        for values in [[row.get(column) for column, _ in axes]]
        if row.get("pareto") is not None and None not in values
    ]
    if len(axes) < 2 or len(points) < 2:
        return None
    labels = [
        f"{formats.heading(column)}: {'more' if sense == 'max' else 'less'} is better"
        for column, sense in axes
    ]
    colour = styles[sweep.implementation].colour
    return Figure("pareto", dict(points=points, labels=labels, colour=colour))


def energy(contest: Contest, styles: Styles) -> Figure | None:
    rows = _in_ladder_order([row for row in contest.timed if row["energy_mj"]], styles)
    if len(rows) < 2:
        return None
    scale, prefix = formats.scale_of(max(row["energy_mj"] for row in rows) * 1e-3)
    bars = [
        (
            row["implementation"],
            row["energy_mj"] * 1e-3 / scale,
            formats.energy(row["energy_mj"]),
            styles[row["implementation"]].colour,
        )
        for row in rows
    ]
    data = dict(bars=bars, unit=f"{prefix}J a call", limit=None)
    return Figure("bars", data, _height_for(len(bars), 0.36))


def convergence(race: Race, styles: Styles) -> Figure:
    used = {curve.strategy: styles[curve.strategy] for curve in race.curves}
    return Figure("convergence", dict(curves=race.curves, styles=used), HEIGHT + 0.05 * len(used))


def history(past: History) -> Figure | None:
    points = [
        (size, position, row["time_us"])
        for position, state in enumerate(past.states)
        for size, row in state.items()
        if row["time_us"]
    ]
    if not points:
        return None
    scale, prefix = formats.scale_of(min(point[2] for point in points) * 1e-6)
    data = dict(
        points=[(size, position, time * 1e-6 / scale) for size, position, time in points],
        states=len(past.states),
        unit=f"{prefix}s",
        styles=strategy_styles(point[0] for point in points),
    )
    return Figure("history", data)


def _height_for(rows: int, pitch: float) -> float:
    return round(0.95 + max(rows, 2) * pitch, 2)


def _in_ladder_order(rows: Sequence[Row], styles: Styles) -> list[Row]:
    order = list(styles)
    return sorted(rows, key=lambda row: order.index(row["implementation"]))


def _rate_unit(rows: Sequence[Row], work: Work) -> tuple[float, str]:
    scale, prefix = formats.scale_of(max(rate(row, work) or 0.0 for row in rows))
    return scale, prefix + formats.RATE_UNITS[work]


def _thinned(ordered: list[float]) -> list[float]:
    """Evenly spaced ranks, both ends included: the same distribution in fewer dots."""
    if len(ordered) <= MOST_DOTS:
        return ordered
    return [ordered[rank * (len(ordered) - 1) // (MOST_DOTS - 1)] for rank in range(MOST_DOTS)]
