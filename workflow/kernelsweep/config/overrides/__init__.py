"""An operation as the config has it: with other sizes, spaces or inputs than it declares."""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from kernelsweep.config.overrides.inputs import chosen_files, require_fit, size_of_files
from kernelsweep.config.overrides.sizes import chosen_sizes
from kernelsweep.config.overrides.spaces import with_spaces
from kernelsweep.config.settings import Settings, choose
from kernelsweep.core.errors import about
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Operation


def load_overridden(settings: Settings, name: str) -> Operation:
    folder = settings.kernels_folder / name
    own = settings.overrides.get(name, {})
    changes = {key: own[key] for key in ("sizes", "tune", "inputs") if own.get(key)}
    return _overridden(folder, json.dumps(changes)) if changes else catalogue.load(folder)


def with_true_names(settings: Settings) -> Settings:
    """With the overrides under the operations' own spelling, and as they read back from JSON."""
    known = catalogue.operation_names(settings.kernels_folder)
    with about("overrides"):
        named = {choose("operation", name, known): own for name, own in settings.overrides.items()}
    return replace(settings, overrides=_plain(named))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


@cache
def _overridden(folder: Path, changes_as_json: str) -> Operation:
    declared, changes = catalogue.load(folder), json.loads(changes_as_json)
    operation, place = copy.copy(declared), f"overrides.{declared.name}"
    with about(f"{place}.tune"):
        operation.implementations = with_spaces(declared, changes.get("tune", {}))
    with about(f"{place}.sizes"):
        sizes = chosen_sizes(declared, changes.get("sizes", {}))
    if inputs := changes.get("inputs"):
        with about(f"{place}.inputs"):
            sizes = sizes or size_of_files(declared, inputs)
            operation.input_files = {
                label: chosen_files(declared, inputs, label) for label in sizes
            }
            for label, files in operation.input_files.items():
                require_fit(declared, label, sizes[label], files)
    if sizes:
        operation.sizes, operation.same_sizes_everywhere = sizes, True
    return operation
