"""Write and read the parquet tables. Reading rows does not wait for pandas to load."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.core.columns import FORMAT_VERSION, TABLES
from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic
from kernelsweep.core.records import Row

if TYPE_CHECKING:
    import pandas as pd

VERSION_KEY = b"kernelsweep.format_version"
KEY_COLUMNS = ("device", "operation", "size", "implementation")
ARROW_TYPES = {"text": pa.string(), "integer": pa.int64(), "real": pa.float64(), "flag": pa.bool_()}


def write_table(path: Path, name: str, rows: "Sequence[Row] | pd.DataFrame") -> None:
    with atomic(path) as partial:
        pq.write_table(as_arrow(name, rows), partial, compression="zstd", write_page_checksum=True)


def as_arrow(name: str, rows: "Sequence[Row] | pd.DataFrame") -> pa.Table:
    """Every declared column, in its type. Other columns follow."""
    import pandas as pd

    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, dtype=object)
    frame = frame.assign(format_version=FORMAT_VERSION)
    columns = {
        column: pa.array(frame[column].astype(object), ARROW_TYPES[declared.type], from_pandas=True)
        if column in frame
        else pa.nulls(len(frame), ARROW_TYPES[declared.type])
        for column, declared in TABLES[name].items()
    }
    columns |= {
        str(column): _undeclared(frame[column]) for column in frame if column not in columns
    }
    return pa.table(columns, metadata={VERSION_KEY: str(FORMAT_VERSION)})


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


def read_table(path: Path) -> "pd.DataFrame":
    return read_arrow(path).to_pandas()


def read_summary_file(path: Path) -> pa.Table:
    table = read_arrow(path)
    needed = (
        *KEY_COLUMNS,
        "origin",
        "kind",
        "status",
        "time_us",
        "language",
        "dimensions",
        "config",
    )
    if lacking := [name for name in needed if name not in table.column_names]:
        raise InputError(f"{path} is not a summary table: it has no {', '.join(lacking)}")
    return table


def read_rows(path: Path) -> list[Row]:
    """Each with only the columns in which it has a value."""
    rows = read_arrow(path).to_pylist()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def rows_of_operation(path: Path, operation: str) -> list[Row]:
    """None, if there is no such table."""
    if not path.exists():
        return []
    table = read_arrow(path)
    # An operation's rows lie together. Arrow's own filter would import pandas.
    own = [at for at, name in enumerate(table["operation"].to_pylist()) if name == operation]
    span = table[own[0] : own[-1] + 1].to_pylist() if own else []
    return [row for row in span if row["operation"] == operation]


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


def _undeclared(values: "pd.Series") -> pa.Array:
    """A column of mixed types is kept as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
