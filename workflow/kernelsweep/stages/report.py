"""Render the report from the tables."""

from kernelsweep.jobs import Jobs
from kernelsweep.paths import REPORTS, RESULTS
from kernelsweep.report.build import build_report
from kernelsweep.saved import earlier_run
from kernelsweep.stages.job import write_rows


def report(jobs: Jobs) -> None:
    build_report(RESULTS, REPORTS, earlier_run(jobs.run.settings.compare_to), jobs.run.cores)
    write_rows(jobs.report_marker(), {})
