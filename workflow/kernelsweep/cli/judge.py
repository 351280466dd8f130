"""Judge PyTorch kernel files in the foreground. It needs no project, and stores nothing."""

import ast
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelsweep.core.errors import InputError


def judge(
    problem: Annotated[Path, typer.Argument(help="With Model and get_inputs, or a reference.py.")],
    candidates: Annotated[list[Path], typer.Argument(help="With ModelNew, or custom_kernel.")],
    constants: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Replace a constant of the problem."),
    ] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=V1,V2,...", help="Sweep a constant of the candidates."),
    ] = None,
    json: Annotated[Path | None, typer.Option(help="Write the rows to this file.")] = None,
    device: Annotated[str, typer.Option(help="The first GPU, or else the CPU.")] = "auto",
    timeout: Annotated[float, typer.Option(help="Seconds after which a call hangs.")] = 30,
) -> None:
    """Say whether each candidate is right, and how fast against PyTorch and torch.compile."""
    from dataclasses import replace

    from kernelsweep.cli import judging
    from kernelsweep.config.problems import listed, problem_with
    from kernelsweep.config.settings import read_settings

    settings = read_settings({"devices": [device], "timeout": timeout}, Path(os.devnull))
    spaces = {name: listed(values) for name, values in _assignments("--tune", tune).items()}
    files = problem_with(problem, candidates)
    files = replace(files, constants=_assignments("--set", constants), tune=spaces)
    if json and not json.parent.is_dir():
        raise InputError(f"--json: the folder {json.parent} does not exist")
    verdict = judging.judge(files, settings)
    print(verdict.text(sys.stdout.isatty()))
    if json:
        verdict.write(json)
    if verdict.has_fault:
        raise typer.Exit(1)


def _assignments(option: str, typed: list[str] | None) -> dict[str, Any]:
    values = {}
    for each in typed or ():
        name, _, text = (part.strip() for part in each.partition("="))
        try:
            values[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            raise InputError(f"{option} {each}: write NAME=VALUE, with Python literals") from None
    return values
