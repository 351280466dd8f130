"""The final at one size: time the finalists, the untuned defaults and the baselines together, and
name the winners. The sweep's own minimum is biased by its luck, and is never published."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.bench.timing import FAR_SLOWER
from kernelsweep.core.errors import TrialError
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import FAULTY, Config, Trial, config_text
from kernelsweep.declaration.contenders import Baseline, Contender, Implementation
from kernelsweep.declaration.operation import Operation
from kernelsweep.results.faults import Faults, sticks
from kernelsweep.search.objectives import TIME, Objective, objectives_text, pareto_front, ranked
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks, first_fault
from kernelsweep.tuning.outcomes import (
    CheckOutcome,
    FinalOutcome,
    Outcome,
    ParetoMark,
    carried_over,
)
from kernelsweep.tuning.rivals import give_way, sweep_baseline
from kernelsweep.tuning.sweep import Swept
from kernelsweep.tuning.turns import Turns

WITHIN_REACH = 0.1  # of the first finalist's value in the sweep


@dataclass(frozen=True)
class Final:
    kernels: list[FinalOutcome]  # one for each implementation
    baselines: list[FinalOutcome]
    overturned: list[Outcome]  # right in the sweep, but not elsewhere or in the final
    checks: list[CheckOutcome]  # all that this size relied on, whenever they were run
    pareto: list[ParetoMark]
    passed_over: list[Outcome]  # the other configurations of baselines that have a space


class Field:
    """The configurations of one implementation that can still win at one size."""

    def __init__(
        self,
        implementation: Implementation,
        swept: Swept,
        objectives: Sequence[Objective],
        most_finalists: int,
    ) -> None:
        self.implementation, self.swept = implementation, swept
        self._objectives, self._most = objectives, most_finalists
        self.ranked = ranked([trial for trial in swept.trials if trial.ok], objectives)
        self.default = swept.trials[0].config if swept.trials[0].ok else None
        self.winner: Trial | None = None
        self.default_time_us: float | None = None
        self.overturned: list[Trial] = []
        self.checks: dict[tuple[str, str, str], CheckOutcome] = {}
        self.confirmed: list[Config] = []  # winners that have had the heavy checks

    def overturn(self, fault: Trial) -> None:
        self.overturned.append(fault)
        self.ranked = [trial for trial in self.ranked if trial.config != fault.config]
        if fault.config == self.default:
            self.default = None
        if self.winner and fault.config == self.winner.config:
            self.winner = None

    def leaders(self) -> list[Entry]:
        cost = self._objectives[0].cost
        best = cost(self.ranked[0]) if self.ranked else 0
        present = {config_text(trial.config) for trial in self.ranked}
        distinct = [t for t in self.ranked if t.extra.get("same_as") not in present]
        distinct = distinct if self._objectives == (TIME,) else self.ranked
        near = [t for t in distinct[: self._most] if cost(t) <= best + WITHIN_REACH * abs(best)]
        return [Entry(self.implementation, trial.config) for trial in near]

    def contestants(self) -> list[Entry]:
        """The leaders and the default."""
        entries = self.leaders()
        if self.default is not None and self.default not in [each.config for each in entries]:
            entries.append(Entry(self.implementation, self.default))
        return entries

    def entries(self, checks: Checks, problem: Problem) -> list[Entry]:
        """The contestants, once all of them pass the edge sizes and hard values."""
        while True:
            entries = self.contestants()
            for entry in entries:
                checks.compile_ahead(entry)
            found = [first_fault(self._noted(checks.run(each, problem))) for each in entries]
            if not (faults := list(filter(None, found))):
                return entries
            for fault in faults:
                self.overturn(fault)

    def judge(self, trials: list[Trial]) -> None:
        """Of its `entries`."""
        self.winner = next(iter(ranked([t for t in trials if t.ok], self._objectives)), None)
        self.default_time_us = next((t.time_us for t in trials if t.config == self.default), None)
        for trial in trials:
            if not trial.ok:
                self.overturn(trial)

    def _noted(self, checks: Iterator[CheckOutcome]) -> Iterator[CheckOutcome]:
        for check in checks:
            self.checks[config_text(check.trial.config), check.size, check.check] = check
            yield check

    def verdict(self, executor: Executor, problem: Problem) -> Trial:
        """The winner, or else a fault that stands for them all."""
        failed = self.overturned + [trial for trial in self.swept.trials if not trial.ok]
        trial = self.winner or max(failed, key=lambda trial: trial.status in FAULTY)
        return problem.source.review(
            executor, problem, Entry(self.implementation, trial.config), trial
        )

    def pareto(self, operation: str, size: str) -> list[ParetoMark]:
        if len(self._objectives) == 1:
            return []
        front = set(map(id, pareto_front(self.ranked, self._objectives)))
        place = operation, size, self.implementation.name
        return [ParetoMark(*place, each, id(each) in front) for each in self.ranked]


def fields_for(
    operation: Operation, sweeps: Mapping[str, Swept], objectives: Sequence[Objective], most: int
) -> dict[str, Field]:
    """An implementation that is far slower than another sends only its fastest."""
    fastest = {
        name: min(filter(None, (trial.time_us for trial in swept.trials)), default=math.inf)
        for name, swept in sweeps.items()
    }
    limit = FAR_SLOWER * min(fastest.values(), default=0) if objectives == (TIME,) else math.inf
    return {
        name: Field(
            operation.implementations[name], sweeps[name], objectives, most if time <= limit else 1
        )
        for name, time in fastest.items()
    }


def fields_in_final(
    assessment: Assessment,
    problem: Problem,
    sweeps: Mapping[str, Swept],
    checks: Checks,
    most_finalists: int,
    known: Faults,
) -> dict[str, Field]:
    """Without what is `known` to be wrong, and with the leaders' edge sizes being compiled."""
    fields = fields_for(problem.operation, sweeps, assessment.goal.objectives, most_finalists)
    for name, field in fields.items():
        for trial in list(field.ranked):
            if fault := known.get((name, config_text(trial.config))):
                field.overturn(carried_over(fault))
        for entry in field.leaders():
            checks.compile_ahead(entry)
    return fields


