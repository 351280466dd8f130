"""The scripts that the config names."""

from collections.abc import Iterable
from pathlib import Path

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import distinct_names, paths_matching


def script_files(patterns: Iterable[str]) -> dict[str, Path]:
    """By name: the file's stem, with as many folders as tell it from the others."""
    paths: dict[Path, None] = {}
    for path in paths_matching(patterns):
        if path.is_dir():
            raise InputError(f"scripts: {path} is a folder; name a script, or {path}/*.py")
        if not path.is_file():
            beside = [str(each) for each in path.parent.glob("*.py")]
            raise InputError(f"scripts: {unknown_name('script', str(path), beside)}")
        paths[path.parent.resolve() / path.name] = None
    return distinct_names(paths)
