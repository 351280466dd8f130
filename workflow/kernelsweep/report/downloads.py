"""The tables as files to take away."""

from pathlib import Path
from typing import Any

import pandas as pd

from kernelsweep.core.columns import TABLES, Column
from kernelsweep.report.site import StaticSite
from kernelsweep.results.tables import write_table

MOST_CSV_ROWS = 100_000  # beyond this, one file would outweigh the rest of the report

_FORMULA_STARTS = ("=", "+", "-", "@")
_EXTRA = "Added by a metric, an observer or an imported file."


def write_downloads(site: StaticSite, name: str, table: pd.DataFrame) -> dict[str, Column]:
    """Returns the columns, for the page that explains them."""
    write_table(site.claim(f"data/{name}.parquet"), name, table)
    if len(table) <= MOST_CSV_ROWS:
        _write_csv(site.claim(f"data/{name}.csv"), table)
    return {each: TABLES[name].get(each) or _undeclared(table[each]) for each in table.columns}


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    texts = {
        name: column.map(_as_text)
        for name, column in table.items()
        if not pd.api.types.is_numeric_dtype(column)
    }
    inert = pd.DataFrame(dict(table.items()) | texts).rename(columns=_as_text)
    # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
    inert.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _undeclared(column: pd.Series) -> Column:
    if pd.api.types.is_bool_dtype(column):
        return Column("flag", _EXTRA)
    return Column("real" if pd.api.types.is_numeric_dtype(column) else "text", _EXTRA)
