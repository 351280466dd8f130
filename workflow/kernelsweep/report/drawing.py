"""Each kind of figure, drawn with seaborn. Importing this takes seconds, so it is put off."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from kernelsweep.report import formats
from kernelsweep.report.canvas import LETTER, canvas, frame, key, log_axis
from kernelsweep.report.figures import Figure
from kernelsweep.report.styles import INK, LOSS, MUTED, Style
from kernelsweep.results.analysis.convergence import Curve
from kernelsweep.results.analysis.sweeps import Grid

Look = dict[str, Any]

_LIMIT: Look = dict(color=INK, linestyle=(0, (1, 2)), linewidth=1.2)
_VERDICTS = {
    "faster": ("faster", INK, "o"),
    "same": ("tie", "#9aa3ae", "s"),
    "slower": ("slower", LOSS, "X"),
}
_MARKS: dict[str, Look] = {
    "winner": dict(marker="*", markersize=11, color=INK, markeredgecolor="white", mew=0.5),
    "default": dict(marker="D", markersize=6, color=INK, markerfacecolor="none"),
    "baseline": dict(marker="|", markersize=17, color=MUTED, mew=2),
}
_UNIT_MARKERS = {"fp32": "o", "fp64": "s", "fp16": "D", "tensor_fp16": "^"}


def draw(figure: Figure, path: Path, identifier: str) -> None:
    """`figure.kind` names one of the functions below."""
    with canvas(path, figure.width, figure.height, identifier) as axes:
        globals()[figure.kind](axes, **figure.data)


def speedups(axes: Axes, points: Sequence[tuple[str, float, str]]) -> None:
    ratios = {name: [point[1] for point in points if point[0] == name] for name, _, _ in points}
    names = sorted(ratios, key=lambda name: -geometric_mean(ratios[name]))
    for verdict, (_, colour, marker) in _VERDICTS.items():
        if own := [(ratio, names.index(name)) for name, ratio, its in points if its == verdict]:
            x, y = zip(*own, strict=True)
            sns.scatterplot(x=x, y=y, color=colour, marker=marker, s=42, zorder=3, ax=axes)
    lows, highs = ([end(ratios[name]) for name in names] for end in (min, max))
    axes.hlines(range(len(names)), lows, highs, color="#b9c0c9", linewidth=1.5)
    axes.axvline(1, color=INK, linewidth=1)
    log_axis(axes.xaxis, [0.9, 1.1, *lows, *highs], "×")
    axes.axvspan(axes.get_xlim()[0], 1, color=LOSS, alpha=0.05, linewidth=0)
    legend = [key(text, color=colour, marker=marker) for text, colour, marker in _VERDICTS.values()]
    frame(axes, "speed-up over the fastest baseline", rows=names, legend=legend)


def roofline(
    axes: Axes,
    points: Sequence[tuple[str, float, float, str]],
    bandwidth: float,
    ceilings: Mapping[str, float],
) -> None:
    names, intensities, rates, units = zip(*points, strict=True)
    scale, prefix = formats.scale_of(max(ceilings.values()))
    x, y = np.array(intensities), np.array(rates) / scale
    markers = {unit: _UNIT_MARKERS.get(unit, "P") for unit in (*ceilings, *units)}
    sns.scatterplot(
        x=x, y=y, style=units, markers=markers, color=INK, s=36, legend=False, zorder=3, ax=axes
    )
    ridges = [ceiling / bandwidth for ceiling in ceilings.values()]
    log_axis(axes.xaxis, [*x, min(ridges) / 4, max(ridges) * 8], pad=0.06)
    log_axis(axes.yaxis, [*y, min(ceilings.values()) / scale, 1.6 * max(ceilings.values()) / scale])
    left, right = axes.get_xlim()
    legend = [key(f"memory {formats.quantity(bandwidth, 'B/s')}", color=MUTED, linestyle="-")]
    for (unit, ceiling), ridge in zip(ceilings.items(), ridges, strict=True):
        heights = np.array([left * bandwidth, ceiling, ceiling]) / scale
        axes.plot([left, ridge, right], heights, color=MUTED, linewidth=1.3)
        text = f"{unit} {formats.quantity(ceiling, 'FLOP/s')}"
        legend.append(key(text, color=INK, marker=markers[unit], markersize=5))
    frame(axes, "arithmetic intensity (FLOP per byte)", f"{prefix}FLOP/s", legend=legend)
    _label_points(axes, names, np.column_stack([x, y]))


def bars(
    axes: Axes, bars: Sequence[tuple[str, float, str, str]], unit: str, limit: float | None
) -> None:
    names, values, notes, colours = zip(*bars, strict=True)
    rows = range(len(names))
    sns.barplot(x=values, y=rows, orient="y", width=0.68, color=INK, errorbar=None, ax=axes)
    for row, patch in enumerate(axes.patches):
        patch.set_facecolor(colours[row])
        axes.annotate(
            notes[row],
            (values[row], row),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            bbox=dict(facecolor="white", linewidth=0, pad=1),
        )
    axes.set_xlim(0, max(max(values) * 1.2, (limit or 0) * 1.04))
    axes.locator_params(axis="x", nbins=6)
    if limit:
        axes.axvline(limit, **_LIMIT)
    frame(axes, unit, rows=names, legend=[key("roofline limit", **_LIMIT)] if limit else [])


def rate_over_size(
    axes: Axes,
    points: Sequence[tuple[str, int, float]],
    sizes: Sequence[str],
    limits: Sequence[float | None],
    unit: str,
    styles: Mapping[str, Style],
) -> None:
    legend = _lines(axes, points, styles)
    for position, limit in enumerate(limits):
        if limit:
            axes.plot([position - 0.3, position + 0.3], [limit, limit], **_LIMIT)
    if any(limits):
        legend.append(key("roofline limit", **_LIMIT))
    highest = max([point[2] for point in points] + [limit or 0 for limit in limits])
    axes.set(xlim=(-0.4, len(sizes) - 0.6), ylim=(0, 1.06 * highest))
    axes.locator_params(axis="y", nbins=6)
    frame(axes, "size", unit, legend=legend, bottom=_name_columns(axes, sizes))


def spread(axes: Axes, rows: Sequence[Mapping[str, Any]]) -> None:
    x = [dot for row in rows for dot in row["dots"]]
    y = np.array([index for index, row in enumerate(rows) for _ in row["dots"]])
    jitter = np.random.default_rng(0).uniform(-0.27, 0.27, len(y))
    for colour in dict.fromkeys(row["colour"] for row in rows):
        own = np.array([rows[index]["colour"] == colour for index in y])
        dots = dict(x=np.array(x)[own], y=(y + jitter)[own])
        sns.scatterplot(**dots, color=colour, s=14, alpha=0.7, linewidth=0, ax=axes)
    legend = []
    for name, look in _MARKS.items():
        if marked := [
            (row["marks"][name], i) for i, row in enumerate(rows) if name in row["marks"]
        ]:
            axes.plot(*np.array(marked).T, linestyle="", **look)
            legend.append(key(name, **look | {"markersize": min(look["markersize"], 11)}))
    for index in range(1, len(rows)):
        if rows[index]["size"] != rows[index - 1]["size"]:
            axes.axhline(index - 0.5, color="#b9c0c9", linewidth=0.8)
    log_axis(axes.xaxis, [*x, *(mark for row in rows for mark in row["marks"].values())], "×")
    axes.grid(False, axis="y")
    labels = [f"{formats.shorten(r['name'], 16)} · {formats.shorten(r['size'], 15)}" for r in rows]
    frame(axes, "time over that of the size's fastest kernel", rows=labels, legend=legend)


def heat_map(axes: Axes, grid: Grid, most_labels: int) -> None:
    values = np.array(grid.slowdowns, dtype=float)
    sns.heatmap(
        values,
        # A floor on the range keeps mere noise from looking like a landscape.
        norm=LogNorm(1, max(np.nanmax(values), 1.5)),
        cmap="mako_r",
        annot=len(grid.columns) <= 12 and len(grid.rows) <= most_labels,
        fmt=".2f" if np.nanmax(values) < 10 and len(grid.columns) <= 9 else ".1f",
        annot_kws=dict(size=9 if len(grid.columns) <= 9 else 7.5),
        cbar=False,
        linewidths=1,
        xticklabels=False,
        yticklabels=False,
        ax=axes,
    )
    axes.grid(False)
    bottom = _name_columns(axes, grid.columns, offset=0.5)
    frame(axes, grid.parameters[1], grid.parameters[0], rows=grid.rows, bottom=bottom)
    shown = slice(None, None, math.ceil(len(grid.rows) / most_labels))
    labels = [label.get_text() for label in axes.get_yticklabels()]
    axes.set_yticks((np.arange(len(labels)) + 0.5)[shown], labels[shown], rotation=0)
    axes.set_ylim(len(labels), 0)


def pareto(
    axes: Axes, points: Sequence[tuple[float, float, bool]], labels: Sequence[str], colour: str
) -> None:
    x, y, _ = zip(*points, strict=True)
    sns.scatterplot(x=x, y=y, color=colour, s=26, ax=axes)
    front = np.array(sorted(point[:2] for point in points if point[2]))
    look: Look = dict(color=INK, marker="o", markerfacecolor="none", linestyle="-", linewidth=1)
    axes.plot(*front.T, **look)
    for axis, values in ((axes.xaxis, x), (axes.yaxis, y)):
        if min(values) > 0:  # a user's metric can be anything
            log_axis(axis, values)
    frame(axes, labels[0], labels[1], legend=[key("Pareto front", **look)])


def convergence(axes: Axes, curves: Sequence[Curve], styles: Mapping[str, Style]) -> None:
    legend = []
    for curve in curves:
        colour, marker, _ = styles[curve.strategy]
        look: Look = dict(color=colour, marker=marker, markersize=4.5, linestyle="-")
        axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.12, linewidth=0)
        sns.lineplot(x=curve.steps, y=curve.mean, estimator=None, markevery=0.2, ax=axes, **look)
        legend.append(key(curve.strategy, **look))
    # The first few guesses are poor whatever the strategy, and would flatten the rest.
    floor = min(curve.low[len(curve.low) // 10] for curve in curves)
    axes.set(xlim=(0, None), ylim=(min(floor, 0.95), 1 + (1 - min(floor, 0.95)) * 0.03))
    axes.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    frame(axes, "configurations tried", "fraction of the optimum", legend=legend)


def history(
    axes: Axes,
    points: Sequence[tuple[str, int, float]],
    states: int,
    unit: str,
    styles: Mapping[str, Style],
) -> None:
    legend = _lines(axes, points, styles)
    log_axis(axes.yaxis, [point[2] for point in points], pad=0.08)
    axes.set_xlim(-0.4, states - 0.6)
    bottom = _name_columns(axes, [str(number + 1) for number in range(states)])
    frame(axes, "state, oldest first", f"winner's time ({unit})", legend=legend, bottom=bottom)


def _lines(
    axes: Axes, points: Sequence[tuple[str, int, float]], styles: Mapping[str, Style]
) -> list[Line2D]:
    """A line through the points of each name. Returns the legend's entries."""
    legend = []
    for name, (colour, marker, baseline) in styles.items():
        look: Look = dict(color=colour, marker=marker, linestyle="--" if baseline else "-")
        x, y = np.array([point[1:] for point in points if point[0] == name]).T
        sns.lineplot(x=x, y=y, estimator=None, markersize=7, ax=axes, **look)
        legend.append(key(name, markersize=5, **look))
    return legend


