"""Reading text as people save it, and writing files so that a reader never sees half of one."""

import errno
import glob
import hashlib
import io
import json
import math
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import charset_normalizer
import xxhash

from kernelsweep.core.errors import InputError, about

# In order of preference. The first two need a byte-order mark, and the last takes any bytes.
ENCODINGS = ("utf_32", "utf_16", "utf_8", "cp1252", "cp850")
MOST_BYTES = 512 * 2**20  # after decompression
OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive; unpack it",
    b"PAR1": "a parquet table",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
}
ELSEWHERE = "or work elsewhere with --directory"
REMEDIES = {
    errno.ENOSPC: "the disk is full, or the file is over `ulimit -f`; make room, and run again",
    errno.EDQUOT: "the disk quota is used up; make room, and run again",
    errno.EFBIG: "the file is too large for `ulimit -f` or this file system; raise the limit",
    errno.EROFS: f"the file system is read-only; mount it for writing, {ELSEWHERE}",
    errno.EACCES: f"permission is denied; make the folder writable, {ELSEWHERE}",
}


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


def read_document(path: Path, parse: Callable[[str], Any] = json.loads) -> Any:
    """Another tool's JSON file, compressed or not, or else what is wrong with it."""
    with about(path):
        text = _unpacked_text(path)
        try:
            return parse(text)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            found = error.doc[error.pos : error.pos + 30].partition("\n")[0]
            cause = f"{error.msg.removesuffix(' at')} at {repr(found) if found else 'the end'}"
            raise InputError(f"{place}: not valid JSON: {cause}") from None


def require_readable(path: Path) -> None:
    """What can be said without reading the file."""
    if not path.is_file():
        raise InputError("is not a file" if path.exists() else "does not exist")
    _require_within_limit(path.stat().st_size)


def _unpacked_text(path: Path) -> str:
    from xopen import xopen

    require_readable(path)
    nameless = io.BytesIO(path.read_bytes())  # a browser may unpack a file and leave its .gz
    try:
        with xopen(nameless, "rb", threads=0) as file:
            data = file.read(MOST_BYTES + 1)
    except Exception as error:  # each format has errors of its own
        raise InputError(f"the compressed file is cut off or damaged: {error}") from None
    _require_within_limit(len(data))
    for signature, kind in OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(f"not JSON, but {kind}")
    # JSON may be UTF-16 or UTF-32 without a byte-order mark.
    text = decode(data, [json.detect_encoding(data).replace("-", "_"), *ENCODINGS])
    if not text or text.isspace():
        raise InputError("the file is empty")
    return text


def _require_within_limit(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"larger than the limit of {MOST_BYTES // 2**20} MiB, once unpacked")


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` once it is whole."""
    partial = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    make_folder(path.parent)
    try:
        with writing(path):
            yield partial
            _share_as_its_folder(partial)
            if durable:
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A write that fails names its file, the cause and the remedy."""
    try:
        yield
    except OSError as error:
        # NumPy reports a short write without a number.
        number = errno.ENOSPC if "requested and" in str(error) else error.errno or 0
        if number not in REMEDIES or "cannot write" in str(error):
            raise
        raise OSError(number, f"cannot write {path}: {REMEDIES[number]}") from error


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        with writing(path):
            path.mkdir(exist_ok=True)
        _share_as_its_folder(path)


def make_file(path: Path) -> Path:
    """For a file that is appended to."""
    if not path.exists():
        make_folder(path.parent)
        with writing(path):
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


def paths_matching(patterns: Iterable[str]) -> Iterator[Path]:
    """A name that is no file may be a pattern. One that matches nothing stands for itself."""
    for pattern in patterns:
        named = Path(pattern).expanduser()
        matches = [] if named.exists() else sorted(glob.glob(str(named), recursive=True))  # noqa: PTH207
        yield from map(Path, matches or [str(named)])


def distinct_names(paths: Iterable[Path]) -> dict[str, Path]:
    """Each file's stem, with as many folders as tell it from the others."""
    depths = dict.fromkeys(paths, 1)
    while True:
        names = {path: _name_of(path, depth) for path, depth in depths.items()}
        counts = Counter(names.values())
        if not (alike := [path for path, name in names.items() if counts[name] > 1]):
            return {name: path for path, name in names.items()}
        for path in alike:
            depths[path] += 1


def _name_of(path: Path, depth: int) -> str:
    if depth >= len(path.parts):
        return f"{_name_of(path, 1)}-{digest(str(path))[:6]}"
    return re.sub(r"[^\w.+-]", "_", "-".join([*path.parts[-depth:-1], path.stem]))
