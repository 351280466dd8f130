"""The trials of one call, also if it runs nothing: as Kernel Tuner's results, and as table rows."""

import json
import math
import os
import platform
import shlex
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelsweep.core.columns import OWN_COLUMNS, RESOURCE_COLUMNS
from kernelsweep.core.errors import InputError, Unavailable, unknown_name
from kernelsweep.core.files import atomic, digest
from kernelsweep.core.machine import Hardware
from kernelsweep.core.records import FAULTY, Config, Row, Status, Trial, assignments, config_text
from kernelsweep.declaration.metrics import as_cell
from kernelsweep.frontends.kernel_tuner.caches import STAMP, Cache
from kernelsweep.frontends.kernel_tuner.compilers import words_of
from kernelsweep.frontends.kernel_tuner.operation import ScriptKernel
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.frontends.kernel_tuner.space import allowed_space, launchable, search_of
from kernelsweep.results.exchange.cache import DEVICE, ERROR, entry_of
from kernelsweep.results.exchange.recording import Recording, as_json, extents_of
from kernelsweep.search.kernel_tuner_import import util
from kernelsweep.search.objectives import TIME, objectives_text, pareto_front, ranked
from kernelsweep.search.strategies import check_options, search
from kernelsweep.tuning.outcomes import FinalOutcome, Outcome, SweepOutcome

ACCOUNTS = ("compile_time", "verification_time", "benchmark_time")
BOOKKEEPING = (*ACCOUNTS, "strategy_time", "framework_time", "timestamp", "times", STAMP)
PREFIX = "script_"  # for a metric that has the name of one of our columns
FROM_THE_EXECUTOR = {*RESOURCE_COLUMNS, "samples", "clock_mhz", "flags", "metric_note"}
TAKEN = OWN_COLUMNS - FROM_THE_EXECUTOR


class Failure(dict[str, Any]):
    """It has no `time`, as in Kernel Tuner. But Kernel Tuner would have stopped at most failures,
    so scripts do not expect them: asked for its time, it sorts last."""

    def __missing__(self, key: str) -> float:
        if key != "time":
            raise KeyError(key)
        return math.inf


