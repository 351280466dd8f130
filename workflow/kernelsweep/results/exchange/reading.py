"""Tell a Kernel Tuner cache from T4 results, and read either."""

from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, about
from kernelsweep.core.json_files import read_document
from kernelsweep.results.exchange.cache import from_cache, parse_maybe_unclosed
from kernelsweep.results.exchange.recording import Recording
from kernelsweep.results.exchange.t4 import from_t4


def read_recording(path: Path) -> Recording:
    content, cut = read_document(path, parse_maybe_unclosed)
    with about(path):
        keys = list(content) if isinstance(content, dict) else []
        if "cache" not in keys and "results" not in keys:
            raise InputError(f"neither a Kernel Tuner cache nor T4 results: {_instead(content)}")
        recording = from_cache(content) if "cache" in keys else from_t4(content)
    if cut:
        recording.remarks.append("the file ends inside an entry, which is left out")
    return recording


def _instead(content: Any) -> str:
    if not isinstance(content, dict):
        return f"it holds a {'list' if isinstance(content, list) else 'single value'}, no object"
    if "ConfigurationSpace" in content:
        return "it is a T1 search space, which belongs under `tune` in `overrides`"
    return f'it has no "cache" or "results" among its keys {list(content)!r:.200}'
