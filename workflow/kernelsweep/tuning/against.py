"""One operation against an earlier revision of itself. Both versions run on today's inputs and are
checked by today's reference."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.task import Candidate, Problem, source_for
from kernelsweep.config.selection import selected_cases, selected_implementations
from kernelsweep.config.settings import Settings
from kernelsweep.core.errors import InputError, TrialError
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import FAULTY, Config, Row, Status, Trial, config_text
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.space import configurations
from kernelsweep.results.analysis.comparison import Change, untimed_change
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.winners import summary_rows, winners_in
from kernelsweep.search.auto import published_winners
from kernelsweep.search.covering import covering_sample
from kernelsweep.tuning.checks import Checks, first_fault
from kernelsweep.tuning.duel import Duel
from kernelsweep.tuning.outcomes import FinalOutcome
from kernelsweep.tuning.revision import Earlier, Order, Version
from kernelsweep.tuning.sweep import EMPTY_SPACE

LEADERS = 2  # of each side's sweep
NOTHING = Trial({}, Status.SKIPPED, EMPTY_SPACE)
NO_ROOM = "the two versions do not fit into memory together"

# For each of today's implementations, the name of its old version: its own if they are the same.
Partners = Mapping[str, str | None]


@dataclass(frozen=True)
class Gate:
    """What all operations' comparisons on one device share."""

    executor: Executor
    label: str
    settings: Settings
    earlier: Earlier
    threshold: float
    most_seconds: float  # of sampling, for one row

    def changes(self, operation: Operation) -> Iterator[Change]:
        kind, name = self.executor.hardware.kind, operation.name
        today = Version(self.settings, self.executor.pool)
        new, old, remark = today.implementations(name, kind), {}, ""
        try:
            old = self.earlier.ask(Version.implementations, name, kind)
        except InputError as error:  # the change may be the one that mends it
            remark = f"the old version does not load: {error}"
        partners = {each: each for each in new if each in old}
        gone, added = old.keys() - new.keys(), new.keys() - old.keys()
        if len(gone) == len(added) == 1:  # renamed
            partners[added.pop()] = gone.pop()
        checks = Checks.of(self.executor, operation, self.settings.seed)
        for case in selected_cases(self.settings, operation, kind):
            problem = Problem(source_for(operation), case, self.settings.seed)
            for each in selected_implementations(self.settings, operation):
                if each.name not in new:
                    continue
                before = partners.get(each.name)
                change = _Pair(self, today, checks, problem, each, before).change()
                if change.old and before:
                    change.old.update(implementation=before, conditions=json.dumps(old[before]))
                if change.new:
                    change.new.update(conditions=json.dumps(new[each.name]))
                yield replace(change, remark=change.remark or remark)
            for before in sorted(gone) if not self.settings.implementations else ():
                trial = Trial({}, Status.SKIPPED)
                yield Change(self.row(problem, before, trial), None, "only old")

    def changes_within(self, operation: Operation, partners: Partners) -> Iterator[Change]:
        """For an operation that has the old versions among its implementations."""
        today = Version(self.settings, self.executor.pool)
        checks = Checks.of(self.executor, operation, self.settings.seed)
        selected = [
            e for e in selected_implementations(self.settings, operation) if e.name in partners
        ]
        for case in selected_cases(self.settings, operation, self.executor.hardware.kind):
            problem = Problem(source_for(operation), case, self.settings.seed)
            for each in selected:
                yield _PairWithin(self, today, checks, problem, each, partners[each.name]).change()

    def row(self, problem: Problem, implementation: str, trial: Trial) -> Row:
        place = problem.operation.name, problem.case.label, implementation
        row = FinalOutcome(*place, trial, "kernel", problem.case.dimensions).to_row()
        return {"flags": None, "conditions": None, "origin": "measured", "device": self.label} | row


