"""What was checked, what failed, and what a reader must know before trusting a number."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from kernelsweep.core.records import FAULTY, Row
from kernelsweep.results.analysis.results import Results, distinct, group, group_by, is_ours


@dataclass(frozen=True)
class Cause:
    """Outcomes of one implementation that went wrong in the same way, with the first of them."""

    example: Row
    count: int
    sizes: list[str]
    stages: list[str]


@dataclass(frozen=True)
class Record:
    """Every outcome of one implementation on one device."""

    operation: str
    implementation: str
    stages: dict[str, Counter[str]]
    worst: Row | None  # the passing outcome nearest to its tolerance


def outcomes(results: Results) -> list[Row]:
    """Each time that something ran, with its `stage`."""
    checks = [row | {"stage": row["check"]} for row in results.checks]
    trials = [row | {"stage": "sweep"} for row in results.trials]
    return [*checks, *trials, *(row | {"stage": "final"} for row in results.summary)]


def failures(rows: Iterable[Row]) -> list[Cause]:
    return causes(faults(rows))


def faults(rows: Iterable[Row]) -> list[Row]:
    """An imported sweep's failures are history, and no fault of this run."""
    return [row for row in rows if row["status"] in FAULTY and is_ours(row)]


def causes(rows: Iterable[Row]) -> list[Cause]:
    found = []
    for alike in group_by(rows, _kind_of_failure).values():
        # A summary row repeats the failure of its sweep, so it is not counted again.
        count = len({(row["size"], row["config"], row.get("check")) for row in alike})
        found.append(Cause(alike[0], count, distinct(alike, "size"), distinct(alike, "stage")))
    return found


def records(rows: Iterable[Row]) -> list[Record]:
    """The lines of one device's correctness grid."""
    grid = []
    for (name, implementation), own in group(rows, "operation", "implementation").items():
        stages = {stage: count_standings(each) for stage, each in group(own, "stage").items()}
        verified = [row for row in own if row["status"] == "ok" and row["error"] is not None]
        worst = max(verified, key=share_of_tolerance, default=None)
        grid.append(Record(name, implementation, stages, worst))
    return sorted(grid, key=lambda each: each.operation)


def count_standings(rows: Iterable[Row]) -> Counter[str]:
    """How many passed, were unverified, were skipped, and failed."""
    return Counter(map(_standing, rows))


def share_of_tolerance(row: Row) -> float:
    return row["error"] / row["error_limit"] if row["error_limit"] else 0.0


def is_unverified(row: Row) -> bool:
    """Compiling and the sanitizers pass without comparing any output."""
    return (
        row["status"] == "ok"
        and row["error"] is None
        and row.get("check") in (None, "edge", "hard")
    )


def first_line(message: str | None) -> str:
    return (message or "").strip().partition("\n")[0]


def _standing(row: Row) -> str:
    if row["status"] == "ok":
        return "unverified" if is_unverified(row) else "passed"
    return "skipped" if row["status"] == "skipped" else "failed"


def _kind_of_failure(row: Row) -> tuple[str, ...]:
    wording = re.sub(r"[-+]?\d[\d.,e+-]*", "#", first_line(row["message"]))
    return row["source"], row["operation"], row["implementation"], row["status"], wording
