"""What the results offer: the winner at this very shape, a chooser, the nearest winners."""

import itertools
import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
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
from kernelsweep.results.chooser import LearntChooser
from kernelsweep.results.doubts import Doubts
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.outdated import flag_outdated
from kernelsweep.results.tables import rows_of_operation
from kernelsweep.results.winners import (
    CALLABLE_HANDICAP,
    Winner,
    labels_of,
    size_distance,
    summary_rows,
    winners_in,
    workload_winners,
)

LAST_RESORTS = 256  # configurations to try, where `plan.require` rules out every default

Origin = Literal["measured", "published", "related", "tuned", "default"]


@dataclass(frozen=True)
class Choice:
    implementation: str
    config: Config
    origin: Origin
    size: str | None = None  # the label of the size at which it was measured
    is_learnt: bool = False  # a chooser has picked it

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
        self._winners: dict[Origin, list[Winner]] = {"measured": [], "published": [], "related": []}
        self._of_workloads: list[tuple[Origin, Winner]] = []
        self._choosers: list[tuple[Origin, LearntChooser]] = []
        self._read(project / RESULTS / SUMMARY, "measured")
        for path in published:
            self._read(path, "published")
        self._choosers.sort(key=lambda pair: pair[0] == "related")

    @property
    def winners(self) -> list[Winner]:
        return [each for own in self._winners.values() for each in own]

    def verified_winners(self, languages: Container[str]) -> Iterator[Winner]:
        """Size by size, the fastest first; the project's own before the published ones."""
        for winners in (self._winners["measured"], self._winners["published"]):
            sizes = list(dict.fromkeys(each.size for each in winners))
            for each in sorted(winners, key=lambda each: (sizes.index(each.size), each.time_us)):
                choice = Choice(each.implementation, each.config, "measured")
                if (
                    each.language in languages
                    and self.vouch_for(choice)
                    and not self.fault_of(choice)
                ):
                    yield each

    def fault_of(self, choice: Choice) -> str | None:
        place = self._labels, self._operation.name, choice.implementation
        return self._doubts.against(*place, choice.config)

    def vouch_for(self, choice: Choice) -> bool:
        """Whether it has passed the check on this device model, with the source as it is now."""
        return choice.identity in self._verified

    def measured_at(
        self, implementations: Sequence[Implementation], dimensions: Dimensions, pins: Config
    ) -> Iterator[Choice]:
        """The winners at this very shape. Only with a chooser do published results come before the
        project's own at other sizes."""
        names, shape = {each.name for each in implementations}, as_stored(dimensions)
        ranked = [
            (origin, winner)
            for origin, winners in self._winners.items()
            for winner in _nearest_first([w for w in winners if _is_at(w, shape)], names, shape)
        ]
        ranked += [pair for pair in self._of_workloads if _is_at(pair[1], shape)]
        if self._winners["measured"] and all(own == "measured" for own, _ in self._choosers):
            ranked = [pair for pair in ranked if pair[0] == "measured"]
        if any(own != "related" for own, _ in self._choosers):
            ranked = [pair for pair in ranked if pair[0] != "related"]
        ranked.sort(key=lambda pair: pair[0] != "measured")
        offered = (Choice(w.implementation, dict(w.config), origin, w.size) for origin, w in ranked)
        named, values = {i.name: i for i in implementations}, {**dimensions, "device": self._device}
        # Once a winner is no longer offered, what it beat is no better than any other guess.
        return itertools.takewhile(
            lambda each: named[each.implementation].offers(each.config, values),
            (
                each
                for each in offered
                if each.implementation in named and agrees(pins, each.config)
            ),
        )

    def choices(
        self, implementations: Sequence[Implementation], dimensions: Dimensions, pins: Config
    ) -> Iterator[Choice]:
        """Best first. Each is allowed by `where`, and agrees with the pinned parameters."""
        values = {**dimensions, "device": self._device}
        guesses = self._guesses({each.name: each for each in implementations}, dimensions)
        yield from self._allowed(guesses, implementations, dimensions, pins)
        for start, stop in ((0, 1), (1, LAST_RESORTS)):
            # The last declared first, but callables after all plans.
            for implementation in sorted(implementations, key=lambda each: not each.is_callable)[
                ::-1
            ]:
                space = filter(partial(agrees, pins), configurations(implementation, values))
                for config in itertools.islice(space, start, stop):
                    yield Choice(implementation.name, config, "default")

    def _guesses(
        self, implementations: Mapping[str, Implementation], dimensions: Dimensions
    ) -> Iterator[Choice]:
        """A chooser is not asked about a shape beyond its own that some winner is nearer to."""
        for origin, chooser in self._choosers:
            beyond = chooser.extent.distance(dimensions)
            if not beyond or all(
                beyond <= size_distance(w.dimensions, dimensions) for w in self.winners
            ):
                for each in chooser.ranking(dimensions, self._device, implementations):
                    yield Choice(each.implementation, dict(each.config), origin, is_learnt=True)
        for origin, winners in self._winners.items():
            for winner in _nearest_first(winners, implementations, dimensions):
                yield Choice(winner.implementation, dict(winner.config), origin, winner.size)

    def _allowed(
        self,
        choices: Iterable[Choice],
        implementations: Sequence[Implementation],
        dimensions: Dimensions,
        pins: Config,
    ) -> Iterator[Choice]:
        named, values = {i.name: i for i in implementations}, {**dimensions, "device": self._device}
        for each in (each for each in choices if each.implementation in named):
            if agrees(pins, each.config) and named[each.implementation].offers(each.config, values):
                yield each

    def _read(self, summary: Path, origin: Origin) -> None:
        """The kernels' rows of all devices add to the doubts."""
        if not summary.is_file():
            return
        name, kernels = self._operation.name, self._operation.folder.parent

        def beside(table: str) -> list[Row]:
            return rows_of_operation(summary.with_name(f"{table}.parquet"), name)

        rows = [row | {"flags": ""} for row in summary_rows(summary, name)]  # an edit can be undone
        rows = [row for row in rows if row["kind"] == "kernel" and row["origin"] != "imported"]
        if not rows:
            return
        flag_outdated(rows, beside("catalogue"), kernels)
        self._doubts.add(rows, beside("trials"))
        labels, related = labels_of(self._device, summary, {row["device"] for row in rows})
        self._labels |= labels
        choosers = beside("choosers")
        here, members, shapes = (
            [row for row in table if row["device"] in labels]
            for table in (rows, choosers, beside("shapes"))
        )
        flag_outdated(members, [], kernels)
        passed = filter(_has_passed, here + [row | {"status": "ok"} for row in members])
        self._verified |= {(row["implementation"], row["config"]) for row in passed}
        own = [row for row in here if origin == "published" or row["origin"] == "measured"]
        self._winners[origin] += winners_in(own)
        self._of_workloads += [(origin, each) for each in workload_winners(shapes)]
        # What won on a related model is a good guess, but vouches for nothing.
        self._winners["related"] += winners_in(row for row in rows if row["device"] in related)
        for label in sorted(labels | related):
            if chooser := LearntChooser.from_rows(r for r in choosers if r["device"] == label):
                self._choosers.append(("related" if label in related else origin, chooser))


def agrees(pins: Config, config: Config) -> bool:
    return all(config.get(name, value) == value for name, value in pins.items())


def as_stored(dimensions: Dimensions) -> Dimensions:
    return dict(json.loads(json.dumps(dict(dimensions), default=str)))


def _is_at(winner: Winner, shape: Dimensions) -> bool:
    return all(shape.get(name, value) == value for name, value in winner.dimensions.items())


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
