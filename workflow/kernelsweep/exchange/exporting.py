"""Write the tables of a run as files for other programs."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep.analysis.results import group, json_object, read_tables, to_rows
from kernelsweep.columns import TABLES
from kernelsweep.errors import InputError
from kernelsweep.exchange.cache import write_cache
from kernelsweep.exchange.importing import PREFIX
from kernelsweep.exchange.recording import Recording, values_seen
from kernelsweep.exchange.t4 import known_correct, write_t4
from kernelsweep.exchange.winners import winners_of, write_header, write_winners
from kernelsweep.files import digest
from kernelsweep.records import Config, Row, Status, Trial
from kernelsweep.saved import SUMMARY
from kernelsweep.settings import choose

FORMATS = ("cache", "t4", "json", "header")
SWEEP = ("device", "origin", "operation", "size", "implementation")
PART_OF_A_TRIAL = {*SWEEP, *Trial.__dataclass_fields__, "order", "source", "format_version"}
MOST_FILLED = 200_000  # combinations; a larger cache holds only what was tried


def export_results(
    results: Path, folder: Path, typed: list[str], formats: Collection[str]
) -> Iterator[str]:
    """Yields a line for each file."""
    if not (results / SUMMARY).exists():
        raise InputError(
            f"there are no tables in {results}/ to export; run `kernelsweep run` first"
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --to takes a folder")
    tables = {name: to_rows(name, table) for name, table in read_tables(results).items()}
    known = sorted({row["operation"] for row in tables["summary"]})
    chosen = {choose("operation", name, known) for name in typed} or set(known)
    summary = [row for row in tables["summary"] if row["operation"] in chosen]
    swept = [r for r in tables["trials"] if r["operation"] in chosen and r["order"] is not None]
    winners = winners_of(summary)
    if not swept and not winners:
        raise InputError(f"the tables in {results}/ hold no sweep to export")

    if "cache" in formats or "t4" in formats:
        for rows in group(swept, *SWEEP).values():
            yield from _write_sweep(folder, _recording(rows, tables), rows[0], formats)
    for name, file, write in [
        ("json", "winners.json", write_winners),
        ("header", "winners.h", write_header),
    ]:
        if name in formats:
            write(folder / file, winners)
            yield f"Wrote {folder / file}: {len(winners)} winners"


def _write_sweep(
    folder: Path, recording: Recording, row: Row, formats: Collection[str]
) -> Iterator[str]:
    device = row["device"] + ("" if row["origin"] == "measured" else f"-{row['origin']}")
    names = device, row["operation"], row["implementation"], row["size"]
    stem, trials = folder.joinpath(*map(_file_name, names)), recording.trials
    if "cache" in formats and recording.parameters:
        write_cache(Path(f"{stem}.cache.json"), recording, _every_combination(recording.parameters))
        yield f"Wrote {stem}.cache.json: {len(trials)} trials"
    if "t4" in formats:
        write_t4(Path(f"{stem}.t4.json"), recording)
        unchecked = sum(trial.ok and not known_correct(trial) for trial in trials)
        doubt = f"; {unchecked} were never verified, and have correctness 0" if unchecked else ""
        yield f"Wrote {stem}.t4.json: {len(trials)} trials{doubt}"


def _file_name(name: str) -> str:
    """Names that have to change stay distinct."""
    safe = re.sub(r"^\W|[^\w.=+-]+", "_", name, flags=re.ASCII)[:100]
    return safe if safe == name and name else f"{safe}-{digest(name)[:6]}"


def _recording(rows: list[Row], tables: dict[str, list[Row]]) -> Recording:
    def about_it(table: str, *columns: str) -> Row:
        matching = (row for row in tables[table] if all(row[c] == rows[0][c] for c in columns))
        return next(matching, {})

    trials = [_trial(row) for row in sorted(rows, key=lambda row: row["order"])]
    seen = values_seen(trial.config for trial in trials)
    declared = json_object(about_it("catalogue", "operation", "implementation").get("parameters"))
    parameters = {
        name: declared.get(name, []) + [v for v in values if v not in declared.get(name, [])]
        for name, values in seen.items()
    }
    dimensions = json_object(about_it("summary", *SWEEP).get("dimensions"))
    return Recording(
        about_it("environment", "device", "origin").get("name") or rows[0]["device"],
        rows[0]["operation"],
        [value for value in dimensions.values() if type(value) is int] or None,
        parameters,
        trials,
    )


def _trial(row: Row) -> Trial:
    extra = {
        column.removeprefix(PREFIX): _as_it_was(column, value)
        for column, value in row.items()
        if column not in PART_OF_A_TRIAL and value is not None
        if not isinstance(value, float) or math.isfinite(value)
    }
    outcome = Status(row["status"]), row["message"] or "", row["time_us"]
    return Trial(json_object(row["config"]), *outcome, error=row["error"], extra=extra)


def _as_it_was(column: str, value: Any) -> Any:
    """Lists lie in the tables as JSON text, and an integer column with gaps reads as floats."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            return json.loads(value)
    declared = TABLES["trials"].get(column)
    return int(value) if declared and declared.type == "integer" else value


def _every_combination(parameters: dict[str, list[Any]]) -> Iterator[Config]:
    if math.prod(map(len, parameters.values())) <= MOST_FILLED:
        for point in itertools.product(*parameters.values()):
            yield dict(zip(parameters, point, strict=True))
