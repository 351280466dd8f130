"""T4, the open format for tuning results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.core.files import atomic
from kernelsweep.core.records import Row, Status, Trial, finite_number
from kernelsweep.results.exchange.cache import FAILED_TIME, MESSAGE, STATUS, entry_of, trial_of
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
MILLISECONDS = {
    **dict.fromkeys(["s", "seconds"], 1e3),
    **dict.fromkeys(["ms", "milliseconds", "miliseconds"], 1.0),
    **dict.fromkeys(["us", "μs", "microseconds"], 1e-3),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-6),
}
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
            trials.append(_trial(result, unit or "ms"))
    parameters = values_seen(trial.config for trial in trials)
    for trial in trials:  # in one order, so that equal configurations have equal text
        trial.config = {name: trial.config[name] for name in parameters if name in trial.config}
    return Recording(
        str(metadata.get("device_name") or metadata.get("device") or ""),
        str(metadata.get("kernel_name") or ""),
        metadata.get("problem_size"),
        parameters,
        trials,
        [] if unit else ["times without a unit are read as milliseconds"],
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


def _trial(result: Any, unit: str) -> Trial:
    if not isinstance(result, dict) or not isinstance(result.get("configuration"), dict):
        raise InputError('there is no "configuration"')
    entry = {
        DURATIONS.get(name, name): _in_milliseconds(value, unit)
        for name, value in _part(result, "times", dict).items()
    }
    for measurement in _part(result, "measurements", list):
        if not isinstance(measurement, dict) or "name" not in measurement:
            raise InputError("a measurement has no name")
        name, value = str(measurement["name"]), measurement.get("value")
        if name.casefold() == "time":
            name, value = "time", _in_milliseconds(value, measurement.get("unit") or unit)
        entry[name] = value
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


def _in_milliseconds(value: Any, unit: object) -> Any:
    factor = MILLISECONDS.get(str(unit).strip().casefold())
    if factor is None:
        raise InputError(unknown_name("time unit", unit, MILLISECONDS))

    def scaled(each: Any) -> Any:
        amount = finite_number(each)
        return each if amount is None or amount >= FAILED_TIME else amount * factor

    return [scaled(each) for each in value] if isinstance(value, list) else scaled(value)
