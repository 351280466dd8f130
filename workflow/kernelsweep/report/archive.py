"""The report as one archive for a static host."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from kernelsweep.analysis.comparison import read_summary
from kernelsweep.analysis.results import read_tables
from kernelsweep.files import atomic
from kernelsweep.report.build import build_site
from kernelsweep.report.privacy import Scrubber


def write_archive(
    results: Path, reports: Path, archive: Path, compare_to: Path | None = None, cores: int = 1
) -> None:
    """The site is built again from scrubbed tables, so pages, plots and downloads are all clean."""
    tables = read_tables(results)
    scrubber = Scrubber.for_run(tables.get("environment", pd.DataFrame({"details": []})))
    clean = {name: scrubber.table(table) for name, table in tables.items()}
    earlier = scrubber.table(read_summary(compare_to)) if compare_to else None
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if (reports / "plots").is_dir():  # those whose content is the same are not drawn again
            shutil.copytree(reports / "plots", folder / "plots")
        site = build_site(clean, folder, earlier, cores)
        # Unlike tar, zip records no owner.
        with atomic(archive) as partial, ZipFile(partial, "w", ZIP_DEFLATED) as packed:
            for name in sorted(site.files):
                packed.write(folder / name, name)
            packed.writestr(".nojekyll", "")  # else GitHub Pages hides names that start with _