@dataclass(frozen=True)
class _Pair:
    """The two versions of one implementation at one size."""

    gate: Gate
    today: Version
    checks: Checks
    problem: Problem
    implementation: Implementation
    old_name: str | None

    def change(self) -> Change:
        try:
            return self._compared()
        except TrialError as fault:  # of the problem itself
            return self._untimed(None, fault.as_trial({}))

    def _compared(self) -> Change:
        ask, name = self.gate.earlier.ask, self.implementation.name
        new_space = self.today.space(self._order(name))
        new = self._order(name, self._sample(new_space))
        entries = [Entry(self.implementation, config) for config, _ in new.configs]
        if not self.old_name:
            return self._untimed(None, self._verified(entries))
        try:
            old_space = ask(Version.space, self._order(self.old_name))
            old = self._order(self.old_name, self._sample(old_space, [e.config for e in entries]))
            recipes = ask(Version.recipes, old)
        except InputError as error:
            change = self._untimed(None, self._verified(entries))
            return replace(change, remark=f"the old version does not fit today's problem: {error}")
        is_same_space = old_space == new_space
        if is_same_space and recipes == self.today.recipes(new):
            return self._same(entries)
        self.gate.executor.compile_ahead(self.problem, entries)
        built = ask(Version.candidates, old)
        if is_same_space and list(map(_code, built)) == list(
            map(_code, self.today.candidates(new))
        ):
            return self._same(entries)
        pairs = list(zip((config for config, _ in old.configs), built, strict=True))
        rivals = [
            Entry(self.implementation, c, each) for c, each in pairs if isinstance(each, Candidate)
        ]
        unbuilt = [each.as_trial(c) for c, each in pairs if isinstance(each, TrialError)]
        return self._timed(rivals, unbuilt, entries)

    def _same(self, entries: Sequence[Entry]) -> Change:
        """It is still checked, as the reference or the inputs may be what has changed."""
        trial = self._verified(entries, but_one=True)
        change = self._untimed(trial, trial)
        return (
            replace(change, verdict="same", ratio=1.0, remark="identical code")
            if trial.ok
            else change
        )

    def _verified(self, entries: Sequence[Entry], but_one: bool = False) -> Trial:
        """The first fault, or else the first pass."""
        executor, trials = self.gate.executor, list[Trial]()
        executor.compile_ahead(self.problem, entries[:1] if but_one else entries)
        for entry in entries:
            trial = executor.verify(self.problem, entry)
            if trial.ok and not any(each.ok for each in trials):
                trial = first_fault(self.checks.run(entry, self.problem)) or trial
            trials.append(trial)
            if trial.status in FAULTY or (but_one and trial.ok):
                break
        return _telling(trials)

    def _timed(self, old: list[Entry], unbuilt: list[Trial], new: list[Entry]) -> Change:
        before, after = self._swept(old), self._swept(new, until_fault=True)
        outcomes = (
            _telling([each for each in before if each.ok] or before + unbuilt),
            _telling(after),
        )
        # A leader of either side runs on both, so that a sweep's luck does not decide.
        leaders = [trial.config for side in (before, after) for trial in _fastest(side)[:LEADERS]]
        old, new = (
            [e for e, trial in zip(side, trials, strict=False) if trial.ok and e.config in leaders]
            for side, trials in ((old, before), (new, after))
        )
        found = (first_fault(self.checks.run(entry, self.problem)) for entry in new)
        if outcomes[1].ok and (fault := next(filter(None, found), None)):
            return self._untimed(outcomes[0], fault)
        if not all(each.ok for each in outcomes):
            return self._untimed(*outcomes)
        gate = self.gate
        duel = Duel(gate.executor, self.problem, old, new, gate.threshold, gate.most_seconds)
        if not duel.fits_at_once():
            return replace(self._untimed(*outcomes), verdict="undecided", remark=NO_ROOM)
        trials = duel.run()
        before, after = trials[: len(old)], trials[len(old) :]
        outcomes = (_fastest(before) or before)[0], _telling(after)
        if not all(each.ok for each in outcomes):
            return self._untimed(*outcomes)
        ratio, rows = duel.ratio(), self._rows(*outcomes)
        verdict, interval = ratio.verdict(gate.threshold), (ratio.low, ratio.high)
        remark = f"still unclear after {gate.most_seconds:g} s" * (verdict == "undecided")
        return Change(*rows, verdict, ratio.middle, gate.threshold, None, interval, remark)

    def _swept(self, entries: Sequence[Entry], until_fault: bool = False) -> list[Trial]:
        trials: list[Trial] = []
        for entry in entries:
            best_us = next((each.time_us for each in _fastest(trials)), None)
            trials.append(self.gate.executor.trial(self.problem, entry, best_us))
            if trials[-1].status in (FAULTY if until_fault else [Status.TIMEOUT]):
                break
        return trials

    def _untimed(self, old: Trial | None, new: Trial) -> Change:
        """The times of a sweep are not fit to be shown."""
        rows = self._rows(old and replace(old, time_us=None), replace(new, time_us=None))
        change = untimed_change(*rows)
        assert change
        if change.verdict == "fixed":
            return replace(change, remark="the old version fails on today's problem")
        return change

    def _rows(self, old: Trial | None, new: Trial) -> tuple[Row | None, Row]:
        problem, name = self.problem, self.implementation.name
        return self.gate.row(problem, name, old) if old else None, self.gate.row(problem, name, new)

    def _order(self, name: str, configs: Sequence[Config] = ()) -> Order:
        executor, problem = self.gate.executor, self.problem
        layouts = (executor.layout(problem, problem.operation.reference_config(c)) for c in configs)
        own = [(config, each.buffers) for config, each in zip(configs, layouts, strict=True)]
        return Order(problem.operation.name, name, executor.values(problem, {}), own)

    def _sample(self, space: list[Config], wanted: Sequence[Config] = ()) -> list[Config]:
        """With the winners of stored runs, which a sample of a large space would miss."""
        operation, name, case = (
            self.problem.operation.name,
            self.implementation.name,
            self.problem.case,
        )
        stored = summary_rows(RESULTS / SUMMARY, operation) if (RESULTS / SUMMARY).exists() else []
        known = [each.config for each in winners_in(stored) if each.implementation == name]
        known += published_winners(operation, name, self.gate.label, case.dimensions)
        budget = self.gate.settings.for_operation(operation).sweep_budget
        chosen = set(map(config_text, [*covering_sample(space, budget), *known, *wanted]))
        return [config for config in space if config_text(config) in chosen]


