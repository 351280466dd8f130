"""A sweep as other tools store it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from kernelsweep.core.records import Config, Trial, finite_number

MILLISECONDS = {
    **dict.fromkeys(["s", "seconds"], 1e3),
    **dict.fromkeys(["ms", "milliseconds", "miliseconds"], 1.0),
    **dict.fromkeys(["us", "μs", "microseconds"], 1e-3),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-6),
}


@dataclass
class Recording:
    device: str  # the maker's name; empty if the file gives none
    kernel: str
    problem_size: Any
    parameters: dict[str, list[Any]]
    trials: list[Trial]
    remarks: list[str] = field(default_factory=list)  # what the reader left out or assumed
    notes: dict[str, Any] = field(default_factory=dict)  # the further keys of a cache's header


def extents_of(size: Any) -> list[Any]:
    """Of a recording's `problem_size`. There are none if it is unknown, or a function."""
    listed = [] if size in (None, "callable") else size if isinstance(size, list) else [size]
    return [each if finite_number(each) is None else int(float(each)) for each in listed]


def values_seen(configs: Iterable[Config]) -> dict[str, list[Any]]:
    """Each parameter with its values, in order of appearance. A value may be a list."""
    seen: dict[str, dict[str, Any]] = {}
    for config in configs:
        for name, value in config.items():
            seen.setdefault(name, {}).setdefault(repr(value), value)
    return {name: list(values.values()) for name, values in seen.items()}


def as_json(content: Any, indent: int | None = None) -> str:
    return json.dumps(content, indent=indent, default=_plain)


def _plain(value: Any) -> Any:
    return (
        value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else str(value)
    )
