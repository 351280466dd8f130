"""A call's rows for the tables. Each call leaves a file, and the job names the implementations."""

import json
import os
import time
from dataclasses import replace
from types import SimpleNamespace

from kernelsweep.core.columns import OWN_COLUMNS, RESOURCE_COLUMNS
from kernelsweep.core.files import atomic
from kernelsweep.core.records import FAULTY, Row, Status, Trial, config_text
from kernelsweep.declaration.metrics import as_cell
from kernelsweep.frontends.kernel_tuner.account import BOOKKEEPING, Account, extents_of
from kernelsweep.frontends.kernel_tuner.kernel import ScriptKernel
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.results.exchange.recording import as_json
from kernelsweep.search.objectives import objectives_text, pareto_front, ranked
from kernelsweep.tuning.outcomes import FinalOutcome, Outcome, SweepOutcome

PREFIX = "script_"  # for a metric that has the name of one of our columns
FROM_THE_EXECUTOR = {*RESOURCE_COLUMNS, "samples", "clock_mhz", "flags", "metric_note"}
TAKEN = OWN_COLUMNS - FROM_THE_EXECUTOR


def size_label(call: SimpleNamespace) -> str:
    return "x".join(map(str, _dimensions(call).values())) or "variable"


def save_call(account: Account, kernel: ScriptKernel | None) -> None:
    """A call that was replayed has no kernel."""
    call, objectives, final = account.call, account.how.objectives, account.final
    place = call.kernel_name, size_label(call), call.kernel_name
    empty = Trial({}, Status.SKIPPED, "the restrictions allow no configuration")
    trials = account.trials or [empty]

    def row(outcome: Outcome) -> Row:
        origin = "imported" if id(outcome.trial) in account.foreign else "measured"
        tabular = replace(outcome, trial=_with_columns(outcome.trial))
        return tabular.to_row() | {"device": account.label, "origin": origin}

    best = final.trial if final else ranked(trials, objectives)[0]
    summary = FinalOutcome(
        *place,
        # Without a result, the first fault stands for them all.
        best if best.ok else max(trials, key=lambda trial: trial.status in FAULTY),
        kind="kernel",
        dimensions=_dimensions(call),
        language=_language(kernel) if kernel else None,
        objective=objectives_text(objectives),
        default_config=config_text(_with_columns(trials[0]).config),
        default_time_us=final.default_time_us if final else None,
        space_size=len(account.space),
    )
    catalogue = {
        "operation": call.kernel_name,
        "selected": True,
        "definition": "",
        "kind": "kernel",
        "language": summary.language,
        "parameters": as_json(account.space.parameters),
        "sources": json.dumps(kernel.listing() if kernel else {}),
    }
    front = set(map(id, pareto_front(trials, objectives)))
    swept = [
        row(SweepOutcome(*place, trial, order))
        | ({"pareto": id(trial) in front} if trial.ok and len(objectives) > 1 else {})
        for order, trial in enumerate(trials)
    ]
    tables = {"trials": swept, "summary": row(summary), "catalogue": catalogue}
    with atomic(ScriptJob.current().calls / f"{time.time_ns()}-{os.getpid()}.json") as partial:
        partial.write_text(as_json(tables))


def _with_columns(trial: Trial) -> Trial:
    config, extra = json.loads(as_json([trial.config, trial.extra]))
    columns = {
        PREFIX * (name in TAKEN) + name: as_cell(value)
        for name, value in extra.items()
        if name not in BOOKKEEPING
    }
    if isinstance(joules := columns.get("nvml_energy"), float) and joules > 0:
        columns["energy_mj"] = joules * 1e3
    return replace(trial, config=config, extra=columns)


def _dimensions(call: SimpleNamespace) -> Row:
    extents = extents_of(call)
    listed = [] if extents == "callable" else extents if isinstance(extents, list) else [extents]
    return dict(zip("xyz", listed, strict=False))


def _language(kernel: ScriptKernel) -> str:
    if not kernel.is_host_code:
        return kernel.language
    suffix = kernel.host_compiler.suffix
    return "fortran" if suffix.startswith(".F") else "cuda" if suffix == ".cu" else "c"
