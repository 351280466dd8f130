"""One colour and marker for each implementation, the same in every figure and table."""

from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple

from kernelsweep.results.analysis.results import Results

INK, MUTED, RULE, LOSS = "#1b2430", "#66707d", "#e3e7ec", "#b3261e"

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


def styles_of(operation: Results) -> dict[str, Style]:
    """In the order of the declaration, so that all devices agree. Baselines come last."""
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
