"""The files that a script read: editing one of them runs it again, and nothing else does."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from kernelsweep.backends.build import cache_folder
from kernelsweep.evaluation.locks import private_folder
from kernelsweep.files import digest, read_text
from kernelsweep.fingerprint import file_digest
from kernelsweep.paths import PACKAGE

SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/var/lib", "/usr/lib", "/usr/share")
QUOTED = re.compile(r"""["']([^"'\n\0]{1,250}\.\w+)["']""")
SOURCE_SUFFIX = re.compile(r"\.(py|cu|cuh|cl|c|cc|cpp|h|hpp|f\d*)", re.IGNORECASE)
EDITED = "edited while the script ran"

Stamp = list[Any]  # size and time of change, which spare reading the file again; and its digest


def log_accesses(log: Path, job_folder: Path) -> None:
    """From now on, note each file that this process or a fork of it opens."""
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    libraries = (*site.getsitepackages(), sysconfig.get_path("stdlib"), PACKAGE)
    never = tuple(f"{each}/" for each in (*libraries, cache_folder(), private_folder(), job_folder))
    unless_own = (*(f"{each}/" for each in SYSTEM), f"{Path.home()}/.")
    own, seen = f"{Path.cwd()}/", set()

    def counts(path: str) -> bool:
        if path.startswith(never) or path.endswith(".lock"):
            return False
        return path.startswith(own) or not path.startswith(unless_own)

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            named, writes = arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        elif event == "os.rename":
            named, writes = arguments[1], True
        else:
            return
        with suppress(TypeError, OSError, ValueError):  # a descriptor, or no name at all
            path = os.fsdecode(named)
            # A module that was compiled before is read from `__pycache__` alone.
            path = source_from_cache(path) if path.endswith(".pyc") else path
            path = os.path.abspath(path)  # noqa: PTH100
            if counts(path) and (path, writes) not in seen:
                seen.add((path, writes))
                state = "written" if writes else _changed_at(Path(path))
                os.write(descriptor, os.fsencode(f"{state} {path}\0"))

    sys.addaudithook(hook)


def stamps_from(log: Path, script: Path, also: Iterable[Path]) -> dict[str, Stamp]:
    """By path from the script's folder. What the script wrote is its output, and does not count."""
    entries = [os.fsdecode(each).partition(" ") for each in log.read_bytes().split(b"\0")[:-1]]
    written = {Path(path) for state, _, path in entries if state == "written"}
    read = {Path(path): state for state, _, path in reversed(entries)}
    # Compiled code and some libraries open files unseen, but their names stand in the source.
    sources = [path for path in read if SOURCE_SUFFIX.fullmatch(path.suffix) and path.is_file()]
    named = {script.parent / name for path in sources for name in QUOTED.findall(read_text(path))}
    files = {path for path in read if not path.is_dir()} | set(filter(_is_file, named))
    stamps = {path: stamp_of(path) for path in also}
    for path in sorted(files - written):
        if path.exists():
            edited = read.get(path, "") not in ("", _changed_at(path))
            stamps[path] = ["", EDITED] if edited else stamp_of(path)
        elif path.suffix and path.is_relative_to(script.parent):
            stamps[path] = stamp_of(path)  # the script looked for it
    return {_movable(path, script.parent): stamp for path, stamp in stamps.items()}


def _movable(path: Path, folder: Path) -> str:
    """So that moving the project reruns nothing."""
    moves_along = path.is_relative_to(folder) or path.is_relative_to(Path.cwd())
    return os.path.relpath(path, folder) if moves_along else str(path)


def stamp_of(path: Path, earlier: Stamp | None = None) -> Stamp:
    changed = _changed_at(path)
    if earlier and earlier[0] == changed:
        return earlier
    if path.is_dir():
        return [changed, digest(sorted(each.name for each in path.iterdir()))]
    return [changed, file_digest(path) if _is_file(path) and os.access(path, os.R_OK) else None]


def changes(stamps: Mapping[str, Stamp], folder: Path) -> list[tuple[str, str | None]]:
    """Each file whose content is no longer what it was, with its digest now."""
    now = {name: stamp_of(folder / name, stamp)[1] for name, stamp in stamps.items()}
    return [(name, content) for name, content in now.items() if content != stamps[name][1]]


def _changed_at(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "absent"
    return f"{status.st_size}:{status.st_ctime_ns}"


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (a name that is too long is no error)
