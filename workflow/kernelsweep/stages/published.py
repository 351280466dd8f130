"""Render the published results, and measure nothing."""

from kernelsweep import closing
from kernelsweep.analysis.results import read_published
from kernelsweep.jobs import Jobs
from kernelsweep.paths import REPORTS
from kernelsweep.report.build import build_site
from kernelsweep.report.site import ENTRY
from kernelsweep.saved import PUBLISHED, published_folders

FOLDER = REPORTS / PUBLISHED.name  # apart from the user's own report


def published(jobs: Jobs) -> None:
    build_site(read_published(published_folders()), FOLDER, cores=jobs.run.cores)
    closing.say(jobs.run.path, [f"Report of the published results: {(FOLDER / ENTRY).absolute()}"])
