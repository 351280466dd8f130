"""Open another tool's JSON file, whatever state it is in, and tell what it holds."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernelsweep.errors import InputError
from kernelsweep.exchange.cache import from_cache, parse_unclosed
from kernelsweep.exchange.recording import Recording
from kernelsweep.exchange.t4 import from_t4

MOST_BYTES = 512 * 2**20  # after decompression
PIECE = 2**24
GZIP = b"\x1f\x8b"
OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive; unpack it",
    b"BZh": "compressed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"PAR1": "a parquet table",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
}


def read_recording(path: Path) -> Recording:
    """A Kernel Tuner cache or T4 results."""
    with about(path):
        text, cut = _text(path), False
        try:
            content = json.loads(text)
        except json.JSONDecodeError:
            if not (unclosed := parse_unclosed(text)):
                raise
            content, cut = unclosed
        keys = list(content) if isinstance(content, dict) else []
        if "cache" not in keys and "results" not in keys:
            raise InputError(f"neither a Kernel Tuner cache nor T4 results: {_instead(content)}")
        recording = from_cache(content) if "cache" in keys else from_t4(content)
    if cut:
        recording.remarks.append("the file ends inside an entry, which is left out")
    return recording


def read_document(path: Path) -> Any:
    with about(path):
        return json.loads(_text(path))


def require_readable(path: Path) -> None:
    """What can be said without reading the file."""
    if not path.is_file():
        raise InputError("is not a file" if path.exists() else "does not exist")
    _require_within_limit(path.stat().st_size)


@contextmanager
def about(subject: Path | str) -> Iterator[None]:
    """Whatever is wrong with a file or a setting becomes one message, led by its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    except json.JSONDecodeError as error:
        place = f"{subject}, line {error.lineno}, column {error.colno}"
        found = error.doc[error.pos : error.pos + 30].partition("\n")[0]
        cause = f"{error.msg.removesuffix(' at')} at {repr(found) if found else 'the end'}"
        raise InputError(f"{place}: not valid JSON: {cause}") from None
    except RecursionError:
        raise InputError(f"{subject}: nested too deeply") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{subject}: the gzip file is cut off or damaged: {error}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{subject}: {getattr(error, 'strerror', None) or error}") from None


def _text(path: Path) -> str:
    require_readable(path)
    with path.open("rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
        size = 0
        while piece := source.read(PIECE):  # measured before any of it is kept
            _require_within_limit(size := size + len(piece))
        source.seek(0)
        data = source.read()
    for signature, kind in OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(f"not JSON, but {kind}")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if not text or text.isspace():
        raise InputError("the file is empty")
    return text


def _require_within_limit(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"larger than the limit of {MOST_BYTES // 2**20} MiB, once unpacked")


def _instead(content: Any) -> str:
    if not isinstance(content, dict):
        return f"it holds a {'list' if isinstance(content, list) else 'single value'}, no object"
    if "ConfigurationSpace" in content:
        return "it is a T1 search space, which belongs under `tune` in `overrides`"
    return f'it has no "cache" or "results" among its keys {list(content)!r:.200}'
