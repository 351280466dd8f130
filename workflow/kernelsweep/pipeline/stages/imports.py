"""Read the old results that the config lists under `imports`."""

from kernelsweep.core.records import Row, Status
from kernelsweep.pipeline import final_message
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.stages.job import Work
from kernelsweep.results.exchange.importing import import_files, imported_rows


def imports(jobs: Jobs) -> None:
    with Work(jobs.run, jobs.imports()) as work:
        for number in work.pending:
            rows = imported_rows(import_files(jobs.run.settings.imports))
            # Under names of their own, so that nothing ranks or judges them with the measurements.
            work.store(number, {f"imported {table}": each for table, each in rows.items()})
            final_message.say(
                jobs.run.path, [_line(best, rows["trials"]) for best in rows["summary"]]
            )


def _line(best: Row, trials: list[Row]) -> str:
    own = [row for row in trials if row["implementation"] == best["implementation"]]
    failed = sum(row["status"] != Status.OK for row in own)
    time = f", best {best['time_us'] / 1000:.6g} ms" if best["time_us"] else ""
    remarks = f" ({best['message']})" if best["message"] else ""
    return f"Imported {best['implementation']}: {len(own)} trials, {failed} failed{time}{remarks}."
