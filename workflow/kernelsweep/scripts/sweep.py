"""Where a call's trials come from: the device, an earlier run, or nowhere."""

import itertools
import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from kernelsweep.errors import InputError, Unavailable, unknown_name
from kernelsweep.evaluation.observing import Observers
from kernelsweep.exchange.recording import as_json
from kernelsweep.journal import Journal
from kernelsweep.objectives import TIME, Objective, ranked
from kernelsweep.records import Config, Status, Trial
from kernelsweep.scripts import results
from kernelsweep.scripts.bench import Bench
from kernelsweep.scripts.caches import STAMP, Cache, is_current
from kernelsweep.scripts.occasion import Occasion
from kernelsweep.search.ledger import Space
from kernelsweep.search.strategies import Search, search

COMPILE_AHEAD = 64  # configurations
FINALISTS = 3

_calls = itertools.count()  # a script may repeat a call on purpose


@dataclass
class Sweep:
    how: Search
    metrics: Mapping[str, Any] | None
    quiet: bool
    trials: list[Trial] = field(default_factory=list)
    foreign: list[Trial] = field(default_factory=list)  # those that another tool measured

    def trial(self, config: Config) -> Trial:
        raise NotImplementedError

    def compile_ahead(self, configs: Iterable[Config]) -> None:
        pass

    def clock(self) -> float:
        return time.monotonic()

    def run(self, space: Space) -> None:
        begun, self._evaluating = time.perf_counter(), 0.0
        if space.configs:
            search(space, self._evaluate, self.how, (), self.compile_ahead, clock=self.clock)
        thinking = (time.perf_counter() - begun - self._evaluating) * 1e3
        for trial in self.trials:
            trial.extra["strategy_time"] = thinking / len(self.trials)

    def record(self, trial: Trial) -> None:
        if not self.quiet:
            results.show(trial, self.metrics)

    def _evaluate(self, configs: Sequence[Config]) -> Iterator[Trial]:
        self.compile_ahead(configs[:COMPILE_AHEAD])
        for position, config in enumerate(configs, COMPILE_AHEAD):
            begun = time.perf_counter()
            trial = results.with_metrics(self.trial(config), self.metrics)
            _require_objectives(trial, self.how.objectives)
            self.compile_ahead(configs[position : position + 1])
            spent = time.perf_counter() - begun
            self._evaluating += spent
            accounted = sum(trial.extra.setdefault(account, 0) for account in results.ACCOUNTS)
            trial.extra["framework_time"] = max(spent * 1e3 - accounted, 0)
            trial.extra.setdefault("timestamp", str(datetime.now(UTC)))
            self.trials.append(trial)
            self.record(trial)
            yield trial


class Skipping(Sweep):
    """The hardware or the compiler is absent."""

    def __init__(self, how: Search, lack: Unavailable) -> None:
        # A strategy has nothing to go by, but the budget still says how many rows to expect.
        super().__init__(how, None, quiet=True)
        self._lack = lack

    def run(self, space: Space) -> None:
        chosen = space.configs[: self.how.most_configs(len(space))]
        self.how = replace(self.how, strategy="brute_force", options={})
        super().run(Space(space.parameters, chosen))

    def trial(self, config: Config) -> Trial:
        return self._lack.as_trial(config)


class Replay(Sweep):
    """`simulation_mode`. Time passes as it did when the cache was made."""

    def __init__(self, how: Search, metrics: Any, quiet: bool, cache: Cache) -> None:
        super().__init__(how, metrics, quiet)
        self._cache, self.simulated_ms = cache, 0.0

    def clock(self) -> float:
        return time.monotonic() + self.simulated_ms / 1e3

    def trial(self, config: Config) -> Trial:
        absent = Trial(config, Status.SKIPPED, f"not in {self._cache.path.name}")
        self.foreign.append(trial := self._cache.get(config) or absent)
        self.simulated_ms += sum(trial.extra.get(account) or 0 for account in results.ACCOUNTS)
        return trial


