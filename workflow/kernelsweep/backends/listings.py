"""What the compiler made of a CUDA kernel: its resources, PTX and SASS."""

import re
import shutil
import subprocess
from pathlib import Path

from kernelsweep.backends.build import Program, demangled
from kernelsweep.core.errors import InputError

FIGURES = {
    "registers": r"Used (\d+) registers",
    "spill_bytes": r"(\d+) bytes spill stores",
    "static_shared_bytes": r"(\d+) bytes smem",
}


def resources(program: Program) -> dict[str, dict[str, int]]:
    """Of each kernel, from what ptxas said."""
    found = {}
    for section in program.log.split("Compiling entry function '")[1:]:
        symbol = section.partition("'")[0]
        figures = {name: re.search(pattern, section) for name, pattern in FIGURES.items()}
        found[symbol if demangled(symbol) in found else demangled(symbol) or symbol] = {
            name: int(figure[1]) if figure else 0 for name, figure in figures.items()
        }
    return found


def sass(cubin: Path) -> str:
    if not shutil.which("nvdisasm"):
        raise InputError("--sass needs nvdisasm on PATH; it comes with the CUDA toolkit")
    command = ["nvdisasm", "--print-code", str(cubin)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"nvdisasm cannot read this binary: {done.stderr.strip()}")
    return done.stdout
