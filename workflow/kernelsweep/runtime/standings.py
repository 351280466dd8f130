"""What the results offer: the winners at the nearest sizes first, the defaults last."""

import itertools
import json
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from kernelsweep.core.device import Device
from kernelsweep.core.paths import PUBLISHED, RESULTS, SHIPPED
from kernelsweep.core.records import Config, Row, config_text, has_flag
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Dimensions, Operation
from kernelsweep.declaration.space import configurations
from kernelsweep.results.doubts import Doubts
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.outdated import flag_outdated
from kernelsweep.results.tables import rows_of_operation
from kernelsweep.results.winners import Winner, labels_of, size_distance, summary_rows, winners_in

CALLABLE_HANDICAP = 1.05  # its time leaves out Python, which a plan's call hardly needs
LAST_RESORTS = 256  # configurations to try, where `plan.require` rules out every default

Origin = Literal["measured", "published", "default"]


@dataclass(frozen=True)
class Choice:
    implementation: str
    config: Config
    origin: Origin
    size: str | None = None  # the label of the size at which it was measured

    @property
    def identity(self) -> tuple[str, str]:
        return self.implementation, config_text(self.config)


class Standings:
    """What the results say of one operation on one device."""

    def __init__(self, operation: Operation, device: Device, project: Path) -> None:
        self._operation, self._device = operation, device
        self._doubts, self._labels = Doubts(), set[str]()
        self._verified: set[tuple[str, str]] = set()
        flag_edits = partial(flag_outdated, catalogue=[], kernels=operation.folder.parent)
        self._doubts.add_stored(project / RESULTS, operation.name, flag_edits)
        folders = dict.fromkeys(root / PUBLISHED for root in (project, SHIPPED))
        published = [path for folder in folders for path in sorted(folder.rglob(SUMMARY))]
        own = [
            row for row in self._read(project / RESULTS / SUMMARY) if row["origin"] == "measured"
        ]
        self._winners: dict[Origin, list[Winner]] = {
            "measured": winners_in(own),
            "published": winners_in(row for path in published for row in self._read(path)),
        }

    def fault_of(self, choice: Choice) -> str | None:
        place = self._labels, self._operation.name, choice.implementation
        return self._doubts.against(*place, choice.config)

    def vouch_for(self, choice: Choice) -> bool:
        """Whether it has passed the check on this device model, with the source as it is now."""
        return choice.identity in self._verified

    def choices(
        self, implementations: Sequence[Implementation], dimensions: Dimensions, pins: Config
    ) -> Iterator[Choice]:
        """Best first. Each is allowed by `where`, and agrees with the pinned parameters."""
        allowed = {each.name: each for each in implementations}
        values = {**dimensions, "device": self._device}

        def agrees(config: Config) -> bool:
            return all(config.get(name, value) == value for name, value in pins.items())

        for origin, winners in self._winners.items():
            for winner in _nearest_first(winners, allowed, dimensions):
                config, implementation = winner.config, allowed[winner.implementation]
                # The declaration may have changed since.
                is_current = config.keys() == implementation.tune.keys()
                if is_current and agrees(config) and implementation.admits(values | config):
                    yield Choice(implementation.name, dict(config), origin, winner.size)
        for start, stop in ((0, 1), (1, LAST_RESORTS)):
            # The last declared first, but callables after all plans.
            for implementation in sorted(implementations, key=lambda each: not each.is_callable)[
                ::-1
            ]:
                space = filter(agrees, configurations(implementation, values))
                for config in itertools.islice(space, start, stop):
                    yield Choice(implementation.name, config, "default")

    def _read(self, summary: Path) -> list[Row]:
        """The kernels' rows of this device. Those of all devices add to the doubts."""
        if not summary.is_file():
            return []
        name, beside = self._operation.name, summary.with_name
        rows = [row | {"flags": ""} for row in summary_rows(summary, name)]  # an edit can be undone
        rows = [row for row in rows if row["kind"] == "kernel" and row["origin"] != "imported"]
        if not rows:
            return []
        catalogue = rows_of_operation(beside("catalogue.parquet"), name)
        flag_outdated(rows, catalogue, self._operation.folder.parent)
        self._doubts.add(rows, rows_of_operation(beside("trials.parquet"), name))
        labels = labels_of(self._device, summary, {row["device"] for row in rows})
        here = [row for row in rows if row["device"] in labels]
        self._labels |= labels
        self._verified |= {(r["implementation"], r["config"]) for r in filter(_has_passed, here)}
        return here


def _has_passed(row: Row) -> bool:
    """The first release recorded too little to tell that the plan is still the same."""
    is_known = "declaration" in json.loads(row.get("fingerprint") or "{}")
    return row["status"] == "ok" and is_known and not has_flag(row, "outdated")


def _nearest_first(
    winners: list[Winner], implementations: Container[str], dimensions: Dimensions
) -> list[Winner]:
    """The fastest of each size, nearest first; then each size's runner-up, and so on."""
    eligible = [each for each in winners if each.implementation in implementations]

    def cost(winner: Winner) -> float:
        return winner.time_us * (CALLABLE_HANDICAP if winner.language == "python" else 1)

    def order(winner: Winner) -> tuple[int, float]:
        place = sum(each.size == winner.size and cost(each) < cost(winner) for each in eligible)
        return place, size_distance(winner.dimensions, dimensions)

    return sorted(eligible, key=order)
