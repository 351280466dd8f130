"""Sweep one implementation at each size. Every trial is verified, and journalled as it ends."""

from kernelsweep.jobs import OperationJobs
from kernelsweep.operation import Case, Implementation
from kernelsweep.progress import Progress
from kernelsweep.records import Config, Trial
from kernelsweep.search.auto import Experience
from kernelsweep.search.choice import search_for
from kernelsweep.search.head_start import published_winners, size_distance
from kernelsweep.search.ledger import Space
from kernelsweep.search.strategies import Search
from kernelsweep.stages.job import (
    Rows,
    executor_for,
    journal_for,
    read_rows,
    rows_of,
    timed_problems,
    write_rows,
)
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.sweep import Sweeper, Swept, first_batch

Finished = list[tuple[Case, list[Trial]]]


def tune(jobs: OperationJobs, name: str) -> None:
    output, implementation = jobs.tune(name), jobs.operation.implementations[name]
    how, problems = _search(jobs), timed_problems(jobs)
    finished: Finished = []
    rows: Rows = {"trials": [], "spaces": []}
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target) as executor:
            assessment = Assessment(jobs.goal, executor)
            sweeps = [Sweeper(assessment, problem, implementation, journal) for problem in problems]
            total = sum(sweep.most_trials(how) for sweep in sweeps)
            progress = Progress(f"{jobs.operation.name} {name}", total)
            for problem, sweep in zip(problems, sweeps, strict=True):
                case = problem.case
                experience = _experience(jobs, implementation, case, finished)
                swept = sweep.run(how, experience, progress.advance)
                finished.append((case, swept.trials))
                outcomes = swept.outcomes(jobs.operation.name, case.label, name)
                rows["trials"] += rows_of(jobs, outcomes)
                rows["spaces"].append({"size": case.label, "space_size": swept.space_size})
            progress.finish()
        write_rows(output, rows)


def read_sweep(jobs: OperationJobs, name: str, size: str) -> Swept:
    output = jobs.tune(name)
    (space,) = (row for row in read_rows(output, "spaces") if row["size"] == size)
    rows = [row for row in read_rows(output, "trials") if row["size"] == size]
    return Swept.from_rows(rows, space["space_size"])


def opening(jobs: OperationJobs, implementation: Implementation, space: Space) -> list[Config]:
    """What the sweep of the first size, whose space this is, begins with."""
    case = jobs.run.cases(jobs.target, jobs.operation)[0]
    return first_batch(space, _search(jobs), _experience(jobs, implementation, case, []))


def _search(jobs: OperationJobs) -> Search:
    return search_for(jobs.run.settings.for_operation(jobs.operation.name), jobs.goal.objectives)


def _experience(
    jobs: OperationJobs, implementation: Implementation, case: Case, finished: Finished
) -> Experience:
    place = jobs.operation.name, implementation.name, jobs.target.label
    nearest = sorted(finished, key=lambda done: size_distance(done[0].dimensions, case.dimensions))
    return Experience(published_winners(*place, case.dimensions), [own for _, own in nearest])
