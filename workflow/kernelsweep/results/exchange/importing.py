"""Read Kernel Tuner caches and T4 results, and turn those under `imports` into rows."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelsweep.core.columns import OWN_COLUMNS
from kernelsweep.core.errors import InputError, about
from kernelsweep.core.files import paths_matching, read_document, require_readable
from kernelsweep.core.machine import Hardware
from kernelsweep.core.records import Row, Status, Trial, finite_number
from kernelsweep.results.exchange.cache import from_cache, parse_maybe_unclosed
from kernelsweep.results.exchange.recording import Recording, extents_of
from kernelsweep.results.exchange.t4 import from_t4

UNKNOWN = "unknown"
PREFIX = "imported_"  # for a key of the file that has the name of one of our columns
MOST_EXTRA_COLUMNS = 200
MILLIJOULES = {"energy_mj": 1, "nvml_energy": 1000, "ps_energy": 1000}


def import_files(patterns: Iterable[str]) -> list[Path]:
    """Each file once."""
    files: dict[Path, Path] = {}
    for path in paths_matching(patterns):
        with about(path):
            require_readable(path)
        files.setdefault(path.resolve(), path)
    return list(files.values())


def read_recording(path: Path) -> Recording:
    content, cut = read_document(path, parse_maybe_unclosed)
    with about(path):
        if not isinstance(content, dict) or content.keys().isdisjoint({"cache", "results"}):
            raise InputError(f"neither a Kernel Tuner cache nor T4 results: {_instead(content)}")
        recording = from_cache(content) if "cache" in content else from_t4(content)
    if cut:
        recording.remarks.append("the file ends inside an entry, which is left out")
    return recording


def _instead(content: Any) -> str:
    if not isinstance(content, dict):
        return f"it holds a {'list' if isinstance(content, list) else 'single value'}, no object"
    if "ConfigurationSpace" in content:
        return "it is a T1 search space, which belongs under `tune` in `overrides`"
    return f'it has no "cache" or "results" among its keys {list(content)!r:.200}'


def imported_rows(files: Iterable[Path]) -> dict[str, list[Row]]:
    """By table. Each file is one sweep, and lends it its name."""
    rows: dict[str, list[Row]] = {"trials": [], "summary": [], "catalogue": []}
    devices: dict[str, Row] = {}
    for path in files:
        recording = read_recording(path)
        place = _place(path, recording, {row["implementation"] for row in rows["summary"]})
        with about(path):
            trials = _trial_rows(recording, place)
        rows["trials"] += trials
        rows["summary"].append(_summary_row(recording, trials))
        rows["catalogue"].append(_catalogue_row(path, recording, place))
        label = place["device"]
        devices[label] = {"device": label, "origin": "imported", "name": recording.device or label}
    return rows | {"environment": list(devices.values())}


def _place(path: Path, recording: Recording, taken: set[str]) -> Row:
    name = stem = re.sub(
        r"(?<=.)(\.json)?(\.(gz|bz2|xz|zst))?$", "", path.name, flags=re.IGNORECASE
    )
    copies = 1
    while name in taken:
        name = f"{stem} ({(copies := copies + 1)})"
    return {
        "device": Hardware("gpu", recording.device, "").label or UNKNOWN,
        "origin": "imported",
        "operation": recording.kernel or stem,
        "size": "x".join(map(str, extents_of(recording.problem_size))) or UNKNOWN,
        "implementation": name,
    }


def _trial_rows(recording: Recording, place: Row) -> list[Row]:
    if not recording.trials:
        raise InputError("it holds no results")
    extras = {key for trial in recording.trials for key in trial.extra}
    if len(extras) > MOST_EXTRA_COLUMNS:
        raise InputError(f"it has {len(extras):,} columns, and the limit is {MOST_EXTRA_COLUMNS}")
    return [
        replace(trial, extra=_columns(trial)).to_row() | place | {"order": order}
        for order, trial in enumerate(recording.trials)
    ]


def _columns(trial: Trial) -> Row:
    columns = {
        (PREFIX + key if key in OWN_COLUMNS else key): (
            json.dumps(value) if isinstance(value, list | dict) else value
        )
        for key, value in trial.extra.items()
    }
    for key, factor in MILLIJOULES.items():
        if trial.ok and (energy := finite_number(trial.extra.get(key))):
            return columns | {"energy_mj": energy * factor}
    return columns


def _summary_row(recording: Recording, trials: list[Row]) -> Row:
    right = [row for row in trials if row["status"] == Status.OK]
    best = dict(min(right, key=lambda row: row["time_us"], default=trials[0]))
    del best["order"]
    return best | {
        "kind": "kernel",
        "message": "; ".join(filter(None, [best["message"], *recording.remarks])),
        "dimensions": json.dumps(
            dict(zip("xyz", extents_of(recording.problem_size), strict=False))
        ),
        "space_size": len({row["config"] for row in trials}),
    }


def _catalogue_row(path: Path, recording: Recording, place: Row) -> Row:
    return {
        "operation": place["operation"],
        "selected": True,
        "definition": "",
        "implementation": place["implementation"],
        "kind": "kernel",
        "description": f"Imported from {path.name}.",
        "parameters": json.dumps(recording.parameters),
        "sources": "{}",
    }
