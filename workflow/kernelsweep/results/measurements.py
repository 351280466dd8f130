"""The store. A measurement is a file that is written once, in a folder named by its key."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import BaseFileLock, FileLock, Timeout

from kernelsweep.core.columns import FORMAT_VERSION
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic, checksum, make_folder, writing
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import Row
from kernelsweep.core.stamps import Stamps, changed

Rows = dict[str, list[Row]]  # by table

INPUTS = "inputs-"  # these folders hold what can be made again
LOCK = RESULTS / ".lock"
NUMBERED = "[0-9]" * 6 + "-" + "[0-9a-f]" * 8


class Damaged(InputError):
    def __init__(self, path: Path, remedy: str) -> None:
        super().__init__(f"{path} is missing or damaged; {remedy}")


@dataclass(frozen=True)
class Provenance:
    measured_at: str | None = None
    commit: str | None = None
    dirty: bool | None = None


@dataclass(frozen=True)
class Measurement:
    path: Path
    rows: Rows
    stamps: Stamps  # of what it read beyond its key
    provenance: Provenance
    after: int  # the newest number in the history when it was taken

    @classmethod
    def read(cls, path: Path) -> "Measurement":
        saved = read_sealed(path, "run again to measure it anew")
        return cls(**saved | {"path": path, "provenance": Provenance(**saved["provenance"])})

    def write(self) -> None:
        saved = {"rows": self.rows, "stamps": self.stamps, "after": self.after}
        write_sealed(self.path, saved | {"provenance": asdict(self.provenance)})


def current_in(folder: Path, base: Path) -> Measurement | None:
    """The newest measurement with this key that read what there is now."""
    return next(all_current_in(folder, base), None)


def all_current_in(folder: Path, base: Path) -> Iterator[Measurement]:
    for path in reversed(numbered(folder, ".json")):
        try:
            measurement = Measurement.read(path)
        except Damaged:
            print(f"Warning: {path} is damaged, and is not used", file=sys.stderr)
            continue
        if not changed(measurement.stamps, base):
            yield measurement


def all_in(results: Path) -> Iterator[Path]:
    for depth in ("*/*", "*/*/*"):
        yield from results.glob(f"{depth}/{NUMBERED}.json")


def numbered(folder: Path, suffix: str = "") -> list[Path]:
    """Oldest first. Numbers give the order, since clocks and file times cannot be trusted."""
    return sorted(folder.glob(NUMBERED + suffix))


def number_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


def next_in(folder: Path, suffix: str = "") -> Path:
    """The random part keeps names apart when two results folders are merged."""
    last = max(map(number_of, numbered(folder, suffix)), default=0)
    return folder / f"{last + 1:06}-{uuid4().hex[:8]}{suffix}"


def write_sealed(path: Path, content: Any) -> None:
    """JSON with a checksum, which shows a zeroed block as well as a cut."""
    text = json.dumps(content)
    seal = {"format_version": FORMAT_VERSION, "checksum": checksum(text.encode())}
    with atomic(path, durable=True) as partial:
        partial.write_text(f"{json.dumps(seal)}\n{text}\n")


def read_sealed(path: Path, remedy: str) -> Any:
    try:
        first, text = path.read_bytes().splitlines()
        seal = json.loads(first)
        whole, version = seal["checksum"] == checksum(text), seal["format_version"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        whole = False
    if not whole:
        raise Damaged(path, remedy)
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer kernelsweep; upgrade")
    return json.loads(text)


def lock_results() -> BaseFileLock:
    """One run at a time writes to a results folder. The lock ends with its holder, however."""
    make_folder(RESULTS)
    if lock := try_lock_results():
        return lock
    print(f"Waiting for another run that uses {RESULTS}/ to end", file=sys.stderr, flush=True)
    return FileLock(LOCK, mode=0o666).acquire().lock


def try_lock_results() -> BaseFileLock | None:
    with writing(LOCK), suppress(Timeout):
        return FileLock(LOCK, mode=0o666).acquire(blocking=False).lock
    return None
