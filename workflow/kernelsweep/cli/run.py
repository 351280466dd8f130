"""`kernelsweep run`: the main job, in any folder."""

import os
import sys
from pathlib import Path

import typer

from kernelsweep.core.paths import SHIPPED

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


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
    os.execv(sys.executable, [sys.executable, "-Pm", "snakemake", *defaults, *context.args])
