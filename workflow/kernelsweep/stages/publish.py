"""Pack the report for a static host."""

from kernelsweep import closing
from kernelsweep.jobs import Jobs
from kernelsweep.paths import REPORTS, RESULTS
from kernelsweep.report.archive import write_archive
from kernelsweep.saved import earlier_run

ARCHIVE = REPORTS / "site.zip"


def publish(jobs: Jobs) -> None:
    write_archive(
        RESULTS, REPORTS, ARCHIVE, earlier_run(jobs.run.settings.compare_to), jobs.run.cores
    )
    closing.say(jobs.run.path, [f"Archive for a static host: {ARCHIVE.absolute()}"])
