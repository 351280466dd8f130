"""Reading text as people save it, and writing files so that a reader never sees half of one."""

import hashlib
import json
import math
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import charset_normalizer
import xxhash

# In order of preference. The first two need a byte-order mark, and the last takes any bytes.
ENCODINGS = ("utf_32", "utf_16", "utf_8", "cp1252", "cp850")


def decode(data: bytes, encodings: Sequence[str] = ENCODINGS) -> str:
    """By the first encoding that fits. The library's own ranking misreads short UTF-8."""
    fitting = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=8,  # the sample only serves that ranking
        threshold=math.inf,
        cp_isolation=list(encodings),
        preemptive_behaviour=False,
    )
    return str(min(fitting, key=lambda match: encodings.index(match.encoding)))


def read_text(path: Path) -> str:
    """Text with a byte-order mark, Windows line ends or a legacy encoding reads like clean text."""
    return decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` once it is whole."""
    make_folder(path.parent)
    partial = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        _share_as_its_folder(partial)
        if durable:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _share_as_its_folder(path)


def make_file(path: Path) -> Path:
    """For a file that is appended to."""
    if not path.exists():
        make_folder(path.parent)
        path.touch()
        _share_as_its_folder(path)
    return path


def _share_as_its_folder(path: Path) -> None:
    """Whoever may change a folder may change what is made in it, whatever our umask."""
    folder = path.parent.stat().st_mode
    if folder & stat.S_IWGRP and not folder & stat.S_ISVTX:
        shared = folder & (0o077 if path.is_dir() else 0o066)
        with suppress(PermissionError):  # a file system without modes
            path.chmod(path.stat().st_mode | shared)


def write_json(path: Path, content: Any, durable: bool = True) -> None:
    with atomic(path, durable) as partial, partial.open("w", encoding="utf-8") as file:
        json.dump(content, file)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(*parts: object) -> str:
    """A short name for content. Every part must have a `repr` that is the same in each process."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def checksum(content: Any) -> str:
    """Of bytes or a contiguous array, at the speed of memory."""
    return xxhash.xxh3_128_hexdigest(content)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
