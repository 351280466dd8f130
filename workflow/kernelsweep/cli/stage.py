"""`kernelsweep stage`: one job of the workflow."""

import importlib
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelsweep import closing
from kernelsweep.errors import InputError, MachineError


def stage(
    name: Annotated[str, typer.Argument(help="environment, inputs, check, tune, measure, ...")],
    run_file: Annotated[
        Path, typer.Option("--run", help="The run's settings, as Snakemake saves them.")
    ],
    device: str | None = None,
    operation: str | None = None,
    implementation: str | None = None,
    output: Annotated[Path | None, typer.Option(help="Refuse to write any other file.")] = None,
) -> None:
    """Run one job. `snakemake -np` prints these commands, for a debugger or a profiler."""
    from kernelsweep.jobs import STAGES, Jobs
    from kernelsweep.run import Run
    from kernelsweep.settings import choose

    name = choose("stage", name, STAGES)
    jobs = Jobs(Run.load(run_file))
    subject: Any = jobs.of(str(device), operation) if operation else jobs
    arguments: list[Any] = [implementation] if implementation else []
    if device and not operation:
        arguments = [jobs.run.target(device)]
    try:
        if output and getattr(subject, name)(*arguments) != output:
            raise InputError("its files have changed since this run began; run again")
        work = getattr(importlib.import_module(f"kernelsweep.stages.{name}"), name)
        passed = work(subject, *arguments) is not False
    except (InputError, MachineError, OSError) as error:
        job = " ".join(filter(None, [name, operation, implementation]))
        closing.say(run_file, [f"FAILED job {job}: {error}"])
        passed = False
    if not passed:
        raise typer.Exit(1)