def check_finalists(
    executor: Executor, problem: Problem, fields: Iterable[Field], checks: Checks
) -> None:
    """The untimed part of `run_final`, ahead of it and beside other jobs: `checks` keeps the
    outcomes, and the worker the inputs."""
    seed = checks.fresh_seeds[problem.key]
    for field in fields:
        # A callable may tune itself in its first call at a size, and needs a quiet device for that.
        if field.implementation.is_callable and any(
            checks.calls_at(entry, problem) for entry in field.contestants()
        ):
            continue
        for entry in field.entries(checks, problem):
            with suppress(TrialError):  # the final meets it again
                config = problem.operation.reference_config(entry.config)
                executor.worker.call(Session.ready_for_final, problem, config, seed)


def run_final(
    assessment: Assessment,
    problem: Problem,
    sweeps: Mapping[str, Swept],
    baselines: Sequence[Baseline],
    checks: Checks,
    most_finalists: int,
    known: Faults,
) -> Final:
    """`sweeps` are those of this size, by the name of their implementation. What is `known` to be
    wrong, wherever that was seen, takes no part."""
    executor, objectives = assessment.executor, assessment.goal.objectives
    operation, place = problem.operation, (problem.operation.name, problem.case.label)
    fields = fields_in_final(assessment, problem, sweeps, checks, most_finalists, known)
    seed, side_by_side = checks.fresh_seeds[problem.key], executor.apart.side_by_side
    del checks.fresh_seeds[problem.key]
    everyone = list(fields.values())
    executor.start_ahead(problem, [entry for field in everyone for entry in field.leaders()], seed)
    tuned = {b.name: sweep_baseline(executor, problem, b) for b in baselines if b.has_space}
    while True:
        best = {name: trials[0] for name, trials in tuned.items()}
        checked = side_by_side(lambda field: field.entries(checks, problem), everyone)
        entries = [entry for own in checked for entry in own]
        entries += [Entry(each, {}) for each in baselines if each.name not in best]
        entries += [Entry(operation.baselines[n], t.config) for n, t in best.items() if t.ok]
        results = defaultdict(list, {name: [trial] for name, trial in best.items() if not trial.ok})
        trials = Turns(executor, problem, entries, seed).run_alike()
        for entry, trial in zip(entries, trials, strict=True):
            results[entry.contender.name].append(assessment.complete(problem, entry, trial))
        for name, field in fields.items():
            field.judge(results[name])
        _confirm(executor, problem, everyone, seed)
        # Where every finalist failed, or the winner, the next ones get their turn.
        replaced = [name for name in tuned if give_way(tuned[name], results[name][0])]
        if not replaced and all(field.winner or not field.ranked for field in everyone):
            break

    verdicts = side_by_side(lambda field: field.verdict(executor, problem), everyone)
    kernels = [
        replace(
            _outcome(executor, problem, field.implementation, verdict),
            language=field.implementation.language,
            objective=objectives_text(objectives),
            default_config=config_text(field.swept.trials[0].config),
            default_time_us=field.default_time_us,
            space_size=field.swept.space_size,
        )
        for field, verdict in zip(everyone, verdicts, strict=True)
    ]
    return Final(
        kernels,
        [_outcome(executor, problem, each, results[each.name][0]) for each in baselines],
        [Outcome(*place, name, fault) for name in fields for fault in fields[name].overturned],
        [check for field in fields.values() for check in field.checks.values()],
        [mark for field in fields.values() for mark in field.pareto(*place)],
        [Outcome(*place, name, trial) for name in tuned for trial in tuned[name][1:]],
    )


def _confirm(executor: Executor, problem: Problem, fields: list[Field], seed: int) -> None:
    """Put each winner through the heavy checks."""
    for field in fields:
        if field.winner and field.winner.config not in field.confirmed:
            trial = executor.stress(problem, Entry(field.implementation, field.winner.config))
            field.confirmed.append(trial.config)
            if not trial.ok:
                field.overturn(trial)
    # Where another seed gives other shapes, the finalists could not meet it on their operands.
    fresh = replace(problem, seed=seed, store=None)
    for field in fields if problem.source.has_reference and not problem.case.files else ():
        if (winner := field.winner) and "fresh_seed" not in winner.extra:
            trial = executor.verify(fresh, Entry(field.implementation, winner.config))
            if sticks(trial.status, trial.message):
                message = f"with the inputs of seed {seed}: {trial.message}"
                field.overturn(replace(trial, message=message))
            elif trial.ok:
                winner.extra["fresh_seed"] = seed


def _outcome(
    executor: Executor, problem: Problem, contender: Contender, trial: Trial
) -> FinalOutcome:
    dimensions, declared = problem.case.dimensions, contender.unit or problem.operation.unit
    unit = call(declared, dimensions) if callable(declared) else declared
    place = problem.operation.name, problem.case.label, contender.name
    outcome = FinalOutcome(*place, trial, "kernel", dimensions, unit)
    if isinstance(contender, Baseline):
        outcome = replace(outcome, kind="baseline", rival=contender.rival)
    with suppress(TrialError):
        layout = executor.layout(problem, {})
        outcome = replace(
            outcome,
            flops=layout.flops,
            bytes=layout.bytes,
            bus_bytes=layout.bus_bytes,
            unit=layout.facts.get("unit", unit),
        )
    return outcome
