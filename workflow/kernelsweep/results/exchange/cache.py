"""Kernel Tuner's cache files. Its own reader rewrites the file that it reads."""

import json
import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import atomic
from kernelsweep.core.records import Config, Row, Status, Trial, finite_number
from kernelsweep.results.exchange.recording import MILLISECONDS, Recording, as_json, values_seen

FAILURES = {
    "InvalidConfig": Status.SKIPPED,
    "CompilationFailedConfig": Status.COMPILE_ERROR,
    "RuntimeFailedConfig": Status.LAUNCH_ERROR,
    "ErrorConfig": Status.LAUNCH_ERROR,
}
MARKERS = {Status.SKIPPED: "InvalidConfig", Status.COMPILE_ERROR: "CompilationFailedConfig"}
FAILED_TIME = 1e20  # how early versions mark a failure

# What the format has no place for. Kernel Tuner carries unknown keys along.
STATUS, MESSAGE, ERROR = "kernelsweep_status", "kernelsweep_message", "kernelsweep_error"
DEVICE, UNTRIED = "kernelsweep_device", "untried"
HEADER = ("device_name", "kernel_name", "problem_size", "tune_params_keys", "tune_params", "cache")

_ENTRIES = re.compile(r'"cache"\s*:\s*\{')
_BETWEEN_ENTRIES = re.compile(r"[\s,]*")
_COLON = re.compile(r"\s*:?\s*")
_CUT_TOKEN = re.compile(r"[\w.+\\-]*\Z")


def trial_of(entry: Mapping[str, Any], names: Sequence[str]) -> Trial:
    """Keys that are neither parameters nor the outcome stay in `extra`."""
    config = {name: entry[name] for name in names}
    rest = {key: value for key, value in entry.items() if key not in config}
    # Some versions put the failure in place of the objective, whichever that was.
    marks = {key: v for key, v in rest.items() if isinstance(v, str) and v in FAILURES}
    taken = {"time", "__error__", STATUS, MESSAGE, ERROR, *marks}
    extra = {key: value for key, value in rest.items() if key not in taken}
    trial = Trial(config, Status.OK, error=finite_number(rest.get(ERROR)), extra=extra)
    samples = _samples(rest.get("times"))
    time = finite_number(rest.get("time", statistics.fmean(samples) if samples else None))
    if rest.get(STATUS) in tuple(Status) and rest[STATUS] != Status.OK:
        trial.status, trial.message = Status(rest[STATUS]), str(rest.get(MESSAGE, ""))
    elif marks:
        mark = next(iter(marks.values()))
        trial.status, trial.message = FAILURES[mark], f"recorded as {mark}"
    elif rest.get("__error__") is not None:
        trial.status = Status.LAUNCH_ERROR
        trial.message = str(rest["__error__"] or "recorded as failed, without a cause")
    elif time is not None and 0 < time < FAILED_TIME:
        trial.time_us, trial.spread = time * 1000, _spread(samples)
    elif "time" in rest:
        trial.status = Status.LAUNCH_ERROR
        trial.message = f"recorded as failed, with the time {rest['time']!r:.80}"
    else:
        trial.status, trial.message = Status.SKIPPED, "recorded without a time"
    return trial


def entry_of(trial: Trial) -> Row:
    entry = {**trial.config, **trial.extra, **trial.config}
    if trial.error is not None and math.isfinite(trial.error):
        entry[ERROR] = trial.error
    if trial.ok and trial.time_us:
        return entry | {"time": trial.time_us / 1000}
    marker = MARKERS.get(trial.status, "RuntimeFailedConfig")
    return entry | {"__error__": marker, STATUS: str(trial.status), MESSAGE: trial.message}


def from_cache(content: Mapping[str, Any]) -> Recording:
    declared, entries = content.get("tune_params") or {}, content["cache"]
    if not isinstance(entries, dict):
        raise InputError('"cache" does not map configurations to their results')
    if not isinstance(declared, dict) or not all(isinstance(v, list) for v in declared.values()):
        raise InputError('"tune_params" does not map parameters to lists of values')
    names = content.get("tune_params_keys") or list(declared)
    if not names or not isinstance(names, list) or not all(isinstance(n, str) for n in names):
        raise InputError('neither "tune_params_keys" nor "tune_params" names the parameters')
    trials = [
        trial_of(_timed(_completed(key, entry, names, declared), content), names)
        for key, entry in entries.items()
        if not (isinstance(entry, dict) and entry.get(STATUS) == UNTRIED)
    ]
    seen = values_seen(trial.config for trial in trials)
    return Recording(
        str(content.get(DEVICE) or content.get("device_name") or ""),
        str(content.get("kernel_name") or ""),
        content.get("problem_size"),
        {name: declared.get(name) or seen.get(name, []) for name in names},
        trials,
        notes={key: value for key, value in content.items() if key not in HEADER},
    )


