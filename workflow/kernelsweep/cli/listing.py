"""`kernelsweep list`: the operations, their sizes and the sizes of their spaces."""

from typing import Annotated

import typer


def list_operations(
    operations: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    suite: Annotated[str | None, typer.Option(help="By default, the config's.")] = None,
) -> None:
    """Show operations with their sizes, and how many configurations each implementation has."""
    from kernelsweep.cli.overview import show_operations
    from kernelsweep.config.settings import read_settings

    if not show_operations(read_settings({"suite": suite} if suite else {}), operations or []):
        raise typer.Exit(2)
