"""The commands. Each imports what is slow to load when it runs."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic
from kernelsweep.core.imports import lasting
from kernelsweep.core.paths import CONFIG, RESULTS, SHIPPED, START_VARIABLE
from kernelsweep.core.records import Row

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}
STARTER = Path(__file__).with_name("starter")
PROFILE = Path("profiles/default/config.yaml")
PROJECT_FILES = {
    Path("Snakefile"): STARTER / "project/Snakefile",
    CONFIG: STARTER / "project/config.yaml",
    PROFILE: SHIPPED / PROFILE,
    Path(".gitignore"): STARTER / "project/gitignore",
}
STARTER_SOURCES = {"cuda": ["plain.cu", "openmp.c"], "triton": ["kernel.py"]}
OPERATION_NAME = r"[A-Za-z0-9][\w-]{0,99}"

_CHOICES = (
    "An implementation or baseline; values of parameters or dimensions; inputs as x=data.npy."
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        print("kernelsweep", metadata.version("kernelsweep"))
        raise typer.Exit


def options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Those that stand before any command."""


def run(context: typer.Context) -> None:
    """Run the workflow here. Targets and options go to Snakemake, as in `run --config suite=smoke`.

    It uses this folder's Snakefile, kernels/ and config/config.yaml, or else the shipped ones.
    """
    given = {argument.partition("=")[0] for argument in context.args}
    defaults = ["--nolock"]  # as in the shipped profile, which the project may have replaced
    if not Path("Snakefile").exists() and given.isdisjoint({"-s", "--snakefile"}):
        defaults.append(f"--snakefile={SHIPPED / 'Snakefile'}")
    if not Path("profiles/default").is_dir() and given.isdisjoint({"--workflow-profile"}):
        defaults.append(f"--workflow-profile={SHIPPED / 'profiles/default'}")
    arguments = _with_one_config(context.args)
    os.environ[START_VARIABLE] = str(Path.cwd())
    sys.argv = ["snakemake", *defaults, *arguments]
    with lasting():
        import snakemake.cli

        import kernelsweep.pipeline.snakefile  # noqa: F401  the Snakefile will need it

    snakemake.cli.main()


def _with_one_config(arguments: list[str]) -> list[str]:
    """Snakemake keeps only the last `--config`, and would take a target after it for a setting."""
    targets: list[str] = []
    others: list[str] = []
    settings: list[str] = []
    in_config = False
    for word in arguments:
        option, _, value = word.partition("=")
        if word.startswith("-"):
            in_config = option in ("--config", "-C")
            settings += [value] * (in_config and bool(value))
            others += [word] * (not in_config)
        else:
            (others if not in_config else settings if "=" in word else targets).append(word)
    if targets and not settings:
        raise InputError(f"--config {targets[0]}: write KEY=VALUE")
    return targets + others + ["--config", *settings] * bool(settings)


