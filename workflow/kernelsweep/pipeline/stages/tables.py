"""Gather this run's measurements, and the latest states of all else, into the parquet tables."""

import json
import shlex
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

from kernelsweep.core.machine import package_versions
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import FAULTY, Row, Status, Trial
from kernelsweep.pipeline.jobs import Jobs, OperationJobs
from kernelsweep.pipeline.receipts import Derived
from kernelsweep.pipeline.run import BASELINE_LIBRARIES, LIBRARIES, OPENMP, Run
from kernelsweep.pipeline.stages.carrying import carry_over, carry_unselected
from kernelsweep.pipeline.stages.catalogue_rows import catalogue_rows, settings_text
from kernelsweep.pipeline.stages.derived_columns import IDENTITY, add_findings, rank
from kernelsweep.pipeline.stages.inputs import discard_large_arrays
from kernelsweep.pipeline.stages.job import rows_of
from kernelsweep.pipeline.stages.script import CALLS, add_calls
from kernelsweep.pipeline.stages.strategies import discard_stale_replays
from kernelsweep.pipeline.stages.verdict import judge
from kernelsweep.report import winners
from kernelsweep.results import faults, history
from kernelsweep.results.analysis.results import Results
from kernelsweep.results.analysis.standings import find_contests
from kernelsweep.results.history import STATE_TABLES, Place
from kernelsweep.results.identity import Identity
from kernelsweep.results.measurements import Measurement, Rows
from kernelsweep.results.outdated import (
    fingerprint_of,
    fingerprint_of_script,
)
from kernelsweep.results.ownership import OwnFiles
from kernelsweep.results.tables import as_arrow, write_table
from kernelsweep.search.strategies import search_for
from kernelsweep.tuning.outcomes import Outcome, carried_over

OUTCOME = (*IDENTITY, "status", "message", "time_us", "spread", "error", "error_limit")


def tables(jobs: Jobs) -> None:
    run, own = jobs.run, OwnFiles(RESULTS)
    history.adopt_tables()  # any that were copied here while this run lasted
    measurements = list(map(Measurement.read, jobs.gathered()))
    rows = defaultdict(list) if run.renders_only else _measured(jobs, measurements)
    verdict = judge(run, rows) | _standings(rows)
    carried = {} if run.renders_only else carry_unselected(jobs, rows)
    states = history.record(rows, _by_place(measurements), carried)
    states += carry_over(run, rows, {state.place for state in states})
    history.make_current(states)
    places = {state.place for state in states}
    rows["history"] = history.history_rows(
        s for s in history.distinct_states() if s.place in places
    )
    for name in (*STATE_TABLES, "history"):
        with own.writing(f"{name}.parquet") as unfinished:
            write_table(unfinished, name, rows[name])
    discard_stale_replays(jobs)
    discard_large_arrays(RESULTS)
    Derived(jobs, "tables").finish(verdict)


def _standings(rows: Rows) -> Row:
    """Of what this run selected."""
    own = [row for row in rows["summary"] if row["origin"] != "imported"]
    results = Results.from_tables({"summary": as_arrow("summary", own).to_pandas()})
    table, remarks = winners.overview(find_contests(results))
    return {"winners": table, "remarks": remarks}


def _measured(jobs: Jobs, measurements: list[Measurement]) -> Rows:
    run = jobs.run
    rows: Rows = defaultdict(list)
    for measurement in measurements:
        for table, more in measurement.rows.items():
            rows[table] += more
    for table in ("checks", "profiles"):  # those of several sizes repeat each other
        columns = (*IDENTITY, "check", "launch")
        rows[table] = list({tuple(map(row.get, columns)): row for row in rows[table]}.values())
    _add_fingerprints(run, measurements)
    for operation_jobs in jobs:
        rows["summary"] += _compiled_only(operation_jobs, rows["checks"])
    rows["trials"] = _all_trials(rows)
    _apply_faults(rows)
    _add_provenance(run, rows["environment"], measurements)
    selected = [run.operation(name) for name in run.operation_names]
    rank(rows["summary"], {row["device"]: row for row in rows["environment"]})
    add_findings(rows, selected)
    for operation in selected:
        own = (m for m in measurements if m.path.relative_to(RESULTS).parts[1] == operation.name)
        rows["catalogue"] += catalogue_rows(operation, {name for m in own for name in m.stamps})
    add_calls(rows)
    identity, settings = Identity.here(), cache(partial(settings_text, run.settings))
    for row in rows["summary"]:
        if row.get("origin") != "imported":
            row |= {"tag": run.settings.tag, "settings": settings(row["operation"])}
            row["conditions"] = _conditions(run, row, identity)
    for name in STATE_TABLES:
        rows[name] += rows[f"imported {name}"]
        for row in rows[name] if name != "catalogue" else ():
            row.setdefault("origin", "measured")
    return rows


def _identity(row: Row) -> tuple[str, ...]:
    return tuple(row[column] for column in IDENTITY)


def _by_place(measurements: list[Measurement]) -> dict[Place, list[Measurement]]:
    """Each with the measurement of its device first."""
    used: dict[Place, list[Measurement]] = defaultdict(list)
    for each in measurements:
        rows = [
            *each.rows.get("imported summary", []),
            *(c["summary"] for c in each.rows.get(CALLS, [])),
        ]
        device, operation, *_ = each.path.relative_to(RESULTS).parts
        # The others lie in their operation's folder; a check may have no row to tell it by.
        for place in set(map(Place.of, rows)) or [Place(device, operation, imported=False)]:
            used[place].append(each)
    devices = {row["device"]: [m] for m in measurements for row in m.rows.get("environment", [])}
    return {place: devices.get(place.device, []) + own for place, own in used.items()}


