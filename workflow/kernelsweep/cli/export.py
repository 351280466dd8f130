"""`kernelsweep export`: results in forms that other programs read."""

import os
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.core.errors import InputError
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import Row


def export(
    operations: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    to: Annotated[Path, typer.Option(help="The folder to write into.")] = Path("exports"),
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="cache, t4, json or header; may be repeated. Default: all."),
    ] = None,
) -> None:
    """Write the sweeps as Kernel Tuner caches and T4, and the winners as JSON and a C header."""
    from kernelsweep.config.settings import choose
    from kernelsweep.results.exchange.exporting import FORMATS, export_results

    typed = [name for each in formats or FORMATS for name in each.split(",")]
    chosen = {choose("format", name, FORMATS) for name in typed}
    for line in export_results(RESULTS, to, operations or [], chosen, flag_edits):
        print(line)


def flag_edits(rows: list[Row]) -> None:
    """Flag the rows of this project whose source in the working tree has changed."""
    from kernelsweep.config.settings import read_settings
    from kernelsweep.results.analysis.results import to_rows
    from kernelsweep.results.outdated import flag_outdated
    from kernelsweep.results.tables import read_table

    try:
        kernels = read_settings().kernels_folder
    except InputError as error:  # the config may be that of a workflow that has ours as a module
        kernels = read_settings(file=Path(os.devnull)).kernels_folder
        typer.echo(f"Looking for changed sources in {kernels}, because of {error}", err=True)
    file = RESULTS / "catalogue.parquet"
    flag_outdated(rows, to_rows("catalogue", read_table(file)) if file.exists() else [], kernels)
