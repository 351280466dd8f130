"""Write and read the parquet tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.columns import FORMAT_VERSION, TABLES
from kernelsweep.errors import InputError
from kernelsweep.files import atomic
from kernelsweep.records import Row

ARROW_TYPES = {"text": pa.string(), "integer": pa.int64(), "real": pa.float64(), "flag": pa.bool_()}
VERSION_KEY = b"kernelsweep.format_version"


def write_table(path: Path, name: str, rows: Sequence[Row] | pd.DataFrame) -> None:
    """Every declared column is written, in its type. Other columns follow."""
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
    table = pa.table(columns, metadata={VERSION_KEY: str(FORMAT_VERSION)})
    with atomic(path) as partial:
        pq.write_table(table, partial, compression="zstd", write_page_checksum=True)


def read_table(path: Path) -> pd.DataFrame:
    return _read(path).to_pandas()


def read_rows(path: Path) -> list[Row]:
    """Each with only the columns in which it has a value."""
    rows = _read(path).to_pylist()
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


def _read(path: Path) -> pa.Table:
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


def _undeclared(values: pd.Series) -> pa.Array:
    """A column of mixed types is kept as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