def _name_columns(axes: Axes, names: Sequence[str], offset: float = 0) -> float:
    """Label the categories on the x axis, slanted if crowded. Returns the margin they need."""
    shown = slice(None, None, math.ceil(len(names) / 20))
    labels = [formats.shorten(name, 22) for name in names][shown]
    longest = LETTER * max(map(len, labels))
    crowded = longest * len(labels) > 4.2
    slant: Look = dict(rotation=30, ha="right", rotation_mode="anchor") if crowded else {}
    axes.set_xticks((np.arange(len(names)) + offset)[shown], labels, **slant)
    return 0.52 + crowded * longest / 2


def _label_points(axes: Axes, names: Sequence[str], points: np.ndarray) -> None:
    """Name each point that has room beside it."""
    dots = axes.transData.transform(points) / axes.figure.dpi
    inside = Bbox(axes.bbox.get_points() / axes.figure.dpi)
    taken = [Bbox([dot - 0.03, dot + 0.03]) for dot in dots]
    for name, point, (x, y) in zip(names, points, dots, strict=True):
        text = formats.shorten(name, 24)
        length = 0.1 + 0.8 * LETTER * len(text)
        for side, rise in ((1, -0.03), (-1, 0.03), (1, -0.11), (-1, 0.11)):
            start = x + 0.07 if side > 0 else x - 0.07 - length
            box = Bbox.from_bounds(start, y + rise - 0.055, length, 0.11)
            if inside.x0 < box.x0 and box.x1 < inside.x1 and not box.count_overlaps(taken):
                taken.append(box)
                place: Look = dict(xytext=(side * 5, rise * 72), ha="left" if side > 0 else "right")
                axes.annotate(
                    text, point, textcoords="offset points", va="center", size=7.5, **place
                )
                break
