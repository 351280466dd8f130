"""Gather the rows of all jobs, on every device that has results, into the parquet tables."""

import inspect
import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from kernelsweep.catalogue import operation_names
from kernelsweep.columns import TABLES
from kernelsweep.jobs import TABLE_FILES, Jobs, OperationJobs, sample_source
from kernelsweep.operation import Contender, Operation
from kernelsweep.paths import RESULTS
from kernelsweep.records import FAULTY, Row, Status, Trial
from kernelsweep.scripts.gathering import add_calls
from kernelsweep.stages.findings import IDENTITY, add_findings
from kernelsweep.stages.job import Rows, read_output, row_of, write_rows
from kernelsweep.stages.ranking import add_flag, rank
from kernelsweep.stages.strategies import discard_stale_replays
from kernelsweep.stages.verdict import judge
from kernelsweep.tables import write_table

OUTCOME = (*IDENTITY, "status", "message", "time_us", "spread", "error", "error_limit")


def tables(jobs: Jobs) -> None:
    marker, run = jobs.tables_marker(), jobs.run
    rows = _gather(jobs.measurements(), jobs.of_other_devices())
    rows["checks"] = list({(*_identity(row), row["check"]): row for row in rows["checks"]}.values())
    for operation_jobs in jobs:
        rows["summary"] += _compiled_only(operation_jobs, rows["checks"])
    rows["trials"] = _all_trials(rows)
    _add_provenance(rows["environment"], rows["provenance"])
    rank(rows["summary"], {row["device"]: row for row in rows["environment"]})

    selected = [run.operation(name) for name in run.operation_names]
    _flag_outdated(rows["summary"], selected)
    add_findings(rows, selected)
    rows["catalogue"] = [row for operation in selected for row in _catalogue(operation)] + [
        {"operation": name, "selected": False}
        for name in operation_names(run.settings.kernels_folder)
        if name not in run.operation_names
    ]
    add_calls(rows, {target.label for target in run.targets})
    for name in TABLE_FILES:
        rows[name] += rows[f"imported {name}"]
        if "origin" in TABLES[name]:
            for row in rows[name]:
                row.setdefault("origin", "measured")
        write_table(RESULTS / f"{name}.parquet", name, rows[name])
    discard_stale_replays()
    write_rows(marker, judge(run, rows))


def _identity(row: Row) -> tuple[str, ...]:
    return tuple(row[column] for column in IDENTITY)


def _gather(own: list[Path], others: list[Path]) -> Rows:
    """Of other devices, only what was complete: a sweep counts once it has been measured."""
    outputs = {path: read_output(path) for path in own + others}
    needs = {path: {path.with_name(name) for name in outputs[path]["uses"]} for path in outputs}
    whole = [path for path in others if needs[path] <= outputs.keys()]
    used = set().union(*(needs[path] for path in whole))
    kept = [path for path in whole if path in used or not path.name.startswith("tune-")]
    rows: Rows = defaultdict(list)
    for path in own + kept:
        for table, more in outputs[path]["rows"].items():
            rows[table] += more
    return rows


def _compiled_only(jobs: OperationJobs, checks: list[Row]) -> list[Row]:
    """Summary rows, without a time, for CUDA implementations in a run that has no GPU."""
    rows = []
    for implementation in jobs.compiled_only:
        place = jobs.target.label, jobs.operation.name, implementation.name, "compile"
        own = [
            row
            for row in checks
            if (row["device"], row["operation"], row["implementation"], row["check"]) == place
        ]
        compiled = " and ".join(row["size"] for row in own if row["status"] == Status.OK)
        reasons = [row["message"] for row in own] or [f"not compiled for {implementation.arch}"]
        outcome = f"compiled for {compiled}, but not run" if compiled else reasons[0]
        trial = Trial({}, Status.SKIPPED, f"no GPU: {outcome}")
        if fault := next((row for row in own if row["status"] in FAULTY), None):
            trial = Trial({}, Status(fault["status"]), fault["message"])
        rows += [
            row_of(jobs, case.label, implementation.name, trial)
            | {
                "kind": "kernel",
                "language": "cuda",
                "dimensions": json.dumps(case.dimensions, default=str),
            }
            for case in jobs.run.cases(jobs.target, jobs.operation)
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


def _add_provenance(environment: list[Row], provenance: list[Row]) -> None:
    latest = {row["device"]: row for row in sorted(provenance, key=lambda row: row["measured_at"])}
    for row in environment:
        row.update(latest.get(row["device"], {}))
        row["details"] = json.dumps(row.pop("versions", {}) | json.loads(row["details"]))


def _flag_outdated(summary: list[Row], operations: list[Operation]) -> None:
    """Another device's results stay, though the source that they measured may have changed."""
    current = {
        (operation.name, each.name): source.digest
        for operation in operations
        for each in operation.implementations.values()
        if (source := sample_source(operation, each))
    }
    for row in summary:
        measured = row.pop("source_digest", None)
        if measured and measured != current.get((row["operation"], row["implementation"])):
            add_flag(row, "outdated")


def _catalogue(operation: Operation) -> list[Row]:
    def row(contender: Contender, kind: str, language: str, space: Row, texts: Row) -> Row:
        return {
            "operation": operation.name,
            "selected": True,
            "definition": operation.description,
            "implementation": contender.name,
            "kind": kind,
            "language": language,
            "description": contender.description,
            "parameters": json.dumps(space),
            "sources": json.dumps(texts),
        }

    rows = []
    for each in operation.implementations.values():
        source = sample_source(operation, each)
        texts = dict([(source.name, source.text), *source.headers]) if source else {}
        rows.append(row(each, "kernel", each.language, each.tune, texts))
    for baseline in operation.baselines.values():
        texts = {}
        with suppress(OSError, TypeError):
            texts["operation.py"] = inspect.getsource(baseline.function)
        rows.append(row(baseline, "baseline", "python", {}, texts))
    return rows
