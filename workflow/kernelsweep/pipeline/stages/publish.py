"""Pack the report for a static host."""

from kernelsweep.core.paths import REPORTS, RESULTS
from kernelsweep.pipeline import final_message
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.report.archive import write_archive
from kernelsweep.results.locations import earlier_run

ARCHIVE = REPORTS / "site.zip"


def publish(jobs: Jobs) -> None:
    write_archive(
        RESULTS, REPORTS, ARCHIVE, earlier_run(jobs.run.settings.compare_to), jobs.run.cores
    )
    final_message.say(jobs.run.path, [f"Archive for a static host: {ARCHIVE.absolute()}"])
