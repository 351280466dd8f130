"""Render the report from the tables."""

from kernelsweep.jobs import Jobs
from kernelsweep.paths import REPORTS, RESULTS
from kernelsweep.report.build import build_report
from kernelsweep.stages.job import write_rows


def report(jobs: Jobs) -> None:
    build_report(RESULTS, REPORTS)
    write_rows(jobs.report_marker(), {})