def _timed(entry: Row, header: Mapping[str, Any]) -> Row:
    """A cache from another tuner may have its own name for the time, and say its unit."""
    objective = header.get("objective")
    if "time" in entry or str(objective) not in entry or not is_duration(objective, None):
        return entry
    return entry | {"time": in_milliseconds(entry[str(objective)], header.get("timeunit", "ms"))}


def parse_maybe_unclosed(text: str) -> tuple[Any, bool]:
    """JSON, or a cache whose run was killed; and whether it ends inside an entry.
    Damage anywhere but at the end raises `json.JSONDecodeError`."""
    try:
        return json.loads(text), False
    except json.JSONDecodeError as error:
        if not (start := _ENTRIES.search(text)):
            raise
        damage = error
    text, decoder = text.rstrip("\0 \t\r\n"), json.JSONDecoder()
    content, position = json.loads(text[: start.end()] + "}}"), start.end()
    while text[(position := _skip(_BETWEEN_ENTRIES, text, position)) : position + 1] not in "}":
        try:
            key, position = decoder.raw_decode(text, position)
            entry, position = decoder.raw_decode(text, _skip(_COLON, text, position))
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or _CUT_TOKEN.match(text, error.pos):
                return content, True
            raise
        content["cache"][str(key)] = entry
    if text[position:].strip("}, \t\r\n"):
        raise damage
    return content, False


def write_cache(path: Path, recording: Recording, untried: Iterable[Config] = ()) -> None:
    """Simulation mode stops at a configuration that is absent, so `untried` ones count as
    invalid."""
    header = {
        "device_name": recording.device,
        "kernel_name": recording.kernel,
        **({} if recording.problem_size is None else {"problem_size": recording.problem_size}),
        "tune_params_keys": list(recording.parameters),
        "tune_params": recording.parameters,
        "objective": "time",
        **recording.notes,
    }
    entries: dict[str, Row] = {}
    for entry in (
        *map(entry_of, recording.trials),
        *(config | {"__error__": "InvalidConfig", STATUS: UNTRIED} for config in untried),
    ):
        if entry.keys() >= recording.parameters.keys():  # or it has no key
            entries.setdefault(",".join(str(entry[name]) for name in recording.parameters), entry)
    lines = ",\n".join(f"{as_json(key)}: {as_json(entry)}" for key, entry in entries.items())
    # Kernel Tuner knows a closed file by its last three characters, and reopens it with a comma.
    ending = "}\n}" if entries else ""
    with atomic(path) as partial:
        partial.write_text(f'{as_json(header)[:-1]},\n"cache": {{\n{lines}{ending}')


def _completed(key: str, entry: Any, names: list[str], declared: Mapping[str, list[Any]]) -> Row:
    """A parameter that an entry lacks can be read from the entry's key."""
    if not isinstance(entry, dict):
        raise InputError(f"the entry {key!r:.80} is not an object")
    in_key = key.split(",")
    for position, name in enumerate(names):
        if name not in entry:
            fits = len(in_key) == len(names)
            meant = [v for v in declared.get(name, ()) if fits and str(v) == in_key[position]]
            if not meant:
                raise InputError(f"the entry {key!r:.80} has no value for {name}")
            entry[name] = meant[0]
    return entry


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _samples(times: Any) -> list[float]:
    numbers = map(finite_number, times if isinstance(times, list) else ())
    return [each for each in numbers if each is not None and 0 < each < FAILED_TIME]


def _spread(samples: list[float]) -> float | None:
    if len(samples) < 2:
        return None
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / middle


def in_milliseconds(value: Any, unit: object) -> Any:
    factor = MILLISECONDS.get(str(unit).strip().casefold())
    if factor is None:
        raise InputError(unknown_name("time unit", unit, MILLISECONDS))

    def scaled(each: Any) -> Any:
        amount = finite_number(each)
        return each if amount is None or amount >= FAILED_TIME else amount * factor

    return [scaled(each) for each in value] if isinstance(value, list) else scaled(value)


def is_duration(name: object, unit: object) -> bool:
    if unit:
        return str(unit).strip().casefold() in MILLISECONDS
    return bool(re.search("time|duration", str(name), re.IGNORECASE))
