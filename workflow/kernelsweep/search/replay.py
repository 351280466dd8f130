"""Run a strategy on a sweep that tried every configuration, with look-ups in place of trials."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kernelsweep.core.records import Row, Status, Trial
from kernelsweep.declaration.metrics import as_cell
from kernelsweep.search.ledger import Search, Space
from kernelsweep.search.objectives import TIME
from kernelsweep.search.strategies import search

SWEEP_COLUMNS = ["device", "origin", "operation", "size", "implementation"]
SMALLEST_SPACE = 4
USUAL_SHARE, USUAL_LEAST = 0.05, 40  # of the space, and configurations


@dataclass(frozen=True)
class RecordedSweep:
    place: Row
    configs: list[str]  # as JSON
    times: list[float]  # infinite for a failure, which is how a strategy takes it

    def budget(self, chosen: int | None) -> int:
        """A budget that covers the space would tell no strategy from another."""
        size = len(self.configs)
        usual = min(max(round(USUAL_SHARE * size), USUAL_LEAST), size // 2)
        return chosen if chosen and chosen < size else usual

    @cached_property
    def space(self) -> Space:
        loaded = [json.loads(text) for text in self.configs]
        names = list(dict.fromkeys(name for config in loaded for name in config))
        configs = [{name: as_cell(config.get(name)) for name in names} for config in loaded]
        values = {name: list(dict.fromkeys(config[name] for config in configs)) for name in names}
        return Space(values, configs)

    def replay(self, how: Search) -> np.ndarray:
        """The fraction of the optimum after each evaluation."""

        def look_up(config: Row) -> Trial:
            return Trial(config, Status.OK, time_us=self.times[self.space.nearest(config)])

        how = replace(how, budget=self.budget(how.budget))
        trials = search(self.space, lambda configs: map(look_up, configs), how)
        best = np.minimum.accumulate(list(map(TIME.cost, trials)) or [math.inf])
        # A search that ends early keeps its best.
        return np.pad(min(self.times) / best, (0, (how.budget or 0) - len(best)), mode="edge")


def recorded_sweeps(trials: pd.DataFrame, summary: pd.DataFrame) -> Iterator[RecordedSweep]:
    """Our exhaustive sweeps, and all imported ones: of those, the space is what was recorded."""
    sizes = summary.groupby(SWEEP_COLUMNS)["space_size"].max().to_dict()
    for place, rows in trials[trials["order"].notna()].groupby(SWEEP_COLUMNS):
        named = dict(zip(SWEEP_COLUMNS, place, strict=True))
        timed = rows["time_us"].where((rows["status"] == Status.OK) & (rows["time_us"] > 0))
        times = timed.fillna(math.inf).groupby(rows["config"], sort=False).min()
        whole = named["origin"] == "imported" or len(times) >= sizes.get(place, math.inf)
        if whole and len(times) >= SMALLEST_SPACE and times.min() < math.inf:
            yield RecordedSweep(named, list(times.index), times.tolist())
