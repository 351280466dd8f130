"""The scripts that the config names."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import digest, paths_matching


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
