"""The search of one call. Its trials come from a cache, from nowhere, or from `measuring`."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernelsweep.errors import InputError, Unavailable, unknown_name
from kernelsweep.exchange.recording import Recording
from kernelsweep.machine import Hardware
from kernelsweep.objectives import TIME, Objective
from kernelsweep.records import FAULTY, Config, Row, Status, Trial, assignments
from kernelsweep.scripts import results
from kernelsweep.scripts.caches import Cache
from kernelsweep.scripts.space import MOST_THREADS, launchable
from kernelsweep.search.ledger import Space
from kernelsweep.search.strategies import Search, search

# Configurations. On a CPU no trial runs beside a compiler, so they are compiled in batches.
COMPILE_AHEAD = 64


@dataclass(frozen=True)
class Request:
    """The arguments of a call that say what to try and what to keep."""

    space: Space
    how: Search
    metrics: Mapping[str, Any] | None
    quiet: bool
    cache: Path | None
    header: Recording  # of a new cache


class Sweep(ABC):
    def __init__(self, request: Request, space: Space, environment: Row, label: str | None) -> None:
        """`label` is that of the device, or None for that of the job."""
        self.request, self.space, self.environment, self.label = request, space, environment, label
        self.trials: list[Trial] = []
        self.foreign: set[int] = set()  # the ids of the trials that another tool measured
        self.warnings: list[str] = []
        self._evaluating = 0.0

    @abstractmethod
    def trial(self, config: Config) -> Trial: ...

    def compile_ahead(self, configs: Iterable[Config]) -> None:  # noqa: B027
        """For a sweep that compiles."""

    def keep(self, trial: Trial) -> None:  # noqa: B027
        """The trial is complete, with its metrics."""

    def final(self) -> tuple[Trial | None, Trial | None]:
        """The winner and the first configuration, timed again together."""
        return None, None

    def clock(self) -> float:
        return time.monotonic()

    def run(self) -> None:
        begun, how = time.perf_counter(), self.request.how
        if not self.request.quiet:
            print(f"Using: {self.environment['device_name']}")
        if self.space.configs:
            search(self.space, self._evaluate, how, (), self.compile_ahead, clock=self.clock)
        thinking = (time.perf_counter() - begun - self._evaluating) * 1e3
        for trial in self.trials:
            trial.extra["strategy_time"] = thinking / len(self.trials)
        own = [trial for trial in self.trials if id(trial) not in self.foreign]
        self._warn([trial for trial in own if trial.status in FAULTY], "failed")

    def _evaluate(self, configs: Sequence[Config]) -> Iterator[Trial]:
        for position, config in enumerate(configs):
            begun = time.perf_counter()
            if position % (COMPILE_AHEAD // 2) == 0:
                self.compile_ahead(configs[position : position + COMPILE_AHEAD])
            trial = results.with_metrics(self.trial(config), self.request.metrics)
            _require_objectives(trial, self.request.how.objectives)
            spent = time.perf_counter() - begun
            self._evaluating += spent
            accounted = sum(trial.extra.setdefault(account, 0) for account in results.ACCOUNTS)
            trial.extra["framework_time"] = max(spent * 1e3 - accounted, 0)
            trial.extra.setdefault("timestamp", str(datetime.now(UTC)))
            self.trials.append(trial)
            self.keep(trial)
            if not self.request.quiet:
                results.show(trial, self.request.metrics)
            yield trial

    def _warn(self, trials: list[Trial], what: str) -> None:
        """Kernel Tuner would have stopped, so this is said even in a quiet call."""
        if trials:
            first = f"{assignments(trials[0].config)}: {trials[0].status}: {trials[0].message}"
            count = f"{len(trials)} of {len(self.trials)} configurations {what}"
            self.warnings.append(f"{count}; {first}")


class Skipping(Sweep):
    """The hardware or the compiler is absent."""

    def __init__(self, request: Request, lack: Unavailable) -> None:
        print(f"Skipped: {lack}", file=sys.stderr)
        space, self._lack = launchable(request.space, MOST_THREADS), lack
        # A strategy would have nothing to go by, but its budget says how many rows to expect.
        how = Search("brute_force", budget=request.how.most_configs(len(space)))
        request = replace(request, how=replace(how, objectives=request.how.objectives), quiet=True)
        super().__init__(request, space, {"device_name": "none"}, None)

    def trial(self, config: Config) -> Trial:
        return self._lack.as_trial(config)


class Replay(Sweep):
    """`simulation_mode`. Time passes as it did when the cache was made."""

    def __init__(self, request: Request) -> None:
        if not request.cache:
            raise InputError("simulation_mode needs a cache to replay")
        self._cache = cache = Cache(request.cache, request.header, replay=True)
        self._absent: list[Trial] = []
        name = cache.found.device
        super().__init__(
            request,
            launchable(request.space, MOST_THREADS, known=cache.get),
            {"device_name": name, "simulation": True, "simulated_time": 0.0},
            Hardware("gpu", name, "").label or "unknown",
        )

    def clock(self) -> float:
        return time.monotonic() + self.environment["simulated_time"] / 1e3

    def run(self) -> None:
        super().run()
        self._warn(self._absent, "cannot be replayed")

    def trial(self, config: Config) -> Trial:
        if not (trial := self._cache.get(config)):
            trial = Trial(config, Status.SKIPPED, f"not in {self._cache.path.name}")
            self._absent.append(trial)
        self.foreign.add(id(trial))
        spent = (trial.extra.get(account) or 0 for account in results.ACCOUNTS)
        self.environment["simulated_time"] += sum(spent)
        return trial


def _require_objectives(trial: Trial, objectives: Sequence[Objective]) -> None:
    for objective in objectives:
        if trial.ok and objective != TIME and objective.column not in {*trial.extra, "time_us"}:
            known = {"time", *trial.extra} - {*results.BOOKKEEPING}
            note = f" ({trial.extra['metric_note']})" if trial.extra.get("metric_note") else ""
            raise InputError(unknown_name("objective", objective.column, known) + note)
