"""What a measurement read, and whether that is still the same.

A stamp stands for the content of a file or folder, `$NAME` for an environment variable, and
`import NAME` for the version of an installed library.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

from kernelsweep.core.files import digest, file_digest, read_text
from kernelsweep.core.syntax import imported_modules, syntax_digest

Stamps = dict[str, str | None]  # None for what does not exist

VARIABLE, LIBRARY = "$", "import "
SOURCE_SUFFIX = re.compile(r"\.(py|cu|cuh|cl|c|cc|cpp|h|hpp|f\d*)", re.IGNORECASE)
QUOTED_FILE = re.compile(r"""["']([^"'\n\0]{1,250}\.\w+)["']""")
QUOTED_VARIABLE = re.compile(r"""["']([A-Za-z_]\w*)["']""")
LISTING = re.compile(r"\b(r?glob|iglob|listdir|iterdir|scandir|walk)\(")
# Each job is given its own value of these, and the keys say what they stand for.
SET_FOR_A_JOB = re.compile(
    r".*_(NUM|MAXIMUM)_THREADS|CUDA_VISIBLE_DEVICES|TE?MP(DIR)?|KERNELSWEEP_.*|SLURM_.*"
)
KEYED_LIBRARIES = {"kernelsweep", "numpy", "cupy", "cupyx", "cuda", "kernel_tuner"}

_ENVIRONMENT = dict(os.environ)  # before any declaration has added to it


def stamp_of(path: Path) -> str | None:
    try:
        status = path.stat()
        if path.is_dir():
            return digest(sorted(each.name for each in path.glob("[!._]*")))
        return _content(path, status.st_size, status.st_ctime_ns) if path.is_file() else None
    except (OSError, ValueError):
        return None


@cache
def _content(path: Path, *version: int) -> str:
    return syntax_digest(read_text(path)) if path.suffix == ".py" else file_digest(path)


def changed(stamps: Mapping[str, str | None], base: Path) -> bool:
    """`base` is the folder that relative names start from."""
    return any(_now(name, base) != stamp for name, stamp in stamps.items())


def _now(name: str, base: Path) -> str | None:
    if name.startswith(VARIABLE):
        value = _ENVIRONMENT.get(name.removeprefix(VARIABLE))
        return None if value is None else digest(value)  # it may be a secret
    if name.startswith(LIBRARY):
        return _version(name.removeprefix(LIBRARY))
    return stamp_of(base / name)


def is_project_file(name: str) -> bool:
    return not name.startswith((VARIABLE, LIBRARY, "/"))


def portable(files: Mapping[Path, str | None], base: Path) -> Stamps:
    """Named from `base` where they move along with it, so that moving a project reruns nothing."""
    base = Path(os.path.normpath(base))

    def name(path: Path) -> str:
        moves_along = path.is_relative_to(base.parent) or path.is_relative_to(Path.cwd())
        return f"./{os.path.relpath(path, base)}" if moves_along else str(path)

    return {name(path): stamp for path, stamp in files.items()}


def named_in(sources: Collection[Path], base: Path) -> Iterator[Path]:
    """Compiled code and some libraries open files unseen, but their names stand in the source.
    So do those of modules and data that are not there yet."""
    for source in _readable(sources):
        text = read_text(source)
        for name in QUOTED_FILE.findall(text):
            is_data = re.fullmatch(r"[\w./-]+", name) and not is_source(name)
            for folder in (base, source.parent, Path.cwd()):
                path = Path(os.path.normpath(folder / name))
                if os.path.isfile(path) or (is_data and source.suffix == ".py"):  # noqa: PTH113
                    yield path
        for module in _imports(text) if source.suffix == ".py" else ():
            name = module.lstrip(".")
            folder = source.parents[max(len(module) - len(name) - 1, 0)]
            if not (path := folder / f"{name.replace('.', '/')}.py").exists():
                yield path


def is_source(name: str | Path) -> bool:
    return bool(SOURCE_SUFFIX.fullmatch(Path(name).suffix))


def lists_folders(sources: Collection[Path]) -> bool:
    return any(LISTING.search(read_text(path)) for path in _readable(sources))


def surroundings_of(sources: Collection[Path]) -> Stamps:
    """The libraries that these files import, and the environment variables that they may read."""
    names: set[str] = set()
    for source in _readable(sources):
        if source.suffix == ".py":
            names |= _surroundings(read_text(source))
    return {name: _now(name, Path()) for name in sorted(names)}


@cache
def _imports(text: str) -> set[str]:
    known = KEYED_LIBRARIES | sys.stdlib_module_names
    return {name for name in imported_modules(text) if name.partition(".")[0] not in known}


def _surroundings(text: str) -> set[str]:
    libraries = {name.partition(".")[0] for name in _imports(text)} - {""}
    lines = [line for line in text.splitlines() if "environ" in line or "getenv" in line]
    variables = {name for line in lines for name in QUOTED_VARIABLE.findall(line)}
    variables |= {name for name in QUOTED_VARIABLE.findall(text) if lines and name.isupper()}
    return {LIBRARY + name for name in libraries} | {
        VARIABLE + name for name in variables if not SET_FOR_A_JOB.fullmatch(name)
    }


def _readable(paths: Collection[Path]) -> list[Path]:
    return [path for path in paths if is_source(path) and path.is_file()]


@cache
def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        # Looking for a distribution of another name takes a while.
        if package not in sys.modules and not importlib.util.find_spec(package):
            return None
        return " ".join(map(metadata.version, _distributions().get(package, []))) or None


_distributions = cache(metadata.packages_distributions)
