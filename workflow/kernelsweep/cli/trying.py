"""`kernelsweep try`: the edit loop."""

from typing import Annotated

import typer

CHOICES = "An implementation or baseline, and values of its parameters or of dimensions."


def try_one(
    operation: str,
    choices: Annotated[
        list[str] | None, typer.Argument(metavar="[IMPLEMENTATION] [NAME=VALUE]...", help=CHOICES)
    ] = None,
    size: Annotated[str | None, typer.Option(help="A label; by default, the first.")] = None,
    device: Annotated[str | None, typer.Option(help="By default, the config's first.")] = None,
    edges: Annotated[bool, typer.Option("--edges", help="Also check the edge sizes.")] = False,
) -> None:
    """Compile, check and time one configuration, as in `try vector_add wide BLOCK=512`.

    Without choices it is the untuned default of the first implementation for the device.
    """
    from kernelsweep.cli.tryout import Request, tryout
    from kernelsweep.config.settings import read_settings

    settings = read_settings({"devices": [device]} if device else {})
    if not tryout(settings, Request(operation, choices or [], size, edges)):
        raise typer.Exit(1)
