"""Compile C or Fortran into a shared library with the system's compiler."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends.build import Build, Program, lay_out, shorten
from kernelsweep.errors import CompileError, MachineError, Unavailable
from kernelsweep.machine import cpu_features


class Dialect(NamedTuple):
    usual: str  # optimise for this processor, with OpenMP
    preprocess: str  # Fortran, for the tuning parameters
    openacc: str  # on the host: these languages are measured on the CPU


GNU = Dialect(
    "-O3 -march=native -fopenmp -Wl,--no-undefined", "-cpp", "-fopenacc -foffload=disable"
)
DIALECTS = {
    "nvfortran": Dialect("-fast -mp", "-Mpreprocess", "-acc=multicore"),
    "Cray Fortran": Dialect("-O3 -homp", "-eZ", "-hacc"),
}
COMPILERS = {"c": ("CC", "gcc"), "fortran": ("FC", "gfortran")}  # the variable, and its default
LONGEST_COMPILE_SECONDS = 300
MACHINE_FAULTS = ("No space left", "quota exceeded", "File too large", "signal terminated program")


def _command(language: str) -> list[str]:
    variable, default = COMPILERS[language]
    command = shlex.split(os.environ.get(variable, "")) or [default]
    if not shutil.which(command[0]):
        raise Unavailable(
            f"no {language.title()} compiler named {command[0]}; "
            f"install {default}, or name another in the config key {language}_compiler"
        )
    return command


@cache
def banner_of(*command: str) -> str:
    said = subprocess.run([*command, "--version"], capture_output=True, text=True, check=False)
    return (said.stdout + said.stderr).strip().partition("\n")[0]


def version(language: str) -> str:
    command = _command(language)
    # With -march=native, the processor is part of what the compiler does.
    return " ".join([banner_of(*command), *command[1:], "for", cpu_features()])


def _flags(build: Build, command: list[str]) -> list[str]:
    """By what the compiler says that it is: Cray's `ftn` can stand for any of them."""
    banner = banner_of(*command)
    dialect = next((each for sign, each in DIALECTS.items() if sign in banner), GNU)
    openacc = build.language == "fortran" and "!$acc" in build.source.text.casefold()
    preprocess = dialect.preprocess if build.language == "fortran" else ""
    return f"-fPIC -shared {dialect.usual} {preprocess} {dialect.openacc * openacc}".split()


def compile_to(build: Build, path: Path) -> Program:
    command = _command(build.language)
    command += [*_flags(build, command), *build.define_flags]
    return Program(build.language, path, run_compiler(build, command, build.flags, path))


def run_compiler(build: Build, command: list[str], last: Sequence[str], path: Path) -> str:
    """The compiler's warnings. `last` follows the source, as libraries must."""
    with tempfile.TemporaryDirectory() as temporary:
        main = lay_out(build, Path(temporary))
        try:
            done = subprocess.run(
                [*command, "-I.", f"./{main.name}", *last, "-lm", "-o", str(path)],
                cwd=main.parent,
                env={**os.environ, "LC_ALL": "C"},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=LONGEST_COMPILE_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise CompileError(f"still compiling after {error.timeout:g} s") from error
    log = shorten(done.stderr)
    if done.returncode < 0 or any(sign in log for sign in MACHINE_FAULTS):
        raise MachineError(f"the compiler could not work: {log or 'it was killed'}")
    if done.returncode:
        raise CompileError(log)
    return log
