"""The report as one archive for a static host."""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import pandas as pd

from kernelsweep.report.build import render
from kernelsweep.report.privacy import Scrubber
from kernelsweep.results.analysis.comparison import read_summary
from kernelsweep.results.analysis.results import read_tables
from kernelsweep.results.ownership import OwnFiles

NO_JEKYLL = ".nojekyll"  # without it, GitHub Pages hides names that start with _


def write_archive(
    results: Path, reports: Path, archive: Path, compare_to: Path | None = None, cores: int = 1
) -> None:
    """The site is built again from scrubbed tables, so pages, plots and downloads are all clean."""
    own = OwnFiles(archive.parent, recognise=_is_packed_report)
    own.require_ours(archive.name)
    tables = read_tables(results)
    scrubber = Scrubber.for_run(tables.get("environment", pd.DataFrame({"details": []})))
    clean = {name: scrubber.table(table) for name, table in tables.items()}
    earlier = scrubber.table(read_summary(compare_to)) if compare_to else None
    with TemporaryDirectory() as scratch:
        site = render(clean, Path(scratch), earlier)
        site.finish(OwnFiles(reports), cores)
        # Unlike tar, zip records no owner.
        with own.writing(archive.name) as partial, ZipFile(partial, "w", ZIP_DEFLATED) as packed:
            for name in sorted(site.files):
                packed.write(site.folder / name, name)
            packed.writestr(NO_JEKYLL, "")


def _is_packed_report(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as packed:
        names = packed.namelist()
    return "static/report.css" in names and names == [*sorted(names[:-1]), NO_JEKYLL]
