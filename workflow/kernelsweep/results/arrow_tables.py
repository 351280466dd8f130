"""Read a parquet table with pyarrow alone, for those who cannot wait for pandas to load."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.core.columns import FORMAT_VERSION
from kernelsweep.core.errors import InputError
from kernelsweep.core.records import Row

VERSION_KEY = b"kernelsweep.format_version"


def read_rows(path: Path) -> list[Row]:
    """Each with only the columns in which it has a value."""
    rows = read_arrow(path).to_pylist()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def is_whole_table(path: Path) -> bool:
    """Whether some kernelsweep wrote this file as it is. Other programs drop its metadata."""
    try:
        return VERSION_KEY in (_open(path).schema.metadata or {})
    except InputError:
        return False


def _open(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path, page_checksum_verification=True).read()
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a parquet table, or is damaged: {error}") from error


def read_arrow(path: Path) -> pa.Table:
    table = _open(path)
    if "format_version" not in table.column_names:
        raise InputError(f"{path} is not a table of kernelsweep's: it has no format_version")
    version = max(table["format_version"].drop_null().unique().to_pylist(), default=0)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this kernelsweep reads up to "
            f"{FORMAT_VERSION}; upgrade it"
        )
    return table
