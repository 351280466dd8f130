"""What tuning finds. Each record becomes one row of a table, to which the caller adds `device`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from kernelsweep.core.records import FAULTY, Config, Row, Trial, assignments, config_text


@dataclass(frozen=True)
class Outcome:
    """A trial and its place. The further fields of a subclass are further columns."""

    operation: str
    size: str
    implementation: str
    trial: Trial

    def to_row(self) -> Row:
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "trial"}
        return {**self.trial.to_row(), **own, "message": _heading(self.trial) + self.trial.message}


def trial_in(row: Row) -> Trial:
    """The trial from which `Outcome.to_row` made the row."""
    place = {"device", "operation", "size", "implementation", "order"}
    trial = Trial.from_row({name: value for name, value in row.items() if name not in place})
    trial.message = trial.message.removeprefix(_heading(trial))
    return trial


def _heading(trial: Trial) -> str:
    return f"{assignments(trial.config)}: " if trial.status in FAULTY and trial.config else ""


@dataclass(frozen=True)
class SweepOutcome(Outcome):
    order: int


@dataclass(frozen=True)
class CheckOutcome(Outcome):
    check: str  # "edge"; or "compile", and then `size` is an architecture


@dataclass(frozen=True)
class FinalOutcome(Outcome):
    """A row of the summary. The work is unknown where the problem's arrays cannot be made."""

    dimensions: Mapping[str, Any]
    unit: str
    flops: float | None
    bytes: float | None

    def to_row(self) -> Row:
        row = super().to_row() | {"dimensions": json.dumps(dict(self.dimensions), default=str)}
        if self.bytes is None:
            del row["flops"], row["bytes"]
        return row


@dataclass(frozen=True)
class KernelOutcome(FinalOutcome):
    """An implementation's winner; or, if it has none, the fault that stands for all."""

    language: str
    objective: str
    default_config: Config
    default_time_us: float | None
    space_size: int

    def to_row(self) -> Row:
        default = config_text(self.default_config)
        return super().to_row() | {"kind": "kernel", "default_config": default}


@dataclass(frozen=True)
class BaselineOutcome(FinalOutcome):
    rival: bool

    def to_row(self) -> Row:
        return super().to_row() | {"kind": "baseline"}


@dataclass(frozen=True)
class ParetoMark:
    """With several objectives: whether a right trial of the sweep is on the front."""

    operation: str
    size: str
    implementation: str
    config: Config
    pareto: bool

    def to_row(self) -> Row:
        return vars(self) | {"config": config_text(self.config)}
