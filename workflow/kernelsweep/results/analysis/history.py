"""The stored states of an operation, in the order in which they were measured."""

from dataclasses import dataclass

from kernelsweep.core.records import Row
from kernelsweep.results.analysis.results import group


@dataclass(frozen=True)
class History:
    """One operation on one device. A state has a row of the history table for each size."""

    source: str
    states: list[dict[str, Row]]

    @property
    def sizes(self) -> list[str]:
        return list(dict.fromkeys(size for state in self.states for size in state))


def find_histories(rows: list[Row]) -> list[History]:
    """Of the devices that have more than one state. A state without a date counts as oldest."""
    histories = []
    for source, own in group(rows, "source").items():
        states = sorted(group(own, "state").values(), key=lambda s: s[0]["measured_at"] or "")
        if len(states) > 1:
            histories.append(History(source, [{r["size"]: r for r in each} for each in states]))
    return histories
