"""GPU MODE's `task.yml`: its cases, and where its other files lie."""

from pathlib import Path
from typing import Any

import yaml

from kernelsweep.core.errors import InputError
from kernelsweep.core.files import read_text


def cases(task: Path, key: str) -> list[dict[str, Any]]:
    listed = _read(task).get(key) or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise InputError(f"{task}: {key} must list cases, such as {{size: 128, seed: 1}}")
    return listed


def folders(task: Path | None) -> list[Path]:
    files = _read(task).get("files") or [] if task else []
    sources = (task.parent / each["source"] for each in files if task and "source" in each)
    return list(dict.fromkeys(each.resolve().parent for each in sources if each.is_file()))


def _read(task: Path) -> dict[str, Any]:
    """As the leaderboards' own harness reads it."""
    try:
        content = yaml.safe_load(read_text(task))
    except yaml.YAMLError as error:
        raise InputError(f"{task}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{task}: it needs the keys tests and benchmarks")
    return content