class Measuring(Sweep):
    def __init__(
        self,
        how: Search,
        metrics: Any,
        quiet: bool,
        bench: Bench,
        iterations: int,
        observers: list[Any],
        cache: Cache | None,
    ) -> None:
        super().__init__(how, metrics, quiet)
        self._bench, self._iterations, self._cache = bench, iterations, cache
        self._observers = Observers(observers, bench, iterations) if observers else None
        occasion, self._call = Occasion.current(), next(_calls)
        self._journal = Journal(occasion.journal) if occasion.folder else None
        self._conditions = f"{iterations} {[type(each).__name__ for each in observers]}"
        self._fresh: Trial | None = None

    def compile_ahead(self, configs: Iterable[Config]) -> None:
        wanted = (c for c in itertools.islice(configs, COMPILE_AHEAD) if not self._earlier(c))
        self._bench.compile_ahead(self._bench.problem, map(self._bench.entry, wanted))

    def trial(self, config: Config) -> Trial:
        bench = self._bench
        if trial := self._earlier(config):
            if STAMP not in trial.extra:
                self.foreign.append(trial)
            trial.extra |= dict.fromkeys(results.ACCOUNTS, 0)
            return trial
        trial = bench.measure(config, self._iterations)
        if self._observers and trial.ok:
            trial = self._observers.observe(bench.problem, bench.entry(config), trial)
        trial.extra[STAMP] = self._stamp(config) or ["", "", ""]
        self._fresh = trial
        return trial

    def record(self, trial: Trial) -> None:
        super().record(trial)
        if self._journal and trial is self._fresh:
            self._journal.put(self._key(trial.config), json.loads(as_json(asdict(trial))))
        if self._cache and (trial is self._fresh or not self._cache.get(trial.config)):
            self._cache.put(trial)

    def final(self) -> tuple[Trial | None, Trial | None]:
        """The winner among the leaders and the first configuration, timed again together.
        One that fails now has failed in the sweep too."""
        objectives = self.how.objectives
        while right := [trial for trial in self.trials if trial.ok]:
            leaders = ranked(right, objectives)[:FINALISTS]
            first = [t for t in self.trials[:1] if t.ok and t not in leaders]
            entered, raced = [*leaders, *first], []
            for old, new in zip(entered, self._bench.final([*leaders, *first]), strict=True):
                if new.ok:
                    new.extra = old.extra | new.extra
                    raced.append(results.with_metrics(new, self.metrics))
                else:
                    old.status, old.message, old.error = new.status, new.message, new.error
                    old.time_us = old.spread = None
            configs = [trial.config for trial in leaders]
            if winners := ranked([trial for trial in raced if trial.config in configs], objectives):
                default = (trial for trial in raced if trial.config == self.trials[0].config)
                return winners[0], next(default, None)
        return None, None

    def _stamp(self, config: Config) -> list[str] | None:
        stamp = self._bench.stamp(config)
        return stamp and [f"{stamp[0]} {self._conditions}", *stamp[1:]]

    def _key(self, config: Config) -> str:
        return f"{self._call} {config!r}"

    def _earlier(self, config: Config) -> Trial | None:
        """From an interrupted run of this job, or from the script's cache."""
        found = [self._cache and self._cache.get(config)]
        if self._journal and (row := self._journal.get(self._key(config))):
            found.insert(0, Trial(**row | {"config": config, "status": Status(row["status"])}))
        for trial in filter(None, found):
            stamp = STAMP in trial.extra and self._stamp(config)
            if stamp is False or is_current(trial, stamp, self._bench.timeout):  # type: ignore[arg-type]
                return trial
        return None


def _require_objectives(trial: Trial, objectives: Sequence[Objective]) -> None:
    for objective in objectives:
        if trial.ok and objective != TIME and objective.column not in {*trial.extra, "time_us"}:
            known = {"time", *trial.extra} - {*results.BOOKKEEPING}
            note = f" ({trial.extra['metric_note']})" if trial.extra.get("metric_note") else ""
            raise InputError(unknown_name("objective", objective.column, known) + note)
