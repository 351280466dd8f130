"""Read a parquet table with pyarrow alone, for those who cannot wait for pandas to load."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelsweep.columns import FORMAT_VERSION
from kernelsweep.errors import InputError

VERSION_KEY = b"kernelsweep.format_version"


def read_arrow(path: Path) -> pa.Table:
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
    return table
