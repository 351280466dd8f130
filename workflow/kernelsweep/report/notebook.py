"""The results in a notebook or a paper's script: trials as a data frame, and the report's plots."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pandas as pd

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.paths import RESULTS
from kernelsweep.report.build import render
from kernelsweep.results.analysis.results import json_object, read_published, read_tables
from kernelsweep.results.locations import SUMMARY, summary_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Names = str | Sequence[str] | None
PLOTS = "speedups roofline implementations rates energy history spread heat-map pareto convergence"
PLACE = ["device", "origin", "operation", "size"]


def trials(operations: Names = None, results: str | PathLike[str] = RESULTS) -> pd.DataFrame:
    """Every trial, with a column for each tuning parameter and each dimension. One whose name is
    taken gets the suffix `_parameter` or `_dimension`."""
    tables = _chosen(Path(results), operation=operations)
    if "trials" not in tables:
        raise InputError(f"{results} has no trials.parquet")
    sizes = tables["summary"].dropna(subset="dimensions").drop_duplicates(PLACE)
    frame = tables["trials"].merge(sizes[[*PLACE, "dimensions"]], how="left", on=PLACE)
    for column, suffix in (("config", "_parameter"), ("dimensions", "_dimension")):
        values = pd.DataFrame(list(map(json_object, frame[column].fillna(""))), frame.index)
        taken = {name: f"{name}{suffix}" for name in values.columns.intersection(frame.columns)}
        frame = frame.join(values.rename(columns=taken).convert_dtypes())
    return frame


def plot(
    kind: str,
    operations: Names = None,
    series: Names = None,
    *,
    sizes: Names = None,
    device: str | None = None,
    inches: tuple[float, float] | None = None,
    results: str | PathLike[str] = RESULTS,
) -> "Figure":
    """A plot of the report, as if the run had had only these operations, sizes and `series`:
    implementations and baselines."""
    from kernelsweep.report.drawing import sheet_of

    if kind not in PLOTS.split():
        raise InputError(unknown_name("plot", kind, PLOTS.split()))
    names = dict(operation=operations, implementation=series, size=sizes, device=device)
    with TemporaryDirectory() as scratch:
        site = render(_chosen(Path(results), **names), Path(scratch), None, is_archive=False)
    found = [
        each
        for stem, each in site.figures.items()
        if stem.endswith(f"-{kind}") or each.kind == kind
    ]
    if not found:
        raise InputError(f"these results have too little for the plot {kind}")
    if len(found) > 1:
        raise InputError(f"{len(found)} plots fit; choose one operation, device, series or size")
    return sheet_of(found[0], inches)


def _chosen(results: Path, **wanted: Names) -> dict[str, pd.DataFrame]:
    """The catalogue keeps every implementation, so that each keeps its colour."""
    folders = [file.parent for file in summary_files(results)]
    tables = read_tables(results) if (results / SUMMARY).exists() else read_published(folders)
    for column, typed in wanted.items():
        names = [typed] if isinstance(typed, str) else typed or []
        known = set(tables["summary"][column])
        for name in set(names) - known:
            raise InputError(unknown_name(column, name, known))
        for name, table in tables.items():
            if names and column in table and (name != "catalogue" or column == "operation"):
                tables[name] = table[table[column].isin(names)]
    return tables
