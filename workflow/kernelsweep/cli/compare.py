"""`kernelsweep compare`: the regression gate."""

import math
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.cli.export import flag_edits
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic
from kernelsweep.core.paths import RESULTS
from kernelsweep.results.analysis.noise import DEFAULT_THRESHOLD

_SIDE = "A summary.parquet, or a results folder."


def compare(
    old: Annotated[Path, typer.Argument(help=_SIDE)],
    new: Annotated[Path, typer.Argument(help=_SIDE)],
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="The least change in time that counts.")
    ] = f"{DEFAULT_THRESHOLD:.0%}",
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write Markdown for a pull request.")
    ] = None,
) -> None:
    """Say faster, slower or same for each row of two runs.

    Exits 1 if a kernel is slower or a row is no longer right, and otherwise 2 if a new row is
    outdated or nothing can be compared.
    """
    from kernelsweep.report import changes
    from kernelsweep.results.analysis import comparison
    from kernelsweep.results.locations import SUMMARY

    share = _share(threshold)
    if markdown and (markdown.is_dir() or markdown.suffix == ".parquet"):
        raise InputError(f"--markdown: {markdown} is a folder or a table; name a .md file")
    sides = comparison.read_summary(old), comparison.read_summary(new)
    is_here = new.resolve() in (RESULTS.resolve(), (RESULTS / SUMMARY).resolve())
    result = comparison.compare(*sides, share, flag_edits if is_here else None)
    if markdown:
        with atomic(markdown) as partial:
            partial.write_text(changes.markdown(result), encoding="utf-8")
    typer.echo(changes.plain_text(result))
    raise typer.Exit(result.exit_status)


def _share(typed: str) -> float:
    try:
        percent = float(typed.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise InputError(f"--threshold: {typed!r} is not a percentage such as 5%")
    if 0 < percent < 1 and "%" not in typed:
        raise InputError(
            f"--threshold: {typed} is ambiguous; write {percent:.3g}% or {percent:.1%}"
        )
    return percent / 100
