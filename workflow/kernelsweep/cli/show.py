"""The stored winners, in the terminal or for another document."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.core.errors import InputError
from kernelsweep.core.paths import RESULTS


def show(
    operation: Annotated[str | None, typer.Argument(help="By default, all.")] = None,
    json: Annotated[bool, typer.Option("--json", help="For a program.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="For a pull request.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="For a paper; needs booktabs.")] = False,
    results: Annotated[Path, typer.Option(help="Such as results/published.")] = RESULTS,
) -> None:
    """Show the winners. For one operation, also the others and which parameters matter."""
    from kernelsweep.cli.commands import flag_edits
    from kernelsweep.config.settings import choose
    from kernelsweep.pipeline.stages.verdict import fault_lines
    from kernelsweep.report import terminal, winners
    from kernelsweep.results.analysis import correctness, standings, sweeps
    from kernelsweep.results.analysis.results import Results
    from kernelsweep.results.analysis.sides import tables_at

    if json + markdown + latex > 1:
        raise InputError("choose one of --json, --markdown and --latex")
    stored = Results.from_tables(tables_at(results))
    if operation:
        stored = stored.of(choose("operation", operation, stored.operations()))
    if results.resolve() == RESULTS.resolve():
        flag_edits(stored.summary)
    contests = standings.find_contests(stored)
    entries = winners.everyone(contests) if operation else winners.winners(contests)
    table, lines = winners.columns(entries), winners.notes(contests)
    if json or markdown or latex:
        write = winners.as_markdown if markdown else winners.as_latex
        print(winners.as_json(entries) if json else write(table, lines))
        return
    if operation:
        lines += winners.parameter_lines(sweeps.find_sweeps(contests, stored.trials))
        lines += winners.losses(contests)
    else:
        table, lines = winners.overview(contests)
    lines += fault_lines(correctness.faults(stored.trials))
    print(terminal.as_text(table, sys.stdout.isatty()) or "No kernel was timed.", *lines, sep="\n")
