"""A sweep on the device, which spares what its journal or the script's cache has already."""

import itertools
import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from kernelsweep.evaluation.observing import Observers
from kernelsweep.exchange.recording import as_json
from kernelsweep.journal import Journal
from kernelsweep.objectives import ranked
from kernelsweep.records import Config, Status, Trial
from kernelsweep.scripts import results
from kernelsweep.scripts.bench import Bench
from kernelsweep.scripts.caches import STAMP, Cache, is_current
from kernelsweep.scripts.occasion import Occasion
from kernelsweep.scripts.space import launchable
from kernelsweep.scripts.sweep import COMPILE_AHEAD, Request, Sweep
from kernelsweep.settings import FINALISTS

_calls = itertools.count()  # a script may repeat a call on purpose


class Measuring(Sweep):
    def __init__(
        self, request: Request, bench: Bench, iterations: int, observers: list[Any]
    ) -> None:
        environment, hardware = dict(bench.environment), bench.hardware
        space = launchable(request.space, environment.pop("max_threads"))
        label = hardware.label if hardware.kind == "cpu" else None
        super().__init__(request, space, environment, label)
        header = replace(request.header, device=environment["device_name"])
        self._cache = Cache(request.cache, header) if request.cache else None
        self._bench, self._iterations = bench, iterations
        self._observers = Observers(observers, bench, iterations)
        self._conditions = f"{iterations} {[type(each).__name__ for each in observers]}"
        occasion, self._call = Occasion.current(), next(_calls)
        self._journal = Journal(occasion.journal) if occasion.folder else None
        self._fresh: Trial | None = None

    def run(self) -> None:
        try:
            super().run()
        finally:
            if self._cache:
                self._cache.write()
        cached = [trial for trial in self.trials if id(trial) in self.foreign]
        self._warn(cached, "come unchecked from a cache that Kernel Tuner wrote")

    def compile_ahead(self, configs: Iterable[Config]) -> None:
        wanted = (c for c in itertools.islice(configs, COMPILE_AHEAD) if not self._earlier(c))
        self._bench.compile_ahead(self._bench.problem, map(self._bench.entry, wanted))

    def trial(self, config: Config) -> Trial:
        if trial := self._earlier(config):
            if STAMP not in trial.extra:
                self.foreign.add(id(trial))
            trial.extra |= dict.fromkeys(results.ACCOUNTS, 0)
            return trial
        bench = self._bench
        trial = bench.measure(config, self._iterations)
        self._fresh = trial = self._observers.observe(bench.problem, bench.entry(config), trial)
        trial.extra[STAMP] = self._stamp(config)
        return trial

    def keep(self, trial: Trial) -> None:
        if self._journal and trial is self._fresh:
            self._journal.put(self._key(trial.config), json.loads(as_json(asdict(trial))))
        if self._cache and id(trial) not in self.foreign:
            held = self._cache.get(trial.config)
            if not held or held.extra.get("timestamp") != trial.extra["timestamp"]:
                self._cache.put(trial)

    def final(self) -> tuple[Trial | None, Trial | None]:
        """Where every finalist fails, the next ones get their turn."""
        objectives, first = self.request.how.objectives, self.trials[:1]
        while right := [trial for trial in self.trials if trial.ok]:
            leaders = ranked(right, objectives)[: FINALISTS["default"]]  # a script has no suite
            configs = [trial.config for trial in leaders]
            raced = self._race(leaders + [t for t in first if t.ok and t.config not in configs])
            if winners := ranked([trial for trial in raced if trial.config in configs], objectives):
                return winners[0], next((t for t in raced if t.config == first[0].config), None)
        return None, None

    def _race(self, entered: list[Trial]) -> list[Trial]:
        """Those that pass. One that fails now has failed in the sweep too."""
        raced = []
        for old, new in zip(entered, self._bench.final(entered), strict=True):
            if new.ok:
                new.extra = old.extra | new.extra
                raced.append(results.with_metrics(new, self.request.metrics))
            else:
                old.status, old.message, old.error = new.status, new.message, new.error
                old.time_us = old.spread = None
                self.foreign.discard(id(old))
        return raced

    def _stamp(self, config: Config) -> list[str]:
        code, *data = self._bench.stamp(config)
        return [f"{code} {self._conditions}", *data]

    def _key(self, config: Config) -> str:
        return f"{self._call} {config!r}"

    def _earlier(self, config: Config) -> Trial | None:
        """From an interrupted run of this job, or from the script's cache."""
        found = [self._cache.get(config) if self._cache else None]
        if self._journal and (row := self._journal.get(self._key(config))):
            own = {"config": config, "status": Status(row["status"]), "extra": dict(row["extra"])}
            found.insert(0, Trial(**row | own))
        for trial in filter(None, found):
            if STAMP not in trial.extra or is_current(
                trial, self._stamp(config), self._bench.timeout
            ):
                return trial
        return None
