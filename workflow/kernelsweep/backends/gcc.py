"""Compile C or Fortran into a shared library with the system's compiler, or a script's host code
(C, C++, Fortran or CUDA) with the command in its build's flags."""

import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.backends.build import (
    COMPILERS,
    Build,
    EntryPoint,
    Program,
    Snapshot,
    compiler_command,
    shorten,
)
from kernelsweep.backends.signatures import entries_in
from kernelsweep.core.errors import CompileError, MachineError, Unavailable
from kernelsweep.core.machine import cpu_features
from kernelsweep.declaration.includes import FILE_FLAGS, FOLDER_FLAGS, values_of


class Dialect(NamedTuple):
    usual: str  # optimise for this processor, with OpenMP, and with signatures and line numbers
    preprocess: str  # Fortran, for the tuning parameters
    openacc: str  # on the host: these languages are measured on the CPU


# Without -Bsymbolic, a call of the source's own `step` would go to that of the C library.
GNU = Dialect(
    "-O3 -g -march=native -fopenmp -Wl,--no-undefined,-Bsymbolic",
    "-cpp",
    "-fopenacc -foffload=disable",
)
DIALECTS = {
    "nvfortran": Dialect("-fast -gopt -mp", "-Mpreprocess", "-acc=multicore"),
    "Cray Fortran": Dialect("-O3 -G2 -homp", "-eZ", "-hacc"),
}
SUFFIXES = {"c": ".c", "fortran": ".F90"}  # for generated source
LISTS_WHAT_IT_READ = re.compile(r"^(cc|c\+\+) |\b(gcc|g\+\+|GNU Fortran|clang) ")  # by its banner
CHOICES = list(map(re.compile, (r"-O|-fast$", r"-m(arch|cpu)=", r"-g\d?$", r"-f(no-)?openmp(=|$)")))
PATH_FLAGS = (*FOLDER_FLAGS, *FILE_FLAGS, "-L", "@")
LONGEST_COMPILE_SECONDS = 300
MACHINE_FAULTS = ("No space left", "quota exceeded", "File too large", "signal terminated program")


def _command(language: str) -> list[str]:
    command, (_, default) = compiler_command(language), COMPILERS[language]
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
    if language == "host":
        return ""  # each build names its own compiler, and has its version in `arch`
    command = _command(language)
    # With -march=native, the processor is part of what the compiler does.
    return " ".join([banner_of(*command), *command[1:], "for", cpu_features()])


def own_options(build: Build) -> list[str]:
    """By what the compiler says that it is: Cray's `ftn` can stand for any of them."""
    if build.language == "host":
        return []
    banner = banner_of(*_command(build.language))
    dialect = next((each for sign, each in DIALECTS.items() if sign in banner), GNU)
    openacc = build.language == "fortran" and "!$acc" in build.source.text.casefold()
    preprocess = dialect.preprocess if build.language == "fortran" else ""
    ours = f"-fPIC -shared {dialect.usual} {preprocess} {dialect.openacc * openacc}".split()
    # The compiler's own command comes before ours, and must win all the same.
    decided = [each for each in CHOICES if any(map(each.match, compiler_command(build.language)))]
    return [word for word in ours if not any(each.match(word) for each in decided)]


def compile_to(build: Build, path: Path) -> Program:
    if build.language != "host":
        program = _run(build, _command(build.language), [*own_options(build), *build.options], path)
        return replace(program, entries=entries_in(path))
    program = _run(build, build.flags[:1], build.flags[1:], path)
    listing = subprocess.run(
        ["nm", "--dynamic", "--defined-only", path], capture_output=True, text=True, check=False
    )
    symbols = re.findall(r" [TW] (\S+)", listing.stdout)
    return replace(program, entries={symbol: EntryPoint(symbol, ()) for symbol in symbols})


def _run(build: Build, command: Sequence[str], last: Sequence[str], path: Path) -> Program:
    """`last` follows the source, as libraries must."""
    first, last = with_absolute_paths(command), with_absolute_paths(last)
    program = list(itertools.takewhile(lambda word: not word.startswith(FOLDER_FLAGS), first))
    name = build.source.name
    name += "" if Path(name).suffix else SUFFIXES[build.language]
    with tempfile.TemporaryDirectory() as temporary:
        folders = Snapshot.of(build, name_lines=False).write(Path(temporary))
        (folders[0] / name).write_text(build.source.text, encoding="utf-8")
        # Our folders come before any that options name.
        flags = ["-I", "-iquote"] if values_of(first + last, "-iquote") else ["-I"]
        ours = [f"{flag}{folder}" for flag in flags for folder in folders]
        listing = Path(temporary, "read.d")
        if LISTS_WHAT_IT_READ.search(banner_of(*command)):
            ours += ["-MMD", "-MF", str(listing), f"-fdebug-prefix-map={temporary}=."]
        words = [*program, *ours, *first[len(program) :], f"./{name}", *last, "-lm", "-o"]
        done = run_compiler([*words, path], folders[0])
        read = _files_in(listing, temporary)
    log = re.sub(rf"{re.escape(temporary)}/\d+/", "", done.stderr)
    log = shorten(_quoting_the_user(log, build.source.text))
    if done.returncode < 0 or any(sign in log for sign in MACHINE_FAULTS):
        raise MachineError(f"the compiler could not work: {log or 'it was killed'}")
    if done.returncode:
        for file in read:  # so that a job which fails here runs again when one is mended
            with suppress(OSError):
                Path(file).open("rb").close()
        raise CompileError(log)
    return Program(build.language, path, log, read=read)


def run_compiler(command: Sequence[str | Path], folder: Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=LONGEST_COMPILE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise CompileError(f"still compiling after {error.timeout:g} s") from error


def _quoting_the_user(log: str, text: str) -> str:
    """After `#line 1`, gcc numbers lines as the user does, but quotes them from the file's top."""
    lines, own = text.splitlines(), text.partition("\n#line 1\n")[2].splitlines()

    def mended(quote: re.Match[str]) -> str:
        at = int(quote[2]) - 1
        is_ours = 0 <= at < len(own) and quote[3].split() == lines[at].split()
        return f"{quote[1]}{own[at]}" if is_ours else quote[0]

    return re.sub(r"(?m)^( *(\d+) \| )(.*)", mended, log)


def with_absolute_paths(words: Sequence[str]) -> list[str]:
    """The compiler runs in a folder of its own, where Fortran can leave its modules."""
    changed = []
    for before, word in itertools.pairwise(["", *words]):
        flag = next((flag for flag in PATH_FLAGS if word.startswith(flag)), "")
        path = word.removeprefix(flag)
        is_path = flag or before in PATH_FLAGS or re.fullmatch(r"[^-=]\S*\.\w+", word)
        exists = path and is_path and Path(path).exists()
        changed.append(flag + str(Path(path).absolute()) if exists else word)
    return changed


def _files_in(listing: Path, temporary: str) -> tuple[str, ...]:
    """The prerequisites of a rule for Make, other than our copies."""
    rule = os.fsdecode(listing.read_bytes()) if listing.exists() else ""
    words = re.findall(r"(?:\\ |\S)+", rule.partition(": ")[2].replace("$$", "$"))
    files = (re.sub(r"\\([ #])", r"\1", word) for word in words)
    return tuple(file for file in files if file.startswith("/") and not file.startswith(temporary))
