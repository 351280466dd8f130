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
        pq.write_table(table, partial, compression="zstd")


def read_table(path: Path) -> pd.DataFrame:
    try:
        table = pq.ParquetFile(path).read()
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is not a parquet table: {error}") from error
    version = int((table.schema.metadata or {}).get(VERSION_KEY, FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this kernelsweep reads up to "
            f"{FORMAT_VERSION}; upgrade it"
        )
    return table.to_pandas()


def _undeclared(values: pd.Series) -> pa.Array:
    """A column of mixed types is kept as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
