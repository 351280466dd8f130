"""Render tables: as the report, as an archive for a static host, or those that are published."""

from kernelsweep.core.paths import PUBLISHED, REPORTS, RESULTS
from kernelsweep.pipeline import final_message
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.receipts import Derived
from kernelsweep.report.build import build_report, build_site, write_archive
from kernelsweep.report.site import ENTRY
from kernelsweep.results.analysis.results import read_published
from kernelsweep.results.locations import earlier_run, published_folders


def report(jobs: Jobs) -> None:
    build_report(RESULTS, REPORTS, earlier_run(jobs.run.settings.compare_to), jobs.run.cores)
    Derived(jobs, "report").finish()


def publish(jobs: Jobs) -> None:
    run, archive = jobs.run, REPORTS / "site.zip"
    said = write_archive(RESULTS, REPORTS, archive, earlier_run(run.settings.compare_to), run.cores)
    final_message.say(run.path, [*said, f"Archive for a static host: {archive.absolute()}"])


def published(jobs: Jobs) -> None:
    run, folder = jobs.run, (REPORTS / PUBLISHED.name).absolute()  # apart from the user's report
    build_site(read_published(published_folders()), folder, cores=run.cores)
    final_message.say(run.path, [f"Report of the published results: {folder / ENTRY}"])