def init(
    folder: Annotated[Path, typer.Argument(help="Where; it need not exist yet.")] = Path(),
) -> None:
    """Start a project of your own. Files that exist are left as they are."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    (folder / "kernels").mkdir(parents=True, exist_ok=True)
    for name, original in PROJECT_FILES.items():
        if (folder / name).exists():
            print(f"Kept {folder / name}, which exists already")
        else:
            _copy(original, folder / name)
    there = "" if folder.samefile(".") else f"in {folder}, "
    print(f"Next, {there}add an operation with: kernelsweep new NAME")


def new(
    name: Annotated[str, typer.Argument(help="Of the operation and its folder.")],
    language: Annotated[str, typer.Option(help="cuda, with C beside it; or triton.")] = "cuda",
) -> None:
    """Write a small operation that already runs, on a GPU or a CPU, to edit into yours."""
    from kernelsweep.config.settings import choose, read_settings

    language = choose("language", language, STARTER_SOURCES)
    if not re.fullmatch(OPERATION_NAME, name):
        raise InputError(f"{name!r} cannot name an operation; use letters, digits, _ and -")
    if name.casefold() == "include":
        raise InputError("kernels/include is for shared headers; choose another name")
    kernels = Path(read_settings().kernels or "kernels").expanduser()
    for existing in kernels.glob("*"):
        if existing.name.casefold() == name.casefold():
            raise InputError(f"{existing} exists already")
    # The declaration comes last, since that is what makes the folder an operation.
    for file in (*STARTER_SOURCES[language], "operation.py"):
        _copy(STARTER / language / file, kernels / name / file)
    print(f"Next, edit them, and run: kernelsweep try {name}")


def _copy(original: Path, target: Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(original, partial)
    print(f"Wrote {target}")


def list_operations(
    operations: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    suite: Annotated[str | None, typer.Option(help="By default, the config's.")] = None,
) -> None:
    """Show operations with their sizes, and how many configurations each implementation has."""
    from kernelsweep.cli.overview import show_operations
    from kernelsweep.config.settings import read_settings

    if not show_operations(read_settings({"suite": suite} if suite else {}), operations or []):
        raise typer.Exit(2)


def try_one(
    operation: str,
    choices: Annotated[
        list[str] | None, typer.Argument(metavar="[IMPLEMENTATION] [NAME=VALUE]...", help=_CHOICES)
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="A label, also of an edge size; by default, the first.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="By default, the config's first.")] = None,
    edges: Annotated[bool, typer.Option(help="Also check the edge sizes.")] = True,
    best: Annotated[bool, typer.Option("--best", help="Start from the tuned winner.")] = False,
    ptx: Annotated[bool, typer.Option("--ptx", help="Print the PTX, and run nothing.")] = False,
    sass: Annotated[bool, typer.Option("--sass", help="Print the SASS, and run nothing.")] = False,
    seed: Annotated[
        int | None, typer.Option(help="Of the inputs; by default, the config's.")
    ] = None,
) -> None:
    """Compile, check and time one configuration, as in `try vector_add wide BLOCK=512`.

    Without choices it is the untuned default of the first implementation for the device.
    """
    from kernelsweep.cli.tryout import Wishes, tryout
    from kernelsweep.config.settings import read_settings

    chosen = {"devices": device and [device], "seed": seed}
    settings = read_settings({key: value for key, value in chosen.items() if value is not None})
    if not tryout(settings, operation, choices or [], Wishes(size, edges, best, ptx, sass)):
        raise typer.Exit(1)


def export(
    operations: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    to: Annotated[Path, typer.Option(help="The folder to write into.")] = Path("exports"),
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="cache, t4, json, header, triton or library."),
    ] = None,
) -> None:
    """Write the sweeps as Kernel Tuner caches and T4, and the winners as JSON, C and Python."""
    from kernelsweep.config.settings import choose, read_settings
    from kernelsweep.results.exchange.exporting import FORMATS, export_results

    typed = [name for each in formats or FORMATS for name in each.split(",")]
    chosen = {choose("format", name, [*FORMATS, "library"]) for name in typed}
    if tabled := chosen - {"library"}:
        said = export_results(RESULTS, to, operations or [], tabled, flag_edits, _kernels_folder())
        print(*said, sep="\n")
    if "library" in chosen:
        from kernelsweep.runtime.exported.serving import export_libraries

        for line in export_libraries(read_settings(), operations or [], to):
            print(line)


def flag_edits(rows: list[Row]) -> None:
    """Flag the rows of this project whose source in the working tree has changed."""
    from kernelsweep.results.outdated import flag_outdated
    from kernelsweep.results.tables import read_rows

    file = RESULTS / "catalogue.parquet"
    flag_outdated(rows, read_rows(file) if file.exists() else [], _kernels_folder())


def _kernels_folder() -> Path:
    from kernelsweep.config.settings import read_settings

    try:
        return read_settings().kernels_folder
    except InputError as error:  # the config may be that of a workflow that has ours as a module
        kernels = read_settings(file=Path(os.devnull)).kernels_folder
        typer.echo(f"Looking for changed sources in {kernels}, because of {error}", err=True)
        return kernels
