"""Where the tables of other runs lie: published ones, and the one to compare with."""

from pathlib import Path

from kernelsweep.core.errors import InputError, about
from kernelsweep.core.files import file_digest
from kernelsweep.core.paths import PUBLISHED, REPORTS, RESULTS, SHIPPED

SUMMARY = "summary.parquet"


def summary_files(path: Path) -> list[Path]:
    """`path` is a summary table, a results folder, or a folder of published devices."""
    if not path.exists():
        raise InputError(f"{path} does not exist; give a {SUMMARY} or its results folder")
    if not path.is_dir():
        return [path]
    if files := [*path.glob(SUMMARY)] or sorted(path.glob(f"*/{SUMMARY}")):
        return files
    raise InputError(f"{path} holds no {SUMMARY}")


def published_folders() -> list[Path]:
    """A folder for each device: the project's own, or else those that were shipped."""
    for root in (PUBLISHED, SHIPPED / PUBLISHED):
        if files := sorted(root.glob(f"*/{SUMMARY}")):
            return [file.parent for file in files]
    raise InputError(f"there are no published results: no {PUBLISHED}/<device>/{SUMMARY}")


def earlier_run(compare_to: str | None) -> Path | None:
    return Path(compare_to).expanduser() if compare_to else None


def earlier_run_digests(compare_to: str | None) -> list[str]:
    """What the report depends on. A bad `compare_to` is met here, before hours of measuring."""
    if (path := earlier_run(compare_to)) is None:
        return []
    from kernelsweep.results.tables import read_arrow  # pyarrow takes a while

    own = [(folder / SUMMARY).resolve() for folder in (RESULTS, REPORTS / "data")]
    with about("compare_to"):
        files = summary_files(path)
        for file in files:
            if file.resolve() in own:
                raise InputError(f"this run overwrites {file}; compare with a copy of it")
            read_arrow(file)
        return list(map(file_digest, files))
