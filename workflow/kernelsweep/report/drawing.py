"""Each kind of figure, drawn with seaborn. Importing this takes seconds, so it is put off."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.style
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure as Sheet
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Bbox

from kernelsweep.report import formats
from kernelsweep.report.figures import MOST_CELLS, WIDTH, Figure, Styles
from kernelsweep.results.analysis.sweeps import Curve, Grid

Look = dict[str, Any]
Points = Sequence[tuple[str, int, float]]  # the name of a line, a column and a height

INK, MUTED, RULE, LOSS = "#1b2430", "#66707d", "#e3e7ec", "#b3261e"
LETTER = 0.07  # inches: a generous width for one letter of a label
LONGEST_LABEL = 30

_STEPS_BY_SPAN = {2000: (1,), 100: (1, 3), 12: (1, 2, 5), 4: (1, 1.5, 2, 3, 5, 7)}
_STYLE = {
    **sns.axes_style("whitegrid"),
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "text.color": INK,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b9c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.fonttype": "none",  # text stays text: small files that can be searched and edited
    "svg.hashsalt": "kernelsweep",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_LIMIT: Look = dict(color=INK, linestyle=(0, (1, 2)), linewidth=1.2, label="roofline limit")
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
_UNIT_MARKERS = {"fp32": "o", "fp64": "s", "fp16": "D", "tensor_fp16": "^", "tensor_fp8": "v"}


def sheet_of(figure: Figure, inches: tuple[float, float] | None = None) -> Sheet:
    """`figure.kind` names one of the functions below. What they give a label is in the legend."""
    with matplotlib.style.context(["default", _STYLE]):
        sheet = Sheet(figsize=inches or (WIDTH, figure.height), layout="constrained")
        globals()[figure.kind](sheet.add_subplot(), **figure.data)
    return sheet


def draw(figure: Figure, path: Path, identifier: str) -> None:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        sheet = sheet_of(figure)
        FigureCanvasPdf(sheet).print_pdf(path.with_suffix(".pdf"), metadata={"CreationDate": None})
        sheet.set_layout_engine("none")  # measuring text is slow, and once is enough
        metadata = {"Identifier": identifier, "Date": None, "Creator": None}
        FigureCanvasSVG(sheet).print_svg(path, metadata=metadata)


def speedups(axes: Axes, points: Sequence[tuple[str, float, str]]) -> None:
    ratios = {name: [point[1] for point in points if point[0] == name] for name, _, _ in points}
    names = sorted(ratios, key=lambda name: -geometric_mean(ratios[name]))
    for verdict, (label, colour, marker) in _VERDICTS.items():
        own = [(ratio, names.index(name)) for name, ratio, its in points if its == verdict]
        axes.plot(
            *np.reshape(own, (-1, 2)).T, marker, color=colour, ms=8, mec="w", mew=0.5, label=label
        )
    lows, highs = ([end(ratios[name]) for name in names] for end in (min, max))
    axes.hlines(range(len(names)), lows, highs, color="#b9c0c9", linewidth=1.5, zorder=1)
    axes.axvline(1, color=INK, linewidth=1, zorder=1)
    _log_axis(axes, "x", [0.9, 1.1, *lows, *highs], "×")
    axes.axvspan(axes.get_xlim()[0], 1, color=LOSS, alpha=0.05, linewidth=0)
    _name_rows(axes, names)
    _label(axes, "speed-up over the fastest baseline")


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
    roofs = [ceiling / scale for ceiling in ceilings.values()]
    _log_axis(axes, "x", [*x, min(ridges) / 4, max(ridges) * 8])
    _log_axis(axes, "y", [*y, min(roofs), 1.6 * max(roofs)])
    left, right = axes.get_xlim()
    axes.plot([], color=MUTED, label=f"memory {formats.quantity(bandwidth, 'B/s')}")
    for unit, ridge, roof in zip(ceilings, ridges, roofs, strict=True):
        axes.plot([left, ridge, right], [roof * left / ridge, roof, roof], color=MUTED, lw=1.3)
        label = f"{unit} {formats.quantity(ceilings[unit], 'FLOP/s')}"
        axes.plot([], markers[unit], color=INK, markersize=5, label=label)
    _label(axes, "arithmetic intensity (FLOP per byte)", f"{prefix}FLOP/s")
    _label_points(axes, names, np.column_stack([x, y]))


def bars(
    axes: Axes, bars: Sequence[tuple[str, float, str, str]], unit: str, limit: float | None
) -> None:
    names, values, notes, colours = zip(*bars, strict=True)
    drawn = axes.barh(range(len(names)), values, height=0.68, color=colours)
    axes.bar_label(drawn, notes, padding=4, bbox=dict(facecolor="white", linewidth=0, pad=1))
    axes.set_xlim(0, max(max(values) * 1.2, (limit or 0) * 1.04))
    axes.locator_params(axis="x", nbins=6)
    axes.grid(False, axis="y")
    if limit:
        axes.axvline(limit, **_LIMIT)
    _name_rows(axes, names)
    _label(axes, unit)


def rate_over_size(
    axes: Axes,
    points: Points,
    sizes: Sequence[str],
    limits: Mapping[int, float],
    unit: str,
    styles: Styles,
) -> None:
    _lines(axes, points, sizes, styles)
    if limits:
        columns = np.array(list(limits))
        axes.hlines(list(limits.values()), columns - 0.3, columns + 0.3, **_LIMIT)
    axes.set_ylim(0, 1.06 * axes.dataLim.ymax)
    axes.locator_params(axis="y", nbins=6)
    _label(axes, "size", unit)


def spread(axes: Axes, rows: Sequence[Mapping[str, Any]]) -> None:
    random = np.random.default_rng(0)
    for index, row in enumerate(rows):
        y = index + random.uniform(-0.27, 0.27, len(row["dots"]))
        axes.scatter(row["dots"], y, color=row["colour"], s=14, alpha=0.7, linewidth=0)
        if index and row["size"] != rows[index - 1]["size"]:
            axes.axhline(index - 0.5, color="#b9c0c9", linewidth=0.8)
    for name, look in _MARKS.items():
        if marked := [(row[name], index) for index, row in enumerate(rows) if name in row]:
            axes.plot(*np.array(marked).T, linestyle="", label=name, **look)
    _log_axis(axes, "x", axes.dataLim.intervalx.tolist(), "×")
    axes.grid(False, axis="y")
    labels = [f"{formats.shorten(r['name'], 16)} · {formats.shorten(r['size'], 15)}" for r in rows]
    _name_rows(axes, labels)
    _label(axes, "time over that of the size's fastest kernel")


def heat_map(axes: Axes, grid: Grid) -> None:
    values = np.array(grid.slowdowns, dtype=float)
    worst = max(np.nanmax(values), 1.5)  # or mere noise would look like a landscape
    sns.heatmap(
        values,
        norm=LogNorm(1, worst),
        cmap="mako_r",
        annot=len(grid.columns) <= 12 and len(grid.rows) <= MOST_CELLS,
        fmt=".2f" if np.nanmax(values) < 10 and len(grid.columns) <= 9 else ".1f",
        annot_kws=dict(size=9 if len(grid.columns) <= 9 else 7.5, in_layout=False),
        cbar_kws=dict(label="time over the best", ticks=np.geomspace(1, worst, 4), format="%.2f×"),
        linewidths=1,
        xticklabels=False,
        yticklabels=False,
        ax=axes,
    )
    axes.grid(False)
    axes.figure.axes[-1].minorticks_off()
    _name_columns(axes, grid.columns, offset=0.5)
    _name_rows(axes, grid.rows, offset=0.5, step=math.ceil(len(grid.rows) / MOST_CELLS))
    _label(axes, grid.parameters[1], grid.parameters[0])


def pareto(
    axes: Axes, points: Sequence[tuple[float, float, bool]], labels: Sequence[str], colour: str
) -> None:
    x, y, _ = zip(*points, strict=True)
    sns.scatterplot(x=x, y=y, color=colour, s=26, ax=axes)
    front = np.array(sorted(point[:2] for point in points if point[2]))
    axes.plot(*front.T, "o-", color=INK, markerfacecolor="none", lw=1, label="Pareto front")
    for axis, values in (("x", x), ("y", y)):
        if min(values) > 0:  # a user's metric can be anything
            _log_axis(axes, axis, values)
    _label(axes, *labels)


def convergence(axes: Axes, curves: Sequence[Curve], styles: Styles) -> None:
    for curve in curves:
        colour, marker, _ = styles[curve.strategy]
        look: Look = dict(color=colour, marker=marker, markersize=4.5, markevery=0.2)
        axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.12, linewidth=0)
        axes.plot(curve.steps, curve.mean, label=_key(curve.strategy), **look)
    # The first few guesses are poor whatever the strategy, and would flatten the rest.
    floor = min(curve.low[len(curve.low) // 10] for curve in curves)
    axes.set(xlim=(0, None), ylim=(min(floor, 0.95), 1 + (1 - min(floor, 0.95)) * 0.03))
    axes.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    _label(axes, "configurations tried", "fraction of the optimum")


def history(axes: Axes, points: Points, states: int, unit: str, styles: Styles) -> None:
    _lines(axes, points, [str(number + 1) for number in range(states)], styles)
    _log_axis(axes, "y", [point[2] for point in points])
    _label(axes, "state, oldest first", f"winner's time ({unit})")


def _lines(axes: Axes, points: Points, columns: Sequence[str], styles: Styles) -> None:
    """A line through the points of each name."""
    for name, (colour, marker, baseline) in styles.items():
        look: Look = dict(color=colour, marker=marker, linestyle="--" if baseline else "-")
        x, y = np.array([point[1:] for point in points if point[0] == name]).T
        sns.lineplot(x=x, y=y, estimator=None, label=_key(name), legend=False, ax=axes, **look)
    axes.set_xlim(-0.4, len(columns) - 0.6)
    _name_columns(axes, columns)


def _key(name: str) -> str:
    """A name as a legend shows it. Without the space, one that starts with _ would be left out."""
    return f" {formats.shorten(name, LONGEST_LABEL)}"


def _label(axes: Axes, x_label: str, y_label: str = "") -> None:
    """Name the axes, and put the legend above them in as few lines as it fits."""
    axes.set(xlabel=formats.shorten(x_label, 70), ylabel=formats.shorten(y_label, 50))
    if labels := axes.get_legend_handles_labels()[1]:
        entry_width = 0.45 + LETTER * max(map(len, labels))
        lines = math.ceil(
            len(labels) / max(int(axes.figure.figure.get_figwidth() / entry_width), 1)
        )
        spacing: Look = dict(columnspacing=1.2, handletextpad=0.4, borderaxespad=0.1)
        ncols = math.ceil(len(labels) / lines)
        axes.figure.legend(loc="outside upper center", ncols=ncols, **spacing)


def _log_axis(axes: Axes, name: str, values: Sequence[float], suffix: str = "") -> None:
    """A logarithmic axis that spans `values`, with a few round ticks."""
    slack = max((max(values) / min(values)) ** 0.06, 1.02)
    low, high = min(values) / slack, max(values) * slack
    axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
    axis = axes.xaxis if name == "x" else axes.yaxis
    steps = next((steps for span, steps in _STEPS_BY_SPAN.items() if high / low > span), None)
    even = MaxNLocator(6, steps=[1, 2, 5, 10])
    axis.set_major_locator(LogLocator(subs=steps, numticks=20) if steps else even)
    axis.set_major_formatter(f"{{x:,.7g}}{suffix}")
    axis.minorticks_off()


def _name_rows(axes: Axes, names: Sequence[str], offset: float = 0, step: int = 1) -> None:
    """Label the categories on the y axis, from the top."""
    labels = [formats.shorten(name, LONGEST_LABEL) for name in names]
    axes.set_yticks(np.arange(0, len(names), step) + offset, labels[::step])
    axes.set_ylim(len(names) - 0.5 + offset, offset - 0.5)


def _name_columns(axes: Axes, names: Sequence[str], offset: float = 0) -> None:
    """Label the categories on the x axis, slanted if crowded."""
    step = math.ceil(len(names) / 20)
    labels = [formats.shorten(name, 22) for name in names[::step]]
    crowded = LETTER * max(map(len, labels)) * len(labels) > 4.2
    slant: Look = dict(rotation=30, ha="right", rotation_mode="anchor") if crowded else {}
    axes.set_xticks(np.arange(0, len(names), step) + offset, labels, **slant)


def _label_points(axes: Axes, names: Sequence[str], points: np.ndarray) -> None:
    """Name each point that has room beside it, with a line that says which it is."""
    axes.figure.figure.draw_without_rendering()  # settles the layout
    dots = axes.transData.transform(points) / axes.figure.dpi
    inside = Bbox(axes.bbox.get_points() / axes.figure.dpi)
    taken = [Bbox([dot - 0.03, dot + 0.03]) for dot in dots]
    for name, point, (x, y) in zip(names, points, dots, strict=True):
        text = formats.shorten(name, 24)
        length = 0.1 + 0.8 * LETTER * len(text)
        for side, rise in itertools.product((1, -1), (0, -0.13, 0.13, -0.26, 0.26)):
            start = x + 0.14 if side > 0 else x - 0.14 - length
            box = Bbox.from_bounds(start, y + rise - 0.055, length, 0.11)
            ends = np.array([[start, y + rise], [start + length, y + rise]])
            gaps = np.linalg.norm(dots[:, None] - ends, axis=2).min(axis=1)
            if (
                inside.contains(*box.p0)
                and inside.contains(*box.p1)
                and not box.count_overlaps(taken)
                and (dots[gaps.argmin()] == (x, y)).all()  # or it would seem to be another's
            ):
                taken.append(box)
                place: Look = dict(
                    xytext=(side * 11, rise * 72), ha="left" if side > 0 else "right"
                )
                line = dict(arrowstyle="-", color=MUTED, lw=0.6, shrinkA=0, relpos=(side < 0, 0.5))
                axes.annotate(
                    text,
                    point,
                    textcoords="offset points",
                    va="center",
                    size=7.5,
                    arrowprops=line,
                    **place,
                )
                break
