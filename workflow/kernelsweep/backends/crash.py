"""Find the source line at which a C or Fortran kernel crashed."""

import ctypes
import os
import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernelsweep.backends.build import Build, cache_folder
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.errors import TrialError
from kernelsweep.declaration.sources import Source


@cache
def trace_crashes(file: Path) -> None:
    """From now on, a crash of this process leaves its frames in the file. Needs a C compiler."""
    source = Source("crash.c", Path(__file__).with_name("crash.c").read_text())
    with suppress(TrialError):
        tracer = compile_cached(Build("c", source, flags=("-ldl",)))
        ctypes.CDLL(str(tracer.path)).trace_crashes(os.fsencode(file))


def crash_place(file: Path) -> str | None:
    """The innermost line of a kernel among the frames in the file, which this uses up."""
    frames = os.fsdecode(file.read_bytes()).splitlines() if file.exists() else []
    file.unlink(missing_ok=True)
    for offset, _, library in (frame.partition(" ") for frame in frames):
        if Path(library).is_relative_to(cache_folder()) and shutil.which("addr2line"):
            command = ["addr2line", "--basenames", "--inlines", "--exe", library, offset]
            said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
            if places := re.findall(r"^([^?\n]+):(\d+)", said, re.MULTILINE):
                return ", inlined at ".join(f"{name}, line {line}" for name, line in places)
    return None
