"""Render the report from the tables."""

from kernelsweep.core.paths import REPORTS, RESULTS
from kernelsweep.pipeline.derived import Derived
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.report.build import build_report
from kernelsweep.results.locations import earlier_run


def report(jobs: Jobs) -> None:
    build_report(RESULTS, REPORTS, earlier_run(jobs.run.settings.compare_to), jobs.run.cores)
    Derived(jobs, "report").finish()
