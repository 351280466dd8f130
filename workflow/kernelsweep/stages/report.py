"""Render the report from the tables."""

from kernelsweep.derived import Derived
from kernelsweep.jobs import Jobs
from kernelsweep.paths import REPORTS, RESULTS
from kernelsweep.report.build import build_report
from kernelsweep.saved import earlier_run


def report(jobs: Jobs) -> None:
    build_report(RESULTS, REPORTS, earlier_run(jobs.run.settings.compare_to), jobs.run.cores)
    Derived(jobs, "report").finish()