class _PairWithin(_Pair):
    """Both versions are implementations of today's operation."""

    def _compared(self) -> Change:
        new = self._entries(self.implementation.name)
        if not self.old_name:
            return self._untimed(None, self._verified(new))
        if self.old_name == self.implementation.name:
            return self._same(new)
        old = self._entries(self.old_name, [each.config for each in new])
        self.gate.executor.compile_ahead(self.problem, old + new)
        return self._timed(old, [], new)

    def _entries(self, name: str, wanted: Sequence[Config] = ()) -> list[Entry]:
        implementation = self.problem.operation.implementations[name]
        space = configurations(implementation, self.gate.executor.values(self.problem, {}))
        return [Entry(implementation, config) for config in self._sample(list(space), wanted)]


def _code(built: Candidate | TrialError) -> object:
    if isinstance(built, TrialError):
        return str(built)
    return built.plan, built.program and built.program.code, built.callee


def _fastest(trials: Sequence[Trial]) -> list[Trial]:
    return sorted((each for each in trials if each.ok), key=lambda each: each.time_us or 0)


def _telling(trials: Sequence[Trial]) -> Trial:
    """A fault if there is one, and else the fastest."""
    faults = [each for each in trials if each.status in FAULTY]
    return (faults or _fastest(trials) or trials or [NOTHING])[0]