class Account:
    def __init__(self, call: SimpleNamespace) -> None:
        self.call, self.how = call, search_of(call)
        check_options(self.how)
        self.space = allowed_space(call.tune_params, call.restrictions)
        self.environment: Row = {"device_name": "none"}
        self.label: str | None = None  # of the device, if it is not that of the job
        self.trials: list[Trial] = []
        self.foreign: set[int] = set()  # ids of the trials that another tool measured
        self.warnings: list[str] = []
        self.final: FinalOutcome | None = None  # if there was one, and it had a winner
        self.by_config: dict[int, Trial] = {}  # by the id of one of the space's own
        self._quiet, self._evaluating = call.quiet, 0.0

    def open_cache(self, replay: bool = False) -> Cache:
        device, size = self.environment["device_name"], _problem_size(self.call)
        parameters = {name: list(values) for name, values in self.space.parameters.items()}
        header = Recording(device, self.call.kernel_name, size, parameters, [])
        if "CC Version" in self.environment:  # Kernel Tuner adds only to a file with its own name
            header.notes |= {"device_name": platform.processor(), DEVICE: device}
        if isinstance(self.call.objective, str):
            header.notes["objective"] = self.call.objective
        return Cache(self.call.cache, header, replay)

    @contextmanager
    def searching(self) -> Iterator[None]:
        begun = time.perf_counter()
        if not self._quiet:
            print(f"Using: {self.environment['device_name']}")
        yield
        thinking = (time.perf_counter() - begun - self._evaluating) * 1e3
        for trial in self.trials:
            trial.extra["strategy_time"] = thinking / len(self.trials)

    def record(self, config: Config, obtain: Callable[[Config], Trial]) -> Trial:
        begun = time.perf_counter()
        trial = self.with_metrics(obtain(config))
        self._require_objectives(trial)
        spent = time.perf_counter() - begun
        self._evaluating += spent
        accounted = sum(trial.extra.setdefault(account, 0) for account in ACCOUNTS)
        trial.extra["framework_time"] = max(spent * 1e3 - accounted, 0)
        trial.extra.setdefault("timestamp", str(datetime.now(UTC)))
        self.trials.append(trial)
        self.by_config[id(config)] = trial
        if not self._quiet:
            print(self._line(trial))
        return trial

    def with_metrics(self, trial: Trial) -> Trial:
        if self.call.metrics and trial.ok:
            result = util.process_metrics(_result_of(trial, ()), dict(self.call.metrics))
            trial.extra |= {name: result[name] for name in self.call.metrics}
        return trial

    def overturn(self, fault: Trial) -> None:
        """One that fails later has failed in the sweep too."""
        trial = self.by_config[id(fault.config)]
        kept = {name: trial.extra[name] for name in BOOKKEEPING if name in trial.extra}
        vars(trial).update(vars(fault), extra=kept)
        self.foreign.discard(id(trial))

    def best(self) -> list[Trial]:
        """One, or with several objectives the Pareto front."""
        objectives = self.how.objectives
        if len(objectives) > 1:
            return pareto_front(self.trials, objectives)
        return ranked(self.trials, objectives)[:1]

    def warn(self, trials: list[Trial], what: str) -> None:
        """Kernel Tuner would have stopped, so this is said even in a quiet call."""
        if trials:
            first = f"{assignments(trials[0].config)}: {trials[0].status}: {trials[0].message}"
            count = f"{len(trials)} of {len(self.trials)} configurations {what}"
            self.warnings.append(f"{count}; {first}")

    def skip(self, lack: Unavailable, examine: Callable[[Config], Trial | None]) -> None:
        """The hardware or the compiler is absent. `examine` may still find the first one faulty."""
        print(f"Skipped: {lack}", file=sys.stderr)
        self.space, self._quiet = launchable(self.space), True

        def obtain(config: Config) -> Trial:
            return (not self.trials and examine(config)) or lack.as_trial(config)

        with self.searching():
            # A strategy would have nothing to go by, but its budget says how many rows to expect.
            for config in self.space.configs[: self.how.most_configs(len(self.space))]:
                self.record(config, obtain)
        self.warn([trial for trial in self.trials if trial.status in FAULTY], "failed")

    def replay(self) -> None:
        """`simulation_mode`. Time passes as it did when the cache was made."""
        if not self.call.cache:
            raise InputError("simulation_mode needs a cache to replay")
        cache, absent, environment = self.open_cache(replay=True), [], self.environment
        environment.update(device_name=cache.found.device, simulation=True, simulated_time=0.0)
        self.space = launchable(self.space, known=cache.get)
        self.label = Hardware("gpu", cache.found.device, "").label or "unknown"

        def look_up(config: Config) -> Trial:
            if not (trial := cache.get(config)):
                absent.append(trial := Trial(config, Status.SKIPPED, f"not in {cache.path.name}"))
            self.foreign.add(id(trial))
            environment["simulated_time"] += sum(trial.extra.get(n) or 0 for n in ACCOUNTS)
            return trial

        def evaluate(configs: Sequence[Config]) -> Iterator[Trial]:
            return (self.record(config, look_up) for config in configs)

        def clock() -> float:
            return time.monotonic() + environment["simulated_time"] / 1e3

        with self.searching():
            search(self.space, evaluate, self.how, clock=clock)
        self.warn(absent, "cannot be replayed")

    def conclude(self) -> list[Row]:
        """The results. The environment gets `best_config`."""
        results = {id(trial): _result_of(trial, self.call.metrics) for trial in self.trials}
        best = [trial for trial in self.best() if trial.ok]
        objectives, chosen = self.how.objectives, [results[id(trial)] for trial in best]
        for result in chosen if len(objectives) > 1 else ():
            result["optimal"] = True
        if best:
            self.environment["best_config"] = chosen if len(objectives) > 1 else chosen[0]
        if not self.call.quiet and best:
            names = ["time" if each.column == "time_us" else each.column for each in objectives]
            print(f"\nBest for {' and '.join(names)}:")
            for trial in best:
                print(self._line(trial, names))
        elif not self.call.quiet:
            print("No configuration has a result.")
        return list(results.values())

    def _line(self, trial: Trial, more: Iterable[str] = ()) -> str:
        if not trial.ok:
            return f"{assignments(trial.config)}: {trial.status}: {trial.message}"
        shown = [*trial.config, "time", *more, *(self.call.metrics or ())]
        return util.get_config_string(_result_of(trial, self.call.metrics), shown, {"time": "ms"})

    def _require_objectives(self, trial: Trial) -> None:
        for objective in self.how.objectives:
            if trial.ok and objective.column not in {*trial.extra, *trial.config, TIME.column}:
                known = {"time", *trial.extra} - {*BOOKKEEPING}
                note = f" ({trial.extra['metric_note']})" if trial.extra.get("metric_note") else ""
                raise InputError(unknown_name("objective", objective.column, known) + note)


def _problem_size(call: SimpleNamespace) -> Any:
    """As a cache holds it."""
    return "callable" if callable(call.problem_size) else json.loads(as_json(call.problem_size))


