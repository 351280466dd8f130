"""Read another tool's JSON file, compressed or not, or say what is wrong with it."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, about
from kernelsweep.core.files import ENCODINGS, decode

MOST_BYTES = 512 * 2**20  # after decompression
OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive; unpack it",
    b"PAR1": "a parquet table",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
}


def read_document(path: Path, parse: Callable[[str], Any] = json.loads) -> Any:
    with about(path):
        text = _text(path)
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


def _text(path: Path) -> str:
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
