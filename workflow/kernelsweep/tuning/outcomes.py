"""What tuning finds. Each record becomes one row of a table, to which the caller adds `device`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kernelsweep.core.records import FAULTY, Row, Trial, assignments


@dataclass(frozen=True)
class Outcome:
    """A trial and its place. The further fields of a subclass are further columns."""

    operation: str
    size: str
    implementation: str
    trial: Trial

    def to_row(self) -> Row:
        own = {name: value for name, value in vars(self).items() if name != "trial"}
        return {**self.trial.to_row(), **own, "message": _heading(self.trial) + self.trial.message}


def trial_in(row: Row) -> Trial:
    """The trial from which `Outcome.to_row` made the row."""
    place = {"device", "operation", "size", "implementation", "order"}
    trial = Trial.from_row({name: value for name, value in row.items() if name not in place})
    trial.message = trial.message.removeprefix(_heading(trial))
    return trial


def carried_over(fault: Row) -> Trial:
    """A fault as it stands for its configuration at another size, or in another run."""
    trial = trial_in(fault)
    trial.message = f"seen at {fault['size']}, and unchanged since: {trial.message}"
    return trial


def _heading(trial: Trial) -> str:
    return f"{assignments(trial.config)}: " if trial.status in FAULTY and trial.config else ""


@dataclass(frozen=True)
class SweepOutcome(Outcome):
    order: int


@dataclass(frozen=True)
class CheckOutcome(Outcome):
    check: str  # "edge", "hard", "size", "interpret"; or "compile", whose `size` is an architecture


@dataclass(frozen=True)
class FinalOutcome(Outcome):
    """A row of the summary: a baseline, a winner, or the fault that stands for all of a sweep."""

    kind: str  # "kernel" or "baseline"
    dimensions: Mapping[str, Any]
    unit: str | None = None
    flops: float | None = None  # the work is unknown where the problem's arrays cannot be made
    bytes: float | None = None
    bus_bytes: float | None = None
    rival: bool | None = None  # of a baseline; the rest is of a kernel
    language: str | None = None
    objective: str | None = None
    default_config: str | None = None
    default_time_us: float | None = None
    space_size: int | None = None

    def to_row(self) -> Row:
        row = super().to_row() | {"dimensions": json.dumps(dict(self.dimensions), default=str)}
        if self.bytes is None:
            del row["flops"], row["bytes"]
        return row


@dataclass(frozen=True)
class ParetoMark(Outcome):
    pareto: bool  # with several objectives: whether a right trial of the sweep is on the front
