"""A call's sweep and final. Its journal and its cache spare the timing, but never the check."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.task import Problem
from kernelsweep.config.settings import FINALISTS
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import FAULTY, Config, Status, Trial
from kernelsweep.frontends.kernel_tuner.account import ACCOUNTS, Account
from kernelsweep.frontends.kernel_tuner.caches import STAMP, TimingStamps
from kernelsweep.frontends.kernel_tuner.operation import ScriptKernel
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.frontends.kernel_tuner.space import launchable
from kernelsweep.results.exchange.recording import as_json
from kernelsweep.search.kernel_tuner_import import OutputObserver
from kernelsweep.search.objectives import Goal
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.final import run_final
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.sweep import Sweeper, Swept

UNCHECKED = "come unchecked from a cache that Kernel Tuner wrote, but for the best"
POISONED = (
    "\n{} started as NaN or -1: it held its answer before the call, so a kernel that does nothing "
    "would have passed. If the kernel adds to it, use inputs that change it."
)
_calls = itertools.count()  # a script may repeat a call on purpose


class ScriptAssessment(Assessment):
    """Observers and metrics as Kernel Tuner has them: under any name, and with any value."""

    def __init__(self, kernel: ScriptKernel, executor: Executor, account: Account) -> None:
        others = [each for each in kernel.call.observers if not isinstance(each, OutputObserver)]
        super().__init__(Goal((), [], others), executor, kernel.call.iterations)
        # Only now, as an objective with the name of an energy column is the script's own.
        self.goal = replace(self.goal, objectives=tuple(account.how.objectives))
        self._kernel, self._account = kernel, account

    def complete(self, problem: Problem, entry: Entry, trial: Trial) -> Trial:
        """A finalist keeps what was observed in the sweep."""
        if not trial.ok:
            poisoned = self._kernel.arguments.of(entry.config).poisoned
            if trial.status == Status.WRONG and poisoned:
                trial.message += POISONED.format(", ".join(poisoned))
            return trial
        arguments, error = self._kernel.arguments, self.error_of(trial)
        remark = self._kernel.host_compiler.remark if self._kernel.is_host_code else ""
        trial = replace(trial, message=remark, error=error, error_limit=None)
        if swept := self._account.by_config.get(id(entry.config)):
            trial.extra = swept.extra | trial.extra
            return self._account.with_metrics(trial)
        if arguments.observers:
            try:
                written = self.executor.outputs(problem, entry)
            except TrialError as fault:
                return fault.as_trial(entry.config)
            trial.extra |= arguments.observe(entry.config, written)
        return self.observers.observe(problem, entry, trial)

    def error_of(self, trial: Trial) -> float | None:
        return trial.error if self._kernel.arguments.are_checked(trial.config) else None


class ScriptSweeper(Sweeper):
    assessment: ScriptAssessment

    def __init__(
        self, kernel: ScriptKernel, executor: Executor, problem: Problem, account: Account
    ) -> None:
        account.environment = kernel.environment
        account.label = executor.hardware.label if executor.hardware.kind == "cpu" else None
        account.space = self.space = launchable(account.space, kernel.most_threads)
        self._cache = account.open_cache() if kernel.call.cache else None
        self._stamps = TimingStamps(kernel, executor)  # before the observers have seen anything
        folder = ScriptJob.current().folder
        journal = Journal(Path(folder, "journal") if folder else None)
        super().__init__(ScriptAssessment(kernel, executor, account), problem, kernel, journal)
        self._account, self._arguments, self._number = account, kernel.arguments, next(_calls)
        self._unchecked: dict[int, Trial] = {}  # by id; right when they were measured
        self._confirmed: set[int] = set()  # the ids of configurations

    def measure(self) -> None:
        account = self._account
        try:
            with account.searching():
                self.search(account.how)
        finally:
            if self._cache:
                self._cache.write()
        self._check_the_rest()
        if ScriptJob.current().folder and account.trials:
            self._run_final()
        self._confirm_the_best()
        own = [each for each in account.trials if id(each) not in account.foreign]
        account.warn([each for each in own if each.status in FAULTY], "failed")
        cached = [each for each in account.trials if id(each) in account.foreign]
        account.warn(cached, UNCHECKED)

    def needs_compiling(self, config: Config) -> bool:
        earlier, check_now = self._earlier(config)
        return not earlier or check_now

    def trial(self, config: Config) -> Trial:
        trial = self._account.record(config, self._obtain)
        if id(trial) not in self._account.foreign:
            self.journal.put(self._entry_name(config), json.loads(as_json(asdict(trial))))
            if self._cache:
                self._cache.put(trial)
        return trial

    def _run_final(self) -> None:
        account, most = self._account, FINALISTS["default"]  # a script has no suite
        sweeps = {self.implementation.name: Swept(account.trials, len(self.space))}
        checks = Checks(self.executor, [])
        final = run_final(self.assessment, self.problem, sweeps, [], checks, most, {})
        for each in final.overturned:
            account.overturn(each.trial)
        (best,) = final.kernels
        if best.trial.ok:
            account.final = best
            self._confirmed.add(id(best.trial.config))

    def _confirm_the_best(self) -> None:
        """By the heavy checks."""
        account = self._account
        while True:
            self._check_the_rest()
            best = [each.config for each in account.best() if each.ok]
            if not (due := [config for config in best if id(config) not in self._confirmed]):
                return
            self._confirmed.add(id(config := due[0]))
            if self._arguments.are_checked(config):
                trial = self.executor.stress(self.problem, Entry(self.implementation, config))
                if not trial.ok:
                    account.overturn(trial)

    def _check_the_rest(self) -> None:
        """All from the journal. Of Kernel Tuner's, which may be many thousands that were never
        compiled here, the best: until those pass."""
        account, waiting = self._account, self._unchecked
        due = [trial for key, trial in waiting.items() if key not in account.foreign]
        while due := due or [each for each in account.best() if each.ok and id(each) in waiting]:
            entries = [Entry(self.implementation, trial.config) for trial in due]
            self.executor.compile_ahead(self.problem, entries)
            for entry in entries:
                trial = waiting.pop(id(due.pop(0)))
                checked = self.executor.verify(self.problem, entry)
                if checked.ok:
                    trial.error = self.assessment.error_of(checked)
                else:
                    account.overturn(checked)

    def _obtain(self, config: Config) -> Trial:
        earlier, check_now = self._earlier(config)
        entry, spent = Entry(self.implementation, config), dict.fromkeys(ACCOUNTS, 0.0)
        if earlier and not check_now:
            if STAMP not in earlier.extra:
                self._account.foreign.add(id(earlier))
            if earlier.ok and self._arguments.are_checked(config):
                self._unchecked[id(earlier)] = earlier
            earlier.error, earlier.extra = None, earlier.extra | spent
            return earlier
        with _clocked(spent, "compile_time"), suppress(TrialError):
            self.executor.candidate(self.problem, entry)
        self._arguments.of(config).passed = None  # `verify` is called for each configuration
        with _clocked(spent, "verification_time"):
            trial = self.executor.verify(self.problem, entry)
        if earlier and earlier.status == trial.status:
            found = trial.message or earlier.message, self.assessment.error_of(trial)
            earlier.message, earlier.error, earlier.extra = *found, earlier.extra | spent
            return earlier
        if trial.ok:
            with _clocked(spent, "benchmark_time"):
                trial = self.executor.trial(self.problem, entry)
        trial = self.assessment.complete(self.problem, entry, trial)
        trial.extra |= spent | {STAMP: self._stamps.of(config)}
        return trial

    def _earlier(self, config: Config) -> tuple[Trial | None, bool]:
        """A trial whose timing still holds, and whether to check it at once. A right one from an
        interrupted run of this job waits, so that the resumed search makes the same choices."""
        if row := self.journal.get(self._entry_name(config)):
            own = {"config": config, "status": Status(row["status"]), "extra": dict(row["extra"])}
            if self._stamps.is_current(trial := Trial(**row | own)):
                return trial, trial.status not in (Status.OK, Status.TIMEOUT)
        cached = self._cache.get(config) if self._cache else None
        if cached and STAMP not in cached.extra:
            return cached, False
        if cached and self._stamps.is_current(cached):
            return cached, cached.status != Status.TIMEOUT
        return None, True

    def _entry_name(self, config: Config) -> str:
        return f"{self._number} {config!r}"


@contextmanager
def _clocked(spent: dict[str, float], account: str) -> Iterator[None]:
    begun = time.perf_counter()
    yield
    spent[account] = (time.perf_counter() - begun) * 1e3
