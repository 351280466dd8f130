"""T4, the open format for tuning results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.core.files import atomic
from kernelsweep.core.records import Row, Status, Trial, finite_number
from kernelsweep.results.exchange.cache import (
    MESSAGE,
    STATUS,
    entry_of,
    in_milliseconds,
    is_duration,
    trial_of,
)
from kernelsweep.results.exchange.recording import Recording, as_json, values_seen

INVALIDITY = {
    Status.OK: "correct",
    Status.WRONG: "correctness",
    Status.COMPILE_ERROR: "compile",
    Status.CRASHED: "runtime",
    Status.LAUNCH_ERROR: "runtime",
    Status.TIMEOUT: "timeout",
    Status.SKIPPED: "constraints",
}
STATUSES = {invalidity: status for status, invalidity in INVALIDITY.items()}
# T4's names of durations, and those of a Kernel Tuner cache.
DURATIONS = {
    "compilation": "compile_time",
    "compilation_time": "compile_time",
    "benchmark": "benchmark_time",
    "framework": "framework_time",
    "search_algorithm": "strategy_time",
    "validation": "verification_time",
    "runtimes": "times",
}


def from_t4(content: Mapping[str, Any]) -> Recording:
    metadata, results = _part(content, "metadata", dict), _part(content, "results", list)
    unit = metadata.get("timeunit")
    trials = []
    for position, result in enumerate(results, 1):
        with about(f"result {position}"):
            trials.append(_trial(result, unit))
    parameters = values_seen(trial.config for trial in trials)
    for trial in trials:  # in one order, so that equal configurations have equal text
        trial.config = {name: trial.config[name] for name in parameters if name in trial.config}
    return Recording(
        str(metadata.get("device_name") or metadata.get("device") or ""),
        str(metadata.get("kernel_name") or ""),
        metadata.get("problem_size"),
        parameters,
        trials,
        []
        if unit or all(_has_unit(each) for each in results)
        else ["times without a unit are read as milliseconds"],
    )


def write_t4(path: Path, recording: Recording) -> None:
    metadata = {
        "timeunit": "milliseconds",
        "device_name": recording.device,
        "kernel_name": recording.kernel,
        "problem_size": recording.problem_size,
    }
    results = [_result(trial) for trial in recording.trials]
    content = {"schema_version": "1.0.0", "metadata": metadata, "results": results}
    with atomic(path) as partial:
        partial.write_text(as_json(content, indent=1) + "\n")


def known_correct(trial: Trial) -> bool:
    """Compared with an answer: here, or according to the file that it was imported from."""
    claim = trial.extra.get("correctness", trial.extra.get("verification_time"))
    return trial.ok and (trial.error is not None or bool(finite_number(claim)))


def _trial(result: Any, unit: str | None) -> Trial:
    if not isinstance(result, dict) or not isinstance(result.get("configuration"), dict):
        raise InputError('there is no "configuration"')
    measurements = _part(result, "measurements", list)
    if not all(isinstance(each, dict) and "name" in each for each in measurements):
        raise InputError("a measurement has no name")
    timed = _time_among(measurements, _part(result, "objectives", list))
    own_unit = timed.get("unit") or unit or "ms"
    entry = {
        DURATIONS.get(name, name): in_milliseconds(
            value, unit or (own_unit if name == "runtimes" else "ms")
        )
        for name, value in _part(result, "times", dict).items()
    }
    entry |= {str(each["name"]): each.get("value") for each in measurements if each is not timed}
    if timed:
        entry["time"] = in_milliseconds(timed.get("value"), own_unit)
    structure = ("configuration", "times", "measurements", "objectives", "invalidity")
    entry |= {key: value for key, value in result.items() if key not in structure}

    invalidity = str(result.get("invalidity", "correct")).casefold()
    if invalidity not in STATUSES:
        raise InputError(unknown_name("invalidity", invalidity, STATUSES))
    status, message = STATUSES[invalidity], f"recorded with the invalidity {invalidity}"
    if status == Status.OK and result.get("correctness") in (0, "0"):
        status, message = Status.WRONG, "recorded with a correctness of 0"
    config = result["configuration"]
    return trial_of({STATUS: status, MESSAGE: message} | entry | config, list(config))


def _time_among(measurements: list[Row], objectives: list[Any]) -> Row:
    """The one called time, or else an objective that is a duration."""
    named = (each for each in measurements if str(each["name"]).casefold() == "time")
    sought = (
        m for m in measurements if m["name"] in objectives and is_duration(m["name"], m.get("unit"))
    )
    return next(named, None) or next(sought, {})


def _has_unit(result: Row) -> bool:
    timed = _time_among(result.get("measurements") or [], result.get("objectives") or [])
    return bool(timed.get("unit"))


def _result(trial: Trial) -> Row:
    entry = {key: value for key, value in entry_of(trial).items() if key not in trial.config}
    times = {name: entry.pop(key) for name, key in DURATIONS.items() if key in entry}
    stamp = {"timestamp": str(entry.pop("timestamp"))} if "timestamp" in entry else {}
    if trial.ok and not known_correct(trial):
        entry[STATUS] = str(trial.status)  # unchecked is not wrong, when it is read back
    return {
        **stamp,
        "configuration": trial.config,
        "times": times,
        "invalidity": INVALIDITY[trial.status],
        "correctness": int(known_correct(trial)),
        "measurements": [
            {"name": name, "value": _measured(value), "unit": "ms" if name == "time" else ""}
            for name, value in entry.items()
            if value is not None and name not in ("__error__", "correctness")
        ],
        "objectives": ["time"],
    }


def _measured(value: Any) -> Any:
    """The schema allows numbers, text and lists."""
    return as_json(value) if isinstance(value, bool | dict) else value


def _part(content: Mapping[str, Any], key: str, kind: type) -> Any:
    part = content.get(key) or kind()
    if not isinstance(part, kind):
        raise InputError(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return part
