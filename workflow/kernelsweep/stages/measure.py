"""Time the finalists, the untuned defaults and the baselines together, and name the winners.
The sweep's own minimum is biased by its luck, and is never published."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial

from kernelsweep.calling import call
from kernelsweep.errors import TrialError
from kernelsweep.evaluation.executor import Entry, Executor
from kernelsweep.evaluation.final import run_final
from kernelsweep.evaluation.task import Problem
from kernelsweep.jobs import OperationJobs, sample_source
from kernelsweep.objectives import objectives_text, pareto_front, ranked
from kernelsweep.operation import Baseline, Implementation
from kernelsweep.records import FAULTY, Config, Row, Status, Trial, config_text
from kernelsweep.stages.assessment import Assessment
from kernelsweep.stages.findings import identity_of
from kernelsweep.stages.job import (
    Rows,
    edge_problems,
    executor_for,
    journal_for,
    provenance,
    read_rows,
    row_of,
    timed_problems,
    write_rows,
)

WITHIN_REACH = 0.1  # of the first finalist's value in the sweep


def measure(jobs: OperationJobs) -> None:
    output = jobs.measure()
    rows: Rows = defaultdict(list, provenance=[provenance(jobs.run, jobs.target)])
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target) as executor:
            edges, assessment = EdgeChecks(jobs, executor), Assessment(jobs.goal, executor)
            for problem in timed_problems(jobs):
                work = partial(_measure_size, jobs, executor, edges, assessment, problem)
                for table, more in journal.remember(problem.case.label, work).items():
                    rows[table] += more
        write_rows(output, rows, uses=jobs.tunes())


class EdgeChecks:
    """Runs a configuration on the edge sizes, once for all the sizes that it leads at."""

    def __init__(self, jobs: OperationJobs, executor: Executor) -> None:
        self._jobs, self._executor, self._problems = jobs, executor, edge_problems(jobs)
        self._faults: dict[tuple[str, str], Trial | None] = {}
        self.rows: list[Row] = []

    def compile_ahead(self, entry: Entry) -> None:
        for problem in self._allowed(entry):
            self._executor.compile_ahead(problem, [entry])

    def fault(self, entry: Entry) -> Trial | None:
        key = entry.contender.name, config_text(entry.config)
        if key not in self._faults:
            self._faults[key] = self._first_fault(entry)
        return self._faults[key]

    def _allowed(self, entry: Entry) -> list[Problem]:
        assert isinstance(entry.contender, Implementation)
        admits, values = entry.contender.admits, self._executor.values
        return [problem for problem in self._problems if admits(values(problem, entry.config))]

    def _first_fault(self, entry: Entry) -> Trial | None:
        for problem in self._allowed(entry):
            trial, label = self._executor.verify(problem, entry), problem.case.label
            trial.extra = {"check": "edge"}
            self.rows.append(row_of(self._jobs, label, entry.contender.name, trial))
            if trial.status in FAULTY:
                return replace(
                    trial, message=f"at the edge size {label}: {trial.message}", extra={}
                )
        return None


class Field:
    """The configurations of one implementation that can still win at one size."""

    def __init__(self, jobs: OperationJobs, implementation: Implementation, size: str) -> None:
        self.implementation, self.objectives = implementation, jobs.goal.objectives
        self._most, output = jobs.run.settings.finalists, jobs.tune(implementation.name)
        self.swept = [row for row in read_rows(output, "trials") if row["size"] == size]
        (space,) = (row for row in read_rows(output, "spaces") if row["size"] == size)
        self.space_size = space["space_size"]
        right = [Trial.from_row(row) for row in self.swept if row["status"] == Status.OK]
        self.ranked = ranked(right, self.objectives)
        self.default = right[0].config if right and right[0].extra["order"] == 0 else None
        self.overturned: list[Trial] = []

    def overturn(self, fault: Trial) -> None:
        self.overturned.append(fault)
        self.ranked = [trial for trial in self.ranked if trial.config != fault.config]
        if fault.config == self.default:
            self.default = None

    def leaders(self) -> list[Entry]:
        cost = self.objectives[0].cost
        best = cost(self.ranked[0]) if self.ranked else 0
        near = [t for t in self.ranked[: self._most] if cost(t) <= best + WITHIN_REACH * abs(best)]
        return [Entry(self.implementation, trial.config) for trial in near]

    def finalists(self, edges: EdgeChecks) -> list[Config]:
        """The leaders, once all of them pass the edge sizes."""
        while True:
            for entry in (leaders := self.leaders()):
                edges.compile_ahead(entry)
            faults = [fault for entry in leaders if (fault := edges.fault(entry))]
            if not faults:
                return [entry.config for entry in leaders]
            for fault in faults:
                self.overturn(fault)

    def pareto(self) -> list[Row]:
        """With several objectives, whether each right trial of the sweep is on the front."""
        if len(self.objectives) == 1:
            return []
        front = {config_text(each.config) for each in pareto_front(self.ranked, self.objectives)}
        right = {config_text(each.config) for each in self.ranked}
        return [
            identity_of(row) | {"pareto": row["config"] in front}
            for row in self.swept
            if row["config"] in right
        ]


def _measure_size(
    jobs: OperationJobs,
    executor: Executor,
    edges: EdgeChecks,
    assessment: Assessment,
    problem: Problem,
) -> Rows:
    label = problem.case.label
    fields = [Field(jobs, implementation, label) for implementation in jobs.implementations]
    baselines = jobs.operation.baselines_on(jobs.target.kind)
    for field in fields:
        for entry in field.leaders():
            edges.compile_ahead(entry)
    while True:
        finalists = {field.implementation.name: field.finalists(edges) for field in fields}
        results = _race(executor, assessment, problem, fields, finalists, baselines)
        winners = {
            name: ranked(right, jobs.goal.objectives)[0]
            for name, configs in finalists.items()
            if (right := [t for t in results[name] if t.ok and t.config in configs])
        }
        # Where every finalist failed, the next ones get their turn.
        if all(field.implementation.name in winners or not field.ranked for field in fields):
            break

    summary = [
        _kernel_row(jobs, label, field, winners.get(name), results[name])
        | _common(jobs, executor, problem, field.implementation)
        for field in fields
        for name in [field.implementation.name]
    ] + [
        row_of(jobs, label, each.name, results[each.name][0])
        | {"kind": "baseline", "rival": each.rival}
        | _common(jobs, executor, problem, each)
        for each in baselines
    ]
    overturned = [
        row_of(jobs, label, field.implementation.name, fault)
        for field in fields
        for fault in field.overturned
    ]
    checks, edges.rows = edges.rows, []
    pareto = [row for field in fields for row in field.pareto()]
    return {"summary": summary, "overturned": overturned, "checks": checks, "pareto": pareto}


def _race(
    executor: Executor,
    assessment: Assessment,
    problem: Problem,
    fields: list[Field],
    finalists: dict[str, list[Config]],
    baselines: list[Baseline],
) -> dict[str, list[Trial]]:
    entries = []
    for field in fields:
        configs = finalists[field.implementation.name]
        untuned = [] if field.default is None or field.default in configs else [field.default]
        entries += [Entry(field.implementation, config) for config in configs + untuned]
    entries += [Entry(baseline, {}) for baseline in baselines]
    results: dict[str, list[Trial]] = {name: [] for name in finalists}
    for entry, trial in zip(entries, run_final(executor, problem, entries), strict=True):
        completed = assessment.complete(problem, entry, trial)
        results.setdefault(entry.contender.name, []).append(completed)
    for field in fields:
        for trial in results[field.implementation.name]:
            if not trial.ok:
                field.overturn(trial)
    return results


def _kernel_row(
    jobs: OperationJobs, size: str, field: Field, winner: Trial | None, raced: list[Trial]
) -> Row:
    implementation = field.implementation
    if winner:
        row = row_of(jobs, size, implementation.name, winner)
    else:  # the first fault stands for them all
        failed = [row_of(jobs, size, implementation.name, each) for each in field.overturned]
        failed += [row for row in field.swept if row["status"] != Status.OK]
        row = dict(max(failed, key=lambda row: row["status"] in FAULTY))
        row.pop("order", None)
    source = sample_source(jobs.operation, implementation)
    return row | {
        "kind": "kernel",
        "language": implementation.language,
        "objective": objectives_text(field.objectives),
        "default_config": field.swept[0]["config"],
        "default_time_us": next((t.time_us for t in raced if t.config == field.default), None),
        "space_size": field.space_size,
        "source_digest": source and source.digest,
    }


def _common(
    jobs: OperationJobs, executor: Executor, problem: Problem, contender: Implementation | Baseline
) -> Row:
    dimensions, unit = problem.case.dimensions, contender.unit or jobs.operation.unit
    row = {
        "dimensions": json.dumps(dict(dimensions), default=str),
        "unit": call(unit, dimensions) if callable(unit) else unit,
    }
    try:
        layout = executor.layout(problem, {})
    except TrialError:
        return row
    return row | {"flops": layout.flops, "bytes": layout.bytes}
