"""The commands for CI: `check` and `compare`. Each imports what is slow to load when it runs."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelsweep.cli.commands import flag_edits
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic
from kernelsweep.core.paths import RESULTS
from kernelsweep.results.analysis.noise import DEFAULT_THRESHOLD

DEFAULT_SECONDS = 60.0

Settings = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="A key of the config; may be repeated."),
]


def check(
    operations: Annotated[
        list[str] | None, typer.Argument(help="By default, the config's.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a row for each configuration.")
    ] = None,
    config: Settings = None,
) -> None:
    """Verify configurations at every size, without timing them. Without a GPU, compile the CUDA.

    Exits 1 on a fault, and 2 if nothing could be checked.
    """
    from kernelsweep.cli import foreground
    from kernelsweep.cli import junit as junit_format

    _require_suffix("--junit", junit, ".xml")
    _require_suffix("--json", json, ".json")
    results = foreground.verify(_overrides(operations or [], config or []))
    _write(junit, junit_format.junit_text(results))
    _write(json, foreground.json_text(results))
    typer.echo(foreground.tally(results))
    if any(each.failures for each in results):
        raise typer.Exit(1)
    raise typer.Exit(0 if any(each.passes for each in results) else 2)


def compare(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="OLD NEW | [OPERATION]...",
            help="Two results or summaries, each with any @TAG. With --against, operations.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="REVISION", help="Time the working tree in turns with this commit."),
    ] = None,
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="The least change in time that counts.")
    ] = f"{DEFAULT_THRESHOLD:.0%}",
    seconds: Annotated[
        float, typer.Option(min=0, help="With --against: the longest to sample one row.")
    ] = DEFAULT_SECONDS,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write Markdown for a pull request.")
    ] = None,
    config: Settings = None,
) -> None:
    """Say faster, slower or same for each row: of two runs, or against a git revision.

    Exits 1 if a kernel is slower or a new row is faulty, and otherwise 2 if a row is undecided or
    outdated, or nothing can be compared.
    """
    from kernelsweep.report import changes
    from kernelsweep.results.analysis import comparison, sides
    from kernelsweep.results.locations import SUMMARY

    share, names = _share(threshold), names or []
    _require_suffix("--markdown", markdown, ".md")
    if against is not None:
        from kernelsweep.cli.foreground import compare_against

        result = compare_against(against, _overrides(names, config or []), share, seconds)
    elif len(names) != 2 or config:
        raise InputError("give two results, OLD and NEW; or --against REVISION, with any --config")
    else:
        old, new = map(Path, names)
        here = RESULTS.resolve(), (RESULTS / SUMMARY).resolve()
        flag = flag_edits if sides.path_and_tag(new)[0].resolve() in here else None
        result = comparison.compare(*sides.read_sides(old, new), share, flag)
    _write(markdown, changes.markdown(result))
    typer.echo(changes.plain_text(result))
    raise typer.Exit(result.exit_status)


def _overrides(words: list[str], options: list[str]) -> dict[str, Any]:
    """As for `run`, several settings may follow one `--config`."""
    from kernelsweep.config.yaml_text import assigned

    operations = [word for word in words if "=" not in word]
    settings = assigned([*options, *(word for word in words if "=" in word)])
    return settings | ({"operations": operations} if operations else {})


def _require_suffix(option: str, file: Path | None, suffix: str) -> None:
    """A file of another kind is more likely an input that has slipped into the option's place."""
    if file and (file.is_dir() or (file.is_file() and file.suffix.casefold() != suffix)):
        raise InputError(f"{option}: {file} exists and would be lost; name a {suffix} file")


def _write(file: Path | None, text: str) -> None:
    if file:
        with atomic(file) as partial:
            partial.write_text(text, encoding="utf-8")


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
