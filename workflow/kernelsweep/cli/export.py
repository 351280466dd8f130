"""`kernelsweep export`: results in forms that other programs read."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    operations: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    to: Annotated[Path, typer.Option(help="The folder to write into.")] = Path("exports"),
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="cache, t4, json or header; may be repeated. Default: all."),
    ] = None,
) -> None:
    """Write the sweeps as Kernel Tuner caches and T4, and the winners as JSON and a C header."""
    from kernelsweep.exchange.exporting import FORMATS, export_results
    from kernelsweep.paths import RESULTS
    from kernelsweep.settings import choose

    typed = [name for each in formats or FORMATS for name in each.split(",")]
    chosen = {choose("format", name, FORMATS) for name in typed}
    for line in export_results(RESULTS, to, operations or [], chosen):
        print(line)
