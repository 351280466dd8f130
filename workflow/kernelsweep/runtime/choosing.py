"""Which configuration to run: the winners at the nearest sizes first, the defaults last."""

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelsweep.core.device import Device
from kernelsweep.core.paths import PUBLISHED, RESULTS, SHIPPED
from kernelsweep.core.records import FAULTY, Config, Row
from kernelsweep.declaration.operation import Dimensions, Implementation, Operation
from kernelsweep.declaration.space import configurations
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.winners import Winner, size_distance, summary_rows, winners_in

LAST_RESORTS = 256  # configurations to try, where `plan.require` rules out every default

Origin = Literal["measured", "published", "default"]


@dataclass(frozen=True)
class Choice:
    implementation: str
    config: Config
    origin: Origin
    size: str | None = None  # the label of the size at which it was measured


class Standings:
    """What is known about one operation on one device."""

    def __init__(self, operation: Operation, device: Device, project: Path) -> None:
        def rows_in(summary: Path) -> list[Row]:
            rows = summary_rows(summary, operation.name, device) if summary.is_file() else []
            return [row for row in rows if row["kind"] == "kernel" and row["origin"] != "imported"]

        own = [row for row in rows_in(project / RESULTS / SUMMARY) if row["origin"] == "measured"]
        folders = dict.fromkeys(root / PUBLISHED for root in (project, SHIPPED))
        published = [path for folder in folders for path in sorted(folder.rglob(SUMMARY))]
        self._device = device
        self._faulty = {row["implementation"] for row in own if row["status"] in FAULTY}
        self._winners: dict[Origin, list[Winner]] = {
            "measured": winners_in(own),
            "published": winners_in(row for path in published for row in rows_in(path)),
        }

    def choices(
        self, implementations: Sequence[Implementation], dimensions: Dimensions, pins: Config
    ) -> Iterator[Choice]:
        """Best first. Each is allowed by `where`, and agrees with the pinned parameters."""
        allowed = {each.name: each for each in implementations}
        trusted = {name: each for name, each in allowed.items() if name not in self._faulty}
        values = {**dimensions, "device": self._device}

        def agrees(config: Config) -> bool:
            return all(config.get(name, value) == value for name, value in pins.items())

        for origin, winners in self._winners.items():
            eligible = allowed if origin == "measured" else trusted
            for winner in _nearest_first(winners, eligible, dimensions):
                config, implementation = winner.config, allowed[winner.implementation]
                # The declaration may have changed since.
                is_current = config.keys() == implementation.tune.keys()
                if is_current and agrees(config) and implementation.admits(values | config):
                    yield Choice(implementation.name, dict(config), origin, winner.size)
        for start, stop in ((0, 1), (1, LAST_RESORTS)):
            for name, implementation in reversed(trusted.items()):  # the last declared first
                space = filter(agrees, configurations(implementation, values))
                for config in itertools.islice(space, start, stop):
                    yield Choice(name, config, "default")


def _nearest_first(
    winners: list[Winner], implementations: Container[str], dimensions: Dimensions
) -> list[Winner]:
    """The fastest of each size, nearest first; then each size's runner-up, and so on."""
    eligible = [each for each in winners if each.implementation in implementations]

    def order(winner: Winner) -> tuple[int, float]:
        place = sum(each.size == winner.size and each.time_us < winner.time_us for each in eligible)
        return place, size_distance(winner.dimensions, dimensions)

    return sorted(eligible, key=order)
