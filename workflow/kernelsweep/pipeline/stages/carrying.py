"""Bring into the tables what this run did not measure: other devices, other operations, and the
sizes and implementations that it did not select."""

from collections.abc import Collection

from kernelsweep.core.records import FAULTY, Row
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.pipeline.jobs import Jobs, OperationJobs
from kernelsweep.pipeline.run import Run
from kernelsweep.results import history
from kernelsweep.results.history import OF_AN_OPERATION, OF_DISPATCH, Place, State
from kernelsweep.results.measurements import Rows
from kernelsweep.results.outdated import add_fingerprints, flag_outdated


def carry_unselected(jobs: Jobs, rows: Rows) -> dict[Place, list[str]]:
    """Add to `rows` the rest of each operation that was measured in part, as the tables hold it.
    Returns the measurements behind that."""
    settings, behind = jobs.run.settings, {}
    states = history.latest_states() if settings.sizes or settings.implementations else {}
    for each in jobs:
        place = Place(each.target.label, each.operation.name, imported=False)
        if (state := states.get(place)) and (each.implementations or each.compiled_only):
            stored = history.rows_at(history.tables_in(state.folder), [place])
            add_fingerprints(stored["summary"], stored["catalogue"])
            flag_outdated(stored["summary"], [], settings.kernels_folder)
            for name in OF_AN_OPERATION:
                if name not in OF_DISPATCH:
                    rows[name] += [row for row in stored[name] if _is_unselected(each, row)]
                elif settings.implementations and place not in map(Place.of, rows[name]):
                    rows[name] += stored[name]
            order = {(r["size"], r["implementation"]): at for at, r in enumerate(stored["summary"])}
            own = [row for row in rows["summary"] if Place.of(row) == place]
            own.sort(key=lambda row: order.get((row["size"], row["implementation"]), len(order)))
            rows["summary"] = [row for row in rows["summary"] if Place.of(row) != place] + own
            behind[place] = state.measurements
    return behind


def _is_unselected(jobs: OperationJobs, row: Row) -> bool:
    operation, size, name = jobs.operation, row.get("size"), row.get("implementation")
    labels = {case.label for case in operation.cases(jobs.run.settings.suite, jobs.target.kind)}
    others = operation.implementations.keys() - {
        each.name for each in jobs.implementations + jobs.compiled_only
    }
    if "check" in row or (size not in labels and row.get("status") in FAULTY):  # of no timed size
        return name in others
    is_declared = name in operation.implementations or name in operation.baselines
    is_timed = size in {case.label for case in jobs.cases} and name not in others
    return size in labels and is_declared and not is_timed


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
