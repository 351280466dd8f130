"""Compile the kernels of a CUDA file that also has host code, which NVRTC cannot read."""

import re
import shutil
import tempfile
from functools import lru_cache
from pathlib import Path

from kernelsweep.backends.build import Build, Snapshot, named, shorten
from kernelsweep.backends.gcc import run_compiler, with_absolute_paths
from kernelsweep.core.errors import CompileError, Unavailable
from kernelsweep.declaration.sources import Source

HOST_CODE = re.compile(
    r"<<<|\bint\s+main\s*\(|\bcuda(Malloc|Memcpy|DeviceSync|GetLastError)|#\s*include\s*"
    r"<(\w+|(std\w+|assert|math|float|string|time|limits|unistd|omp|cuda|cublas\w*)\.h"
    r"|(cub|thrust|cutlass|cute)/[^>]*)>"  # these include the host's headers themselves
)
ABSENT = (
    "this source has host code or C and C++ headers, which need nvcc; "
    "install the CUDA toolkit, and put its bin/ on PATH. NVRTC said: "
)


@lru_cache(maxsize=256)
def has_host_code(source: Source) -> bool:
    texts = [source.text, *(text for _, text in source.headers)]
    return any(map(HOST_CODE.search, texts))


def version() -> str:
    """Without starting it: this is asked for each build."""
    found = shutil.which("nvcc")
    return f"{Path(found).resolve()} {Path(found).stat().st_mtime_ns}" if found else ""


def compile_to(
    build: Build, options: list[str], path: Path, refusal: CompileError
) -> tuple[str, str, dict[str, str]]:
    """The log, the PTX, and the symbol of each template. `refusal` is NVRTC's."""
    if not version():
        raise Unavailable(ABSENT + str(refusal).partition("\n")[0])
    wanted = {f"kernelsweep_template_{number}": name for number, name in enumerate(build.templates)}
    text = named(build.source.name, build.source.text) + "".join(
        f"\n__device__ auto {variable} = &{name};" for variable, name in wanted.items()
    )
    with tempfile.TemporaryDirectory() as temporary:
        folders = Snapshot.of(build, name_lines=True).write(Path(temporary))
        (main := folders[0] / "kernelsweep_main.cu").write_text(text, encoding="utf-8")
        command = ["nvcc", "--cubin", "--keep", *(f"-I{folder}" for folder in folders)]
        command += [*with_absolute_paths(options), str(main), "-o", str(path.absolute())]
        done = run_compiler(command, Path(temporary))
        log = shorten(done.stdout + done.stderr)
        if done.returncode:
            raise CompileError(log)
        ptx = Path(temporary, "kernelsweep_main.ptx").read_text(errors="replace")
    addresses = dict(re.findall(r"\b(kernelsweep_template_\d+) = (\w+)", ptx))
    return log, ptx, {name: addresses[each] for each, name in wanted.items()}
