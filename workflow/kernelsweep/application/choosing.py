"""Which configuration to run: the winners at the nearest sizes first, the defaults last."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelsweep.device import Device
from kernelsweep.operation import Dimensions, Implementation, Operation
from kernelsweep.paths import RESULTS, SHIPPED
from kernelsweep.records import FAULTY, Config, Row, Status
from kernelsweep.saved import PUBLISHED, SUMMARY
from kernelsweep.search.head_start import size_distance
from kernelsweep.space import configurations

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
        self._operation, self._device = operation, device
        folders = dict.fromkeys(root / PUBLISHED for root in (project, SHIPPED))
        published = [path for folder in folders for path in sorted(folder.rglob(SUMMARY))]
        self._rows: dict[Origin, list[Row]] = {
            "measured": self._read(project / RESULTS / SUMMARY, ["measured"]),
            "published": [
                row for path in published for row in self._read(path, ["measured", "published"])
            ],
        }

    def choices(
        self, implementations: Sequence[Implementation], dimensions: Dimensions, pins: Config
    ) -> Iterator[Choice]:
        """Best first. Each is allowed by `where`, and agrees with the pinned parameters."""
        faulty = {
            row["implementation"] for row in self._rows["measured"] if row["status"] in FAULTY
        }
        allowed = {each.name: each for each in implementations}
        trusted = {name: each for name, each in allowed.items() if name not in faulty}
        values = {**dimensions, "device": self._device}

        def agrees(config: Config) -> bool:
            return all(config.get(name, value) == value for name, value in pins.items())

        for origin, rows in self._rows.items():
            for row in _nearest_winners(
                rows, allowed if origin == "measured" else trusted, dimensions
            ):
                config, implementation = json.loads(row["config"]), allowed[row["implementation"]]
                # The declaration may have changed since.
                is_current = config.keys() == implementation.tune.keys()
                if is_current and agrees(config) and implementation.admits(values | config):
                    yield Choice(implementation.name, config, origin, row["size"])
        for start, stop in ((0, 1), (1, LAST_RESORTS)):
            for name, implementation in reversed(trusted.items()):  # the top of the ladder first
                space = filter(agrees, configurations(implementation, values))
                for config in itertools.islice(space, start, stop):
                    yield Choice(name, config, "default")

    def _read(self, summary: Path, origins: list[str]) -> list[Row]:
        if not summary.is_file():
            return []
        from kernelsweep.tables import read_table  # pandas takes a while

        devices, rows = read_table(summary.with_name("environment.parquet")), read_table(summary)
        labels = devices["device"][devices["name"] == self._device.name]
        wanted = rows["device"].isin(labels) & rows["origin"].fillna("measured").isin(origins)
        wanted &= (rows["operation"] == self._operation.name) & (rows["kind"] == "kernel")
        return [{str(key): row[key] for key in row} for row in rows[wanted].to_dict("records")]


def _nearest_winners(
    rows: list[Row], implementations: Mapping[str, Implementation], dimensions: Dimensions
) -> list[Row]:
    """The winner of each size, nearest first; then each size's runner-up, and so on."""
    right = [r for r in rows if r["status"] == Status.OK and r["implementation"] in implementations]

    def order(row: Row) -> tuple[int, float]:
        place = sum(
            each["size"] == row["size"] and each["time_us"] < row["time_us"] for each in right
        )
        return place, size_distance(json.loads(row["dimensions"]), dimensions)

    return sorted(right, key=order)
