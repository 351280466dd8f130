"""Every state that the tables have held.

A state is the rows of one operation on one device. A folder in `results/history/` has the tables
of the states that one run added, or of a set of tables that came from elsewhere.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.core.columns import TABLES
from kernelsweep.core.files import atomic, digest, file_digest
from kernelsweep.core.paths import HISTORY, RESULTS
from kernelsweep.core.records import Row, Status
from kernelsweep.results.measurements import (
    Damaged,
    Measurement,
    Provenance,
    Rows,
    next_in,
    number_of,
    numbered,
    read_sealed,
    write_sealed,
)
from kernelsweep.results.ownership import OwnFiles

OF_DISPATCH = ("choosers", "shapes")
OF_AN_OPERATION = ("trials", "summary", "checks", "profiles", *OF_DISPATCH)
STATE_TABLES = (*OF_AN_OPERATION, "environment", "catalogue")
INDEX, CURRENT = "states.json", HISTORY / ".current.json"
TELLING = ("size", "implementation", "config", "status", "time_us", "fingerprint")
WINNER = ("implementation", "config", "time_us")


class Place(NamedTuple):
    device: str
    operation: str
    imported: bool

    @classmethod
    def of(cls, row: Row) -> "Place":
        return cls(row["device"], row.get("operation", ""), row.get("origin") == "imported")


@dataclass(frozen=True)
class State:
    name: str
    place: Place
    provenance: Provenance
    suite: str | None
    seed: int | None
    winners: list[Row]  # one for each size
    measurements: list[str]  # relative to results/; none if the tables came from elsewhere
    folder: Path = field(default=Path(), compare=False)


def stored_states() -> list[State]:
    """Oldest first. A state recurs when checks, energy, profiles or a chooser were added to it."""
    return [
        State(**saved | {"folder": folder} | _parts_of(saved))
        for folder in folders()
        for saved in _index(folder)["states"]
    ]


def _parts_of(saved: Row) -> Row:
    return {"place": Place(*saved["place"]), "provenance": Provenance(**saved["provenance"])}


def distinct_states() -> list[State]:
    return list({state.name: state for state in stored_states()}.values())


def folders() -> list[Path]:
    """One without its index was being written or pruned."""
    return [folder for folder in numbered(HISTORY) if (folder / INDEX).exists()]


def newest_number() -> int:
    return max(map(number_of, numbered(HISTORY)), default=0)


def current_names() -> list[str]:
    """The states that the tables hold."""
    with suppress(Damaged):
        return read_sealed(CURRENT, "")
    return []


def latest_states() -> dict[Place, State]:
    """Of each place, the state that the tables hold, or else the newest."""
    current = set(current_names())
    ordered = sorted(stored_states(), key=lambda state: state.name in current)
    return {state.place: state for state in ordered}


def make_current(states: Iterable[State]) -> None:
    write_sealed(CURRENT, [state.name for state in states])


def record(
    tables: Rows, used: Mapping[Place, Sequence[Measurement]], carried: Mapping[Place, list[str]]
) -> list[State]:
    """The states of these tables. Those that the history lacks are added to it. `carried` names
    the measurements behind rows that were taken from an earlier state."""
    states, known = [], stored_states()
    for state in _states_in(tables, used):
        behind = sorted({*state.measurements, *carried.get(state.place, [])})
        states.append(replace(state, measurements=behind))
    if new := [state for state in states if state not in known]:
        write_folder(next_in(HISTORY), rows_at(tables, [state.place for state in new]), new)
    return states


def adopt_tables() -> None:
    """Take into the history, byte for byte, tables that a run here did not write: those of an
    earlier release, or of another machine. Any other file in their place is refused."""
    own, names = OwnFiles(RESULTS), unadopted_tables()
    if not names:
        return
    from kernelsweep.results.tables import read_rows

    tables = {name: read_rows(RESULTS / f"{name}.parquet") for name in names}
    folder, states = next_in(HISTORY), _states_in(defaultdict(list, tables), {})
    for name in names:
        with atomic(folder / f"{name}.parquet", durable=True) as partial:
            shutil.copyfile(RESULTS / f"{name}.parquet", partial)
    kept = [s for s in latest_states().values() if s.name in set(current_names())]
    _write_index(folder, states)
    make_current({state.place: state for state in kept + states}.values())
    for name in names:
        own.adopt(f"{name}.parquet")


def unadopted_tables() -> list[str]:
    own = OwnFiles(RESULTS)
    if not (names := [name for name in TABLES if not own.is_ours(f"{name}.parquet")]):
        return []
    from kernelsweep.results.tables import is_whole_table  # pyarrow takes a while

    files = [f"{name}.parquet" for name in names]
    own.require_ours(*(file for file in files if not is_whole_table(RESULTS / file)))
    return names


@cache
def tables_in(folder: Path) -> Rows:
    from kernelsweep.results.tables import read_rows

    tables: Rows = defaultdict(list)
    for name, recorded in _index(folder)["files"].items():
        if not (file := folder / name).is_file() or file_digest(file) != recorded:
            raise Damaged(file, _remedy(folder))
        tables[file.stem] = read_rows(file)
    return tables


def rows_at(tables: Rows, places: Sequence[Place]) -> Rows:
    """With the rows that describe their devices and operations."""
    wanted, operations = set(places), {place.operation for place in places}
    devices = {place._replace(operation="") for place in places}
    return {
        name: [r for r in tables[name] if Place.of(r) in wanted] for name in OF_AN_OPERATION
    } | {
        "environment": [row for row in tables["environment"] if Place.of(row) in devices],
        "catalogue": [row for row in tables["catalogue"] if row["operation"] in operations],
    }


def write_folder(folder: Path, tables: Rows, states: Sequence[State]) -> None:
    from kernelsweep.results.tables import write_table

    for name, rows in tables.items():
        write_table(folder / f"{name}.parquet", name, rows)
    _write_index(folder, states)


def files_in(folder: Path) -> list[Path]:
    """Those that we wrote, the index first."""
    return [folder / name for name in (INDEX, *_index(folder)["files"])]


def history_rows(states: Iterable[State]) -> list[Row]:
    """For the table `history`."""
    current = set(current_names())
    return [
        {
            "device": state.place.device,
            "origin": "imported" if state.place.imported else "measured",
            "operation": state.place.operation,
            "state": state.name,
            **asdict(state.provenance),
            "suite": state.suite,
            "seed": state.seed,
            **winner,
            "current": state.name in current,
            "folder": str(state.folder.relative_to(RESULTS)),
        }
        for state in states
        for winner in state.winners
    ]


def _states_in(tables: Rows, used: Mapping[Place, Sequence[Measurement]]) -> list[State]:
    groups: dict[Place, Rows] = defaultdict(lambda: defaultdict(list))
    for name in ("summary", "trials", "checks"):
        for row in tables[name]:
            groups[Place.of(row)][name].append(row)
    devices = {Place.of(row): row for row in tables["environment"]}
    states = []
    for place, own in groups.items():
        device, measurements = devices.get(place._replace(operation=""), {}), used.get(place, [])
        rows = own["summary"] or own["trials"] or own["checks"]
        # As text, so that a status reads the same before it is stored and after.
        told = [[str(row.get(column)) for column in TELLING] for row in rows]
        paths = sorted({str(each.path.relative_to(RESULTS)) for each in measurements})
        when = latest([each.provenance for each in measurements]) or _provenance_in(device)
        settings = device.get("suite"), device.get("seed")
        name = digest(*place, told)[:8]
        states.append(State(name, place, when, *settings, _winners(own["summary"]), paths))
    return states


def latest(provenances: Sequence[Provenance]) -> Provenance | None:
    return max(reversed(provenances), key=lambda each: each.measured_at or "", default=None)


def _provenance_in(environment: Row) -> Provenance:
    described = environment.get("commit")
    commit, dirty, _ = (described or "").partition("-dirty")
    return Provenance(environment.get("measured_at"), commit or None, described and bool(dirty))


def _winners(summary: list[Row]) -> list[Row]:
    winners: dict[str, Row] = {row["size"]: {} for row in summary}
    right = [r for r in summary if r["kind"] == "kernel" and r["status"] == Status.OK]
    for row in sorted((r for r in right if r.get("time_us")), key=lambda row: -row["time_us"]):
        winners[row["size"]] = {column: row[column] for column in WINNER}
    return [{"size": size, **winner} for size, winner in winners.items()]


def _index(folder: Path) -> Row:
    return read_sealed(folder / INDEX, _remedy(folder))


def _remedy(folder: Path) -> str:
    return f"restore it from a copy, or move {folder} away to go on without its states"


def _write_index(folder: Path, states: Sequence[State]) -> None:
    files = {path.name: file_digest(path) for path in sorted(folder.glob("[!.]*.parquet"))}
    saved = [asdict(state) | {"folder": None} for state in states]
    write_sealed(folder / INDEX, {"files": files, "states": saved})