def _add_fingerprints(run: Run, measurements: list[Measurement]) -> None:
    """A kernel's row depends on what its sweep read; the final also read the other kernels."""
    sweeps = {
        _identity(row)[:4]: each.stamps
        for each in measurements
        for row in each.rows.get("trials", [])[:1]
        if "order" in row
    }
    for each in measurements:
        for row in each.rows.get("summary", []) + each.rows.get("choosers", []):
            stamps = sweeps.get(_identity({"size": None} | row)[:4], each.stamps)
            operation = run.operation(row["operation"])
            row["fingerprint"] = fingerprint_of(operation, row["implementation"], stamps)
        for call in each.rows.get(CALLS, []):
            folder = str(Path(call["catalogue"]["script"]).parent)
            content = json.loads(call["summary"].get("fingerprint", "{}"))
            call["summary"]["fingerprint"] = fingerprint_of_script(folder, each.stamps, content)


def _conditions(run: Run, row: Row, identity: Identity) -> str:
    """What a row's time depends on, beside its source and its size."""
    versions, language = run.versions, row.get("language")
    target = next((each for each in run.targets if each.label == row["device"]), None)
    if row["kind"] == "baseline":
        found: Row = {name: versions.get(name) for name in (*LIBRARIES, *BASELINE_LIBRARIES)}
        del found["kernel_tuner"]
    else:
        found = {"compiler": versions.get(language or "")}
    if target and target.kind == "gpu":
        found["driver"] = target.driver
    else:
        found["cores"] = run.threads.get(row["device"], run.cores)
        found |= {name: value for name, value in versions.items() if OPENMP.fullmatch(name)}
    found |= json.loads(row.get("conditions") or "{}")  # a script's call knows its own compiler
    if row["operation"] in run.operation_names:
        declared = run.operation(row["operation"]).implementations.get(row["implementation"])
        found |= {"flags": shlex.join(declared.flags)} if declared else {}
    return _without_names({name: value for name, value in found.items() if value}, identity)


def _without_names(facts: Row, identity: Identity) -> str:
    """Paths stay until the tables are published, as they tell compilers apart."""
    return json.dumps(
        {k: identity.without_names(v) if isinstance(v, str) else v for k, v in facts.items()}
    )


def _compiled_only(jobs: OperationJobs, checks: list[Row]) -> list[Row]:
    """Summary rows, without a time, for what needs a GPU in a run that has none."""
    if not jobs.compiled_only:
        return []
    stamps = {n: s for each in jobs.check().measurements() for n, s in each.stamps.items()}
    rows = []
    for implementation in jobs.compiled_only:
        place = jobs.target.label, jobs.operation.name, implementation.name
        own = [r for r in checks if (r["device"], r["operation"], r["implementation"]) == place]
        right = [row for row in own if row["status"] == Status.OK]
        compiled = " and ".join(row["size"] for row in right if row["check"] == "compile")
        compiled += ", and right in the interpreter" * any(r["check"] == "interpret" for r in right)
        reasons = [row["message"] for row in own] or [f"not compiled for {implementation.arch}"]
        outcome = f"compiled for {compiled}, but not run" if compiled else reasons[0]
        trial = Trial({}, Status.SKIPPED, f"no GPU: {outcome}")
        if fault := next((row for row in own if row["status"] in FAULTY), None):
            trial = Trial({}, Status(fault["status"]), fault["message"])
        source = fingerprint_of(jobs.operation, implementation.name, stamps)
        kernel = {"kind": "kernel", "language": implementation.language, "fingerprint": source}
        rows += [
            row | kernel | {"dimensions": json.dumps(case.dimensions, default=str)}
            for case in jobs.cases
            for row in rows_of(jobs, [Outcome(place[1], case.label, implementation.name, trial)])
        ]
    return rows


def _all_trials(rows: Rows) -> list[Row]:
    """The sweeps' trials with later findings applied, the baselines, and other checks' faults."""
    overturned = {_identity(row): row for row in rows["overturned"]}
    swept = [row | overturned.get(_identity(row), {}) for row in rows["trials"]]
    baselines = [row for row in rows["summary"] if row["kind"] == "baseline"]
    counted = {(row["device"], row["operation"], *_identity(row)[3:]) for row in rows["overturned"]}
    faults = [
        row
        for row in rows["checks"]
        if row["status"] in FAULTY
        and (row["device"], row["operation"], *_identity(row)[3:]) not in counted
    ]
    return swept + [{column: row[column] for column in OUTCOME} for row in baselines + faults]


def _apply_faults(rows: Rows) -> None:
    """What was seen wrong anywhere is wrong everywhere."""
    columns = ("device", "operation", "implementation", "config")
    known = {tuple(map(row.get, columns)): row for row in reversed(rows[faults.TABLE])}
    for row in rows["trials"] + rows["summary"] if known else ():
        if row["status"] == Status.OK and (fault := known.get(tuple(map(row.get, columns)))):
            place = row["operation"], row["size"], row["implementation"]
            row |= Outcome(*place, carried_over(fault)).to_row()


def _add_provenance(run: Run, environment: list[Row], measurements: list[Measurement]) -> None:
    for row in environment:
        own = [m for m in measurements if m.path.is_relative_to(RESULTS / row["device"])]
        last = history.latest([each.provenance for each in own])
        assert last
        details = package_versions("kernelsweep") | run.versions | json.loads(row["details"])
        row["details"] = _without_names(details, Identity.here())
        row.update(
            suite=run.settings.suite,
            seed=run.settings.seed,
            strategy=run.settings.strategy,
            budget=search_for(run.settings).budget,
            commit=last.commit and last.commit + "-dirty" * bool(last.dirty),
            measured_at=last.measured_at,
        )
