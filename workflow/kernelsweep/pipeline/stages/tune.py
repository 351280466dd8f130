"""Sweep one implementation at each size. Every trial is verified, and journalled as it ends."""

from functools import partial

from kernelsweep.bench.executor import Executor
from kernelsweep.bench.locks import Use
from kernelsweep.core.records import Config
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Case
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.progress import Progress
from kernelsweep.pipeline.stages.job import OperationWork, in_a_lane, rows_of, timed_problems
from kernelsweep.results.measurements import Measurement
from kernelsweep.results.winners import size_distance
from kernelsweep.search.auto import Experience, published_winners
from kernelsweep.search.ledger import Search, Space
from kernelsweep.search.strategies import search_for
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.sweep import Sweeper, Swept, first_batch


def tune(jobs: OperationJobs, name: str) -> None:
    implementation, how = jobs.operation.implementations[name], _search(jobs)

    def run(work: OperationWork, executor: Executor) -> None:
        executor.lane.begin_sweep()
        assessment, problems = Assessment(jobs.keys.goal, executor), timed_problems(jobs)
        progress = Progress(jobs.run.path, f"{jobs.operation.name} {name}", 0)
        for position, number in enumerate(work.pending):  # one space in memory at a time
            sweep = Sweeper(assessment, problems[number], implementation, work.journal)
            progress.expect(sweep.most_trials(how) * (len(work.pending) - position))
            case = problems[number].case
            experience = _experience(jobs, implementation, case, work.done)
            swept = sweep.run(how, experience, partial(progress.advance, case.label))
            trials = rows_of(jobs, swept.outcomes(jobs.operation.name, case.label, name))
            work.store(number, {"trials": trials, "spaces": [{"space_size": swept.space_size}]})
        progress.finish()

    in_a_lane(jobs, jobs.tune(name), Use.TIMED, run)


def sweep_in(measurement: Measurement) -> Swept:
    return Swept.from_rows(measurement.rows["trials"], measurement.rows["spaces"][0]["space_size"])


def sweeps_of(jobs: OperationJobs) -> list[dict[str, Swept]]:
    """For each size, by implementation."""
    stored = {each.name: jobs.tune(each.name).measurements() for each in jobs.implementations}
    sizes = range(len(jobs.cases))
    return [{name: sweep_in(own[size]) for name, own in stored.items()} for size in sizes]


def opening(jobs: OperationJobs, implementation: Implementation, space: Space) -> list[Config]:
    """What the sweep of the first size, whose space this is, begins with."""
    return first_batch(space, _search(jobs), _experience(jobs, implementation, jobs.cases[0], []))


def _search(jobs: OperationJobs) -> Search:
    settings = jobs.run.settings.for_operation(jobs.operation.name)
    return search_for(settings, jobs.keys.goal.objectives)


def _experience(
    jobs: OperationJobs, implementation: Implementation, case: Case, done: list[Measurement | None]
) -> Experience:
    place = jobs.operation.name, implementation.name, jobs.target.model
    finished = [(other, own) for other, own in zip(jobs.cases, done, strict=False) if own]
    finished.sort(key=lambda pair: size_distance(pair[0].dimensions, case.dimensions))
    nearest = [sweep_in(measurement).trials for _, measurement in finished]
    return Experience(published_winners(*place, case.dimensions), nearest)
