"""Render the published results, and measure nothing."""

from kernelsweep.core.paths import REPORTS
from kernelsweep.pipeline import final_message
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.report.build import build_site
from kernelsweep.report.site import ENTRY
from kernelsweep.results.analysis.results import read_published
from kernelsweep.results.locations import PUBLISHED, published_folders

FOLDER = REPORTS / PUBLISHED.name  # apart from the user's own report


def published(jobs: Jobs) -> None:
    build_site(read_published(published_folders()), FOLDER, cores=jobs.run.cores)
    final_message.say(
        jobs.run.path, [f"Report of the published results: {(FOLDER / ENTRY).absolute()}"]
    )
