"""Name the job of each script. Only a run shows which files a script reads, so its output lists
them, and keeps its name for as long as they stay the same."""

import glob
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from kernelsweep.backends.gcc import banner_of
from kernelsweep.errors import InputError, unknown_name
from kernelsweep.files import digest, read_json
from kernelsweep.fingerprint import file_digest, package_digest
from kernelsweep.jobs import EXECUTOR_CODE, KEY_LENGTH
from kernelsweep.machine import CUPY_PACKAGES, package_versions
from kernelsweep.paths import RESULTS
from kernelsweep.run import Run
from kernelsweep.scripts.reads import changes

FOLDER = "scripts"
READS = "reads"  # the table, in an output, of the files that the script read
CODE = (
    *("scripts", "search", "exchange/cache.py", "stages/script.py"),
    *("columns.py", "objectives.py", "records.py"),
)
COMPILERS = ("g++", "gfortran", "nvcc", "nvc++", "nvfortran", "ftn", "ifort", "ifx", "clang++")
LIBRARIES = ("numpy", "kernel_tuner", "pyopencl", "pocl-binary-distribution", *CUPY_PACKAGES)


def script_files(patterns: Iterable[str]) -> dict[str, Path]:
    """By name: the file's stem, with as many folders as tell it from the others."""
    paths: dict[Path, None] = {}
    for pattern in patterns:
        named = Path(pattern).expanduser()
        matches = [] if named.exists() else sorted(glob.glob(str(named), recursive=True))  # noqa: PTH207
        for path in map(Path, matches or [str(named)]):
            if path.is_dir():
                raise InputError(f"scripts: {path} is a folder; name a script, or {path}/*.py")
            if not path.is_file():
                beside = [str(each) for each in path.parent.glob("*.py")]
                raise InputError(f"scripts: {unknown_name('script', str(path), beside)}")
            paths[path.parent.resolve() / path.name] = None
    depths = dict.fromkeys(paths, 1)
    while True:
        names = {path: _name(path, depth) for path, depth in depths.items()}
        counts = Counter(names.values())
        if not (alike := [path for path, name in names.items() if counts[name] > 1]):
            return {name: path for path, name in names.items()}
        for path in alike:
            depths[path] += 1


def _name(path: Path, depth: int) -> str:
    if depth >= len(path.parts):
        return f"{_name(path, 1)}-{digest(str(path))[:6]}"
    return re.sub(r"[^\w.+-]", "_", "-".join([*path.parts[-depth:-1], path.stem]))


def with_script_outputs(run: Run) -> Run:
    """Names are settled once: a script may write what another reads."""
    if not run.settings.scripts:
        return run
    files, settings = script_files(run.settings.scripts), run.settings
    used = (
        (settings.seed, settings.timeout, settings.cores, settings.fortran_compiler),
        [banner_of(compiler) for compiler in COMPILERS if shutil.which(compiler)],
        (run.versions["cuda"], package_versions(*LIBRARIES)),
        package_digest(*EXECUTOR_CODE, *CODE),
    )
    # A job on a GPU runs host functions too, so the CPU gets no job beside it.
    targets = [target for target in run.targets if target.kind == "gpu"] or run.targets
    outputs = {
        target.label: {
            name: str(_output(target.label, name, path, (used, target.driver)))
            for name, path in files.items()
        }
        for target in targets
    }
    others = {path.parent.name for path in RESULTS.glob(f"*/{FOLDER}")}
    for device in sorted(others - {target.label for target in run.targets}):
        outputs[device] = {name: str(path) for name in files for path in _stored(device, name)}
    return replace(run, script_outputs=outputs)


def _stored(device: str, name: str) -> list[Path]:
    pattern = f"script-{glob.escape(name)}-{'[0-9a-f]' * KEY_LENGTH}.json"
    return sorted((RESULTS / device / FOLDER).glob(pattern))


def _output(device: str, name: str, path: Path, used: object) -> Path:
    """Half of the key stands for the script and `used`, and half for the files that it read."""
    half = KEY_LENGTH // 2
    stem, state = f"script-{name}-{digest(file_digest(path), used)[:half]}", []
    for output in _stored(device, name):
        if output.name.startswith(stem):
            if not (changed := changes(_stamps(output), path.parent)):
                return output
            state.append((output.name, changed))
    return RESULTS / device / FOLDER / f"{stem}{digest(state)[:half]}.json"


def _stamps(output: Path) -> Mapping[str, list[object]]:
    try:
        return read_json(output)["rows"][READS][0]
    except (ValueError, LookupError):
        return {}  # the tables will say that it is damaged
