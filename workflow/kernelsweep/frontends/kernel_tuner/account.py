"""The trials of one call with Kernel Tuner's bookkeeping, and the calls that run nothing."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, Unavailable, unknown_name
from kernelsweep.core.machine import Hardware
from kernelsweep.core.records import FAULTY, Config, Row, Status, Trial, assignments
from kernelsweep.frontends.kernel_tuner import results
from kernelsweep.frontends.kernel_tuner.caches import Cache
from kernelsweep.frontends.kernel_tuner.space import MOST_THREADS, launchable
from kernelsweep.results.exchange.recording import Recording
from kernelsweep.search.ledger import Space
from kernelsweep.search.objectives import TIME, Objective, pareto_front, ranked
from kernelsweep.search.strategies import Search, search


@dataclass(frozen=True)
class CallRequest:
    """The arguments of a call that say what to try and what to keep."""

    space: Space
    how: Search
    metrics: Mapping[str, Any] | None
    quiet: bool
    cache: Path | None
    header: Recording  # of a new cache


@dataclass
class Account:
    request: CallRequest
    space: Space  # what the device can launch
    environment: Row
    label: str | None  # of the device, or None for that of the job
    trials: list[Trial] = field(default_factory=list)
    foreign: set[int] = field(default_factory=set)  # ids of the trials that another tool measured
    warnings: list[str] = field(default_factory=list)
    winner: Trial | None = None  # as timed in the final, if there was one
    default_time_us: float | None = None
    _by_config: dict[int, Trial] = field(default_factory=dict)
    _evaluating: float = 0.0

    @contextmanager
    def searching(self) -> Iterator[None]:
        begun = time.perf_counter()
        if not self.request.quiet:
            print(f"Using: {self.environment['device_name']}")
        yield
        thinking = (time.perf_counter() - begun - self._evaluating) * 1e3
        for trial in self.trials:
            trial.extra["strategy_time"] = thinking / len(self.trials)

    def record(self, config: Config, obtain: Callable[[Config], Trial]) -> Trial:
        begun = time.perf_counter()
        trial = results.with_metrics(obtain(config), self.request.metrics)
        _require_objectives(trial, self.request.how.objectives)
        spent = time.perf_counter() - begun
        self._evaluating += spent
        accounted = sum(trial.extra.setdefault(account, 0) for account in results.ACCOUNTS)
        trial.extra["framework_time"] = max(spent * 1e3 - accounted, 0)
        trial.extra.setdefault("timestamp", str(datetime.now(UTC)))
        self.trials.append(trial)
        self._by_config[id(config)] = trial
        if not self.request.quiet:
            results.show(trial, self.request.metrics)
        return trial

    def trial_of(self, config: Config) -> Trial | None:
        """`config` is one of the space's own."""
        return self._by_config.get(id(config))

    def overturn(self, fault: Trial) -> None:
        """One that fails later has failed in the sweep too."""
        trial = self._by_config[id(fault.config)]
        kept = {name: trial.extra[name] for name in results.BOOKKEEPING if name in trial.extra}
        vars(trial).update(vars(fault), extra=kept)
        self.foreign.discard(id(trial))

    def best(self) -> list[Trial]:
        """One, or with several objectives the Pareto front."""
        objectives = self.request.how.objectives
        if len(objectives) > 1:
            return pareto_front(self.trials, objectives)
        return ranked(self.trials, objectives)[:1]

    def is_faulty(self, trial: Trial) -> bool:
        return trial.status in FAULTY and id(trial) not in self.foreign

    def warn(self, trials: list[Trial], what: str) -> None:
        """Kernel Tuner would have stopped, so this is said even in a quiet call."""
        if trials:
            first = f"{assignments(trials[0].config)}: {trials[0].status}: {trials[0].message}"
            count = f"{len(trials)} of {len(self.trials)} configurations {what}"
            self.warnings.append(f"{count}; {first}")


def skip(request: CallRequest, lack: Unavailable) -> Account:
    """The hardware or the compiler is absent."""
    print(f"Skipped: {lack}", file=sys.stderr)
    space = launchable(request.space, MOST_THREADS)
    account = Account(replace(request, quiet=True), space, {"device_name": "none"}, None)
    with account.searching():
        # A strategy would have nothing to go by, but its budget says how many rows to expect.
        for config in space.configs[: request.how.most_configs(len(space))]:
            account.record(config, lack.as_trial)
    return account


def replay(request: CallRequest) -> Account:
    """`simulation_mode`. Time passes as it did when the cache was made."""
    if not request.cache:
        raise InputError("simulation_mode needs a cache to replay")
    cache, absent = Cache(request.cache, request.header, replay=True), []
    name, space = cache.found.device, launchable(request.space, MOST_THREADS, known=cache.get)
    environment: Row = {"device_name": name, "simulation": True, "simulated_time": 0.0}
    account = Account(request, space, environment, Hardware("gpu", name, "").label or "unknown")

    def look_up(config: Config) -> Trial:
        if not (trial := cache.get(config)):
            absent.append(trial := Trial(config, Status.SKIPPED, f"not in {cache.path.name}"))
        account.foreign.add(id(trial))
        environment["simulated_time"] += sum(trial.extra.get(n) or 0 for n in results.ACCOUNTS)
        return trial

    def evaluate(configs: Sequence[Config]) -> Iterator[Trial]:
        return (account.record(config, look_up) for config in configs)

    def clock() -> float:
        return time.monotonic() + environment["simulated_time"] / 1e3

    with account.searching():
        if space.configs:
            search(space, evaluate, request.how, clock=clock)
    account.warn(absent, "cannot be replayed")
    return account


def _require_objectives(trial: Trial, objectives: Sequence[Objective]) -> None:
    for objective in objectives:
        if trial.ok and objective != TIME and objective.column not in {*trial.extra, "time_us"}:
            known = {"time", *trial.extra} - {*results.BOOKKEEPING}
            note = f" ({trial.extra['metric_note']})" if trial.extra.get("metric_note") else ""
            raise InputError(unknown_name("objective", objective.column, known) + note)
