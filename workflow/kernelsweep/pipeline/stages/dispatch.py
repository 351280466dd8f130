"""Learn a chooser for the shapes between an operation's sizes."""

from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.progress import Progress
from kernelsweep.pipeline.stages.job import OperationWork, executor_for, rows_of
from kernelsweep.pipeline.stages.measure import measure
from kernelsweep.results.winners import winners_in
from kernelsweep.search.auto import published_of
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.dispatch import Dispatch, problems_for
from kernelsweep.tuning.shapes import Key, ShapeTuner

TRIALS_FOR_A_SHAPE = 31  # roughly, for the display


def dispatch(jobs: OperationJobs) -> None:
    _learn(jobs)
    if not all(map(jobs.stands, jobs.measure().measurements())):  # a winner was wrong at some shape
        measure(jobs)


def _learn(jobs: OperationJobs) -> None:
    operation, settings = jobs.operation, jobs.run.settings.for_operation(jobs.operation.name)
    with OperationWork(jobs, jobs.dispatch()) as work:
        if not work.pending:
            return
        summary = [row for each in jobs.measure().measurements() for row in each.rows["summary"]]
        winners = winners_in(row | {"origin": "measured"} for row in summary)
        winners += [w for w in published_of(operation.name) if w.device == jobs.target.model]
        with executor_for(jobs.run, jobs.target) as executor:
            drawing = settings.shapes_to_draw, settings.seed, executor.device
            problems = problems_for(operation, jobs.workload, *drawing)
            title = f"{operation.name} at {len(problems)} shapes"
            progress = Progress(jobs.run.path, title, TRIALS_FOR_A_SHAPE * len(problems))
            wrong = [Key(*each) for each in jobs.faults()]
            given = jobs.implementations, winners, wrong, work.journal, progress.advance
            tuner, checks = (
                ShapeTuner(executor, *given),
                Checks.of(executor, operation, settings.seed),
            )
            found = Dispatch(tuner, checks, settings.sweep_budget, bool(jobs.workload)).run(
                problems
            )
            progress.finish()
        place = {"device": jobs.target.label, "operation": operation.name}
        rows = {
            "choosers": [place | row for row in found.choosers],
            "shapes": [place | row for row in found.shapes],
            "trials": rows_of(jobs, tuner.faults),
            "checks": rows_of(jobs, (each for each in found.checks if each.trial.ok)),
        }
        work.store(0, rows)
