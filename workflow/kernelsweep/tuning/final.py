"""The final at one size: time the finalists, the untuned defaults and the baselines together, and
name the winners. The sweep's own minimum is biased by its luck, and is never published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import TrialError
from kernelsweep.core.named_arguments import call
from kernelsweep.core.records import FAULTY, Config, Trial, config_text
from kernelsweep.declaration.operation import Baseline, Implementation
from kernelsweep.search.objectives import Objective, objectives_text, pareto_front, ranked
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import EdgeChecks
from kernelsweep.tuning.outcomes import (
    BaselineOutcome,
    CheckOutcome,
    KernelOutcome,
    Outcome,
    ParetoMark,
)
from kernelsweep.tuning.sweep import Swept
from kernelsweep.tuning.turns import time_in_turns

WITHIN_REACH = 0.1  # of the first finalist's value in the sweep


@dataclass(frozen=True)
class Final:
    kernels: list[KernelOutcome]  # one for each implementation
    baselines: list[BaselineOutcome]
    overturned: list[Outcome]  # right in the sweep, but not on an edge size or in the final
    checks: list[CheckOutcome]  # all that this size relied on, whenever they were run
    pareto: list[ParetoMark]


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
        self.overturned: list[Trial] = []
        self.checks: dict[tuple[str, str], CheckOutcome] = {}

    def overturn(self, fault: Trial) -> None:
        self.overturned.append(fault)
        self.ranked = [trial for trial in self.ranked if trial.config != fault.config]
        if fault.config == self.default:
            self.default = None

    def leaders(self) -> list[Entry]:
        cost = self._objectives[0].cost
        best = cost(self.ranked[0]) if self.ranked else 0
        near = [t for t in self.ranked[: self._most] if cost(t) <= best + WITHIN_REACH * abs(best)]
        return [Entry(self.implementation, trial.config) for trial in near]

    def finalists(self, edges: EdgeChecks) -> list[Config]:
        """The leaders, once all of them pass the edge sizes."""
        while True:
            for entry in (leaders := self.leaders()):
                edges.compile_ahead(entry)
            faults = [fault for entry in leaders if (fault := self._edge_fault(edges, entry))]
            if not faults:
                return [entry.config for entry in leaders]
            for fault in faults:
                self.overturn(fault)

    def _edge_fault(self, edges: EdgeChecks, entry: Entry) -> Trial | None:
        for check in edges.run(entry):
            self.checks[config_text(entry.config), check.size] = check
            if check.trial.status in FAULTY:
                message = f"at the edge size {check.size}: {check.trial.message}"
                return replace(check.trial, message=message)
        return None

    def first_fault(self) -> Trial:
        """Without a winner, it stands for them all."""
        failed = self.overturned + [trial for trial in self.swept.trials if not trial.ok]
        return max(failed, key=lambda trial: trial.status in FAULTY)

    def pareto(self, operation: str, size: str) -> list[ParetoMark]:
        if len(self._objectives) == 1:
            return []
        front = set(map(id, pareto_front(self.ranked, self._objectives)))
        place = operation, size, self.implementation.name
        return [ParetoMark(*place, each.config, id(each) in front) for each in self.ranked]


def run_final(
    assessment: Assessment,
    problem: Problem,
    sweeps: Mapping[str, Swept],
    baselines: Sequence[Baseline],
    edges: EdgeChecks,
    most_finalists: int,
) -> Final:
    """`sweeps` are those of this size, by the name of their implementation."""
    executor, objectives = assessment.executor, assessment.goal.objectives
    operation, place = problem.operation, (problem.operation.name, problem.case.label)
    fields = {
        name: Field(operation.implementations[name], swept, objectives, most_finalists)
        for name, swept in sweeps.items()
    }
    for field in fields.values():
        for entry in field.leaders():
            edges.compile_ahead(entry)
    while True:
        finalists = {name: field.finalists(edges) for name, field in fields.items()}
        results = _race(assessment, problem, fields, finalists, baselines)
        winners = {
            name: ranked(right, objectives)[0]
            for name, configs in finalists.items()
            if (right := [t for t in results[name] if t.ok and t.config in configs])
        }
        # Where every finalist failed, the next ones get their turn.
        if all(name in winners or not field.ranked for name, field in fields.items()):
            break

    kernels = [
        KernelOutcome(
            *place,
            name,
            winners.get(name) or field.first_fault(),
            **_work(executor, problem, field.implementation),
            language=field.implementation.language,
            objective=objectives_text(objectives),
            default_config=field.swept.trials[0].config,
            default_time_us=next(
                (trial.time_us for trial in results[name] if trial.config == field.default), None
            ),
            space_size=field.swept.space_size,
        )
        for name, field in fields.items()
    ]
    timed_baselines = [
        BaselineOutcome(
            *place,
            each.name,
            results[each.name][0],
            rival=each.rival,
            **_work(executor, problem, each),
        )
        for each in baselines
    ]
    return Final(
        kernels,
        timed_baselines,
        [Outcome(*place, name, fault) for name in fields for fault in fields[name].overturned],
        [check for field in fields.values() for check in field.checks.values()],
        [mark for field in fields.values() for mark in field.pareto(*place)],
    )


def _race(
    assessment: Assessment,
    problem: Problem,
    fields: Mapping[str, Field],
    finalists: Mapping[str, list[Config]],
    baselines: Sequence[Baseline],
) -> dict[str, list[Trial]]:
    entries = []
    for name, field in fields.items():
        configs = finalists[name]
        untuned = [] if field.default is None or field.default in configs else [field.default]
        entries += [Entry(field.implementation, config) for config in configs + untuned]
    entries += [Entry(baseline, {}) for baseline in baselines]
    results: dict[str, list[Trial]] = {name: [] for name in fields}
    trials = time_in_turns(assessment.executor, problem, entries)
    for entry, trial in zip(entries, trials, strict=True):
        completed = assessment.complete(problem, entry, trial)
        results.setdefault(entry.contender.name, []).append(completed)
    for name, field in fields.items():
        for trial in results[name]:
            if not trial.ok:
                field.overturn(trial)
    return results


def _work(
    executor: Executor, problem: Problem, contender: Implementation | Baseline
) -> dict[str, Any]:
    """The fields that `FinalOutcome` adds."""
    dimensions, declared = problem.case.dimensions, contender.unit or problem.operation.unit
    unit = call(declared, dimensions) if callable(declared) else declared
    try:
        layout = executor.layout(problem, {})
    except TrialError:
        return dict(dimensions=dimensions, unit=unit, flops=None, bytes=None)
    return dict(dimensions=dimensions, unit=unit, flops=layout.flops, bytes=layout.bytes)
