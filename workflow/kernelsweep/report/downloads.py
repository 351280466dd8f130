"""The tables as files to take away."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kernelsweep.columns import TABLES, Column
from kernelsweep.files import atomic
from kernelsweep.tables import write_table

_FORMULA_STARTS = ("=", "+", "-", "@")
_EXTRA = "Added by a metric, an observer or an imported file."


@dataclass(frozen=True)
class Download:
    name: str
    rows: int
    columns: dict[str, Column]


def write_downloads(name: str, table: pd.DataFrame, parquet: Path, csv: Path) -> Download:
    write_table(parquet, name, table)
    inert = table.rename(columns=_as_text)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            inert.isetitem(position, table.iloc[:, position].map(_as_text).to_numpy())
    with atomic(csv) as partial:
        # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
        inert.to_csv(partial, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    columns = {each: TABLES[name].get(each) or _undeclared(table[each]) for each in table.columns}
    return Download(name, len(table), columns)


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _undeclared(column: pd.Series) -> Column:
    if pd.api.types.is_bool_dtype(column):
        return Column("flag", _EXTRA)
    return Column("real" if pd.api.types.is_numeric_dtype(column) else "text", _EXTRA)