def _result_of(trial: Trial, metrics: Iterable[str] | None) -> Row:
    hidden = {*RESOURCE_COLUMNS, STAMP, ERROR} - trial.config.keys()
    entry = {key: value for key, value in entry_of(trial).items() if key not in hidden}
    if "__error__" in entry:
        return Failure(entry, __error__=getattr(util, entry["__error__"])())
    own = {name: trial.extra[name] for name in metrics or () if name in trial.extra}
    return trial.config | {"time": entry["time"]} | entry | own


def size_label(call: SimpleNamespace) -> str:
    return "x".join(map(str, _dimensions(call).values())) or "variable"


def save_call(account: Account, kernel: ScriptKernel | None) -> None:
    """Leave a file of rows, whose implementation the job names. A replay has no kernel."""
    call, objectives, final = account.call, account.how.objectives, account.final
    place = call.kernel_name, size_label(call), call.kernel_name
    empty = Trial({}, Status.SKIPPED, "the restrictions allow no configuration")
    trials = account.trials or [empty]

    def row(outcome: Outcome) -> Row:
        origin = "imported" if id(outcome.trial) in account.foreign else "measured"
        tabular = replace(outcome, trial=_with_columns(outcome.trial, call.metrics or ()))
        return tabular.to_row() | {"device": account.label, "origin": origin}

    best = final.trial if final else ranked(trials, objectives)[0]
    summary = FinalOutcome(
        *place,
        # Without a result, the first fault stands for them all.
        best if best.ok else max(trials, key=lambda trial: trial.status in FAULTY),
        kind="kernel",
        dimensions=_dimensions(call),
        language=_language(kernel) if kernel else None,
        objective=objectives_text(objectives),
        default_config=config_text(_with_columns(trials[0]).config),
        default_time_us=final.default_time_us if final else None,
        space_size=len(account.space),
    )
    catalogue = {
        "operation": call.kernel_name,
        "selected": True,
        "definition": "",
        "kind": "kernel",
        "language": summary.language,
        "parameters": as_json(account.space.parameters),
        "sources": json.dumps(kernel.listing() if kernel else {}),
    }
    front = set(map(id, pareto_front(trials, objectives)))
    swept = [
        row(SweepOutcome(*place, trial, order))
        | ({"pareto": id(trial) in front} if trial.ok and len(objectives) > 1 else {})
        for order, trial in enumerate(trials)
    ]
    known_by = _known_by(account, kernel) if kernel else {}
    tables = {"trials": swept, "summary": row(summary) | known_by, "catalogue": catalogue}
    with atomic(ScriptJob.current().calls / f"{time.time_ns()}-{os.getpid()}.json") as partial:
        partial.write_text(as_json(tables))


def _known_by(account: Account, kernel: ScriptKernel) -> Row:
    """What tells this call from a script's others, and what its time depends on."""
    call = account.call
    arguments = [
        (str(getattr(each, "dtype", type(each).__name__)), tuple(getattr(each, "shape", ())))
        for each in call.arguments
    ]
    numbers = [each for each in call.arguments if np.isscalar(each)]
    content = {
        "arguments": digest(arguments),
        "source": digest(kernel.listing()),
        "numbers": digest(numbers),
        "space": digest(as_json(account.space.parameters)),
        "options": digest(flags := words_of(call.compiler_options), sorted(call.defines or ())),
    }
    conditions = {"flags": shlex.join(flags)}
    if kernel.is_host_code:
        conditions["compiler"] = account.environment.get("CC Version", "")
    return {"fingerprint": json.dumps(content), "conditions": json.dumps(conditions)}


def _with_columns(trial: Trial, metrics: Collection[str] = ()) -> Trial:
    config, extra = json.loads(as_json([trial.config, trial.extra]))
    columns = {
        PREFIX * (name in (OWN_COLUMNS if name in metrics else TAKEN)) + name: as_cell(value)
        for name, value in extra.items()
        if name not in BOOKKEEPING
    }
    if isinstance(joules := columns.get("nvml_energy"), float) and joules > 0:
        columns["energy_mj"] = joules * 1e3
    return replace(trial, config=config, extra=columns)


def _dimensions(call: SimpleNamespace) -> Row:
    return dict(zip("xyz", extents_of(_problem_size(call)), strict=False))


def _language(kernel: ScriptKernel) -> str:
    if not kernel.is_host_code:
        return kernel.language
    suffix = kernel.host_compiler.suffix
    return "fortran" if suffix.startswith(".F") else "cuda" if suffix == ".cu" else "c"
