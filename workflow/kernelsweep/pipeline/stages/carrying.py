"""Bring into the tables what this run did not measure: other devices, and other operations."""

from collections.abc import Collection

from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.pipeline.run import Run
from kernelsweep.results import history
from kernelsweep.results.history import OF_AN_OPERATION, Place, State
from kernelsweep.results.measurements import Rows
from kernelsweep.results.outdated import add_fingerprints, flag_outdated


def carry_over(run: Run, rows: Rows, measured: Collection[Place]) -> list[State]:
    """Add to `rows` the latest state of each other place, and return those states."""
    known = operation_names(run.settings.kernels_folder)
    left_out = [] if run.renders_only else [n for n in known if n not in run.operation_names]
    states = [
        state
        for place, state in history.latest_states().items()
        if place not in measured and _stays(run, state, left_out)
    ]
    devices = {Place.of(row) for row in rows["environment"]}
    described = {(row["operation"], row.get("implementation")) for row in rows["catalogue"]}
    summary = []
    for folder in sorted({state.folder for state in states}, reverse=True):  # the newest describes
        places = [state.place for state in states if state.folder == folder]
        stored = history.rows_at(history.tables_in(folder), places)
        add_fingerprints(stored["summary"], stored["catalogue"])
        summary += stored["summary"]
        for name in OF_AN_OPERATION:
            rows[name] += stored[name]
        rows["environment"] += [r for r in stored["environment"] if Place.of(r) not in devices]
        devices |= set(map(Place.of, stored["environment"]))
        for row in stored["catalogue"]:
            if (contender := (row["operation"], row.get("implementation"))) not in described:
                described.add(contender)
                rows["catalogue"].append(row | {"selected": row["operation"] not in left_out})
    flag_outdated(summary, [], run.settings.kernels_folder)
    named = {operation for operation, _ in described}
    rows["catalogue"] += [{"operation": n, "selected": False} for n in left_out if n not in named]
    return states


def _stays(run: Run, state: State, left_out: Collection[str]) -> bool:
    """What a run here made, and the project no longer has, is left to the history."""
    place = state.place
    if not state.measurements or run.renders_only:
        return True
    is_here = any(target.label == place.device for target in run.targets)
    return not place.imported and (not is_here or place.operation in left_out)
