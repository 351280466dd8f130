"""Write and read the parquet tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.core.columns import FORMAT_VERSION, TABLES
from kernelsweep.core.files import atomic
from kernelsweep.core.records import Row
from kernelsweep.results.arrow_tables import VERSION_KEY, read_arrow

ARROW_TYPES = {"text": pa.string(), "integer": pa.int64(), "real": pa.float64(), "flag": pa.bool_()}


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
    return read_arrow(path).to_pandas()


def _undeclared(values: pd.Series) -> pa.Array:
    """A column of mixed types is kept as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
