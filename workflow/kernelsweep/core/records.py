"""What a trial leaves behind."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

Config = dict[str, Any]
Row = dict[str, Any]


class Status(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    COMPILE_ERROR = "compile_error"
    LAUNCH_ERROR = "launch_error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"


FAULTY = frozenset(Status) - {Status.OK, Status.SKIPPED}
UNCAPTURED = "uncaptured"  # the flag of a time that includes the host's launches


@dataclass
class Trial:
    """The outcome of one configuration, or of a baseline, at one size."""

    config: Config
    status: Status
    message: str = ""
    time_us: float | None = None
    spread: float | None = None
    error: float | None = None
    error_limit: float | None = None
    extra: Row = field(default_factory=dict)  # further columns, such as registers

    @property
    def ok(self) -> bool:
        return self.status == Status.OK

    def to_row(self) -> Row:
        row = asdict(self)
        return {**row.pop("extra"), **row, "config": config_text(self.config)}

    @classmethod
    def from_row(cls, row: Row) -> "Trial":
        extra = dict(row)
        own = {name: extra.pop(name) for name in cls.__dataclass_fields__ if name in extra}
        own.update(config=json.loads(own["config"]), status=Status(own["status"]))
        return cls(**own, extra=extra)


def config_text(config: Mapping[str, Any]) -> str:
    return json.dumps(config, ensure_ascii=False)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def assignments(values: Mapping[str, Any]) -> str:
    """`n=4, m=2`: how dimensions and configurations read in messages and labels."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


def tagged(label: str, tag: str | None) -> str:
    """The `device` of a run's rows, so that each tag has rows and a folder of its own."""
    return f"{label}@{tag}" if tag else label


def model_and_tag(device: str) -> tuple[str, str]:
    model, _, tag = device.partition("@")
    return model, tag


def finite_number(value: Any) -> float | None:
    """The finite number that a value from another tool's file stands for, if any."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (ValueError, OverflowError):
        return None


def has_flag(row: Row, flag: str) -> bool:
    return flag in (row.get("flags") or "").split(",")


def add_flag(row: Row, flag: str) -> None:
    flags = filter(None, [*(row.get("flags") or "").split(","), flag])
    row["flags"] = ",".join(dict.fromkeys(flags))


def timed_alike(one: Row, other: Row) -> tuple[float, float]:
    """Their times by one method: without a graph for both, if either cannot be captured."""
    uncaptured = one.get("uncaptured_time_us"), other.get("uncaptured_time_us")
    if uncaptured[0] and uncaptured[1] and any(has_flag(row, UNCAPTURED) for row in (one, other)):
        return uncaptured[0], uncaptured[1]
    return one["time_us"], other["time_us"]


def speedup_over(rival: Row, row: Row) -> float:
    theirs, own = timed_alike(rival, row)
    return theirs / own
