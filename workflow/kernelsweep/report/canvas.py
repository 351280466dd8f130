"""A figure's frame and files. Margins are estimated from the labels: measuring text is slow."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from kernelsweep.report.formats import shorten
from kernelsweep.report.styles import INK, MUTED, RULE

LETTER = 0.07  # inches: a generous width for one letter of a label
LONGEST_LABEL = 30

_STEPS_BY_SPAN = {2000: (1,), 100: (1, 3), 12: (1, 2, 5), 0: (1, 1.5, 2, 3, 5, 7)}
_STYLE = {
    **sns.axes_style("whitegrid"),
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "legend.fontsize": 9,
    "text.color": INK,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b9c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,
    "grid.color": RULE,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.fonttype": "none",  # text stays text: small files that can be searched and edited
    "svg.hashsalt": "kernelsweep",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


@contextmanager
def canvas(path: Path, width: float, height: float, identifier: str) -> Iterator[Axes]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # The reader's browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(width, height))
        yield figure.add_axes((0, 0, 1, 1))
        FigureCanvasPdf(figure).print_pdf(path.with_suffix(".pdf"), metadata={"CreationDate": None})
        metadata = {"Identifier": identifier, "Date": None, "Creator": None}
        FigureCanvasSVG(figure).print_svg(path, metadata=metadata)


def frame(
    axes: Axes,
    x_label: str,
    y_label: str = "",
    *,
    rows: Sequence[str] = (),
    legend: Sequence[Artist] = (),
    bottom: float = 0.52,
) -> None:
    """Label the axes and make room. `rows` names the categories on the y axis, from the top."""
    width, height = (side / axes.figure.dpi for side in axes.figure.bbox.size)
    left = 0.68
    if rows:
        labels = [shorten(row, LONGEST_LABEL) for row in rows]
        left = 0.2 + LETTER * max(map(len, labels)) + (0.25 if y_label else 0)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
    top = 0.12 + 0.2 * _add_legend(axes, legend, width)
    inner_width, inner_height = width - left - 0.22, height - bottom - top
    axes.set_position((left / width, bottom / height, inner_width / width, inner_height / height))
    axes.set(xlabel=shorten(x_label, 70), ylabel=shorten(y_label, 50))
    axes.xaxis.set_label_coords(0.5, -(bottom - 0.22) / inner_height)
    axes.yaxis.set_label_coords(-(left - 0.2) / inner_width, 0.5)


def key(label: str, **look: Any) -> Line2D:
    """An entry of a legend."""
    look.setdefault("linestyle", "")
    return Line2D([], [], label=shorten(label, LONGEST_LABEL), **look)


def log_axis(axis: Axis, values: Iterable[float], suffix: str = "", pad: float = 0.05) -> None:
    """A logarithmic axis that spans `values`, with a few round ticks."""
    ordered = sorted(values)
    slack = max((ordered[-1] / ordered[0]) ** pad, 1.02)
    low, high = ordered[0] / slack, ordered[-1] * slack
    name = axis.axis_name  # type: ignore[attr-defined]
    axis.axes.set(**{f"{name}scale": "log"})
    axis.set_minor_locator(NullLocator())
    axis.set_ticks(_round_ticks(low, high))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.7g}{suffix}"))
    axis.axes.set(**{f"{name}lim": (low, high)})


def _round_ticks(low: float, high: float) -> list[float]:
    if high / low < 4:
        ticks = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    else:
        steps = next(steps for span, steps in _STEPS_BY_SPAN.items() if high / low > span)
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = [step * 10.0**power for power in powers for step in steps]
    return [tick for tick in ticks if low <= tick <= high]


def _add_legend(axes: Axes, entries: Sequence[Artist], width: float) -> int:
    """Put a legend above the plot, and return its number of lines."""
    if not entries:
        return 0
    entry_width = 0.45 + LETTER * max(len(str(entry.get_label())) for entry in entries)
    lines = math.ceil(len(entries) / max(1, int(width / entry_width)))
    axes.figure.legend(
        handles=entries,
        loc="upper center",
        ncols=math.ceil(len(entries) / lines),
        frameon=False,
        borderaxespad=0.1,
        columnspacing=1.2,
        handletextpad=0.4,
        handlelength=1.8,
        labelspacing=0.4,
    )
    return lines
