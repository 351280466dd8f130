"""A call's rows for the tables. Each call leaves a file, and the job names the implementations."""

import json
import os
import time
from dataclasses import replace
from typing import Any

from kernelsweep.core.columns import OWN_COLUMNS, RESOURCE_COLUMNS
from kernelsweep.core.files import atomic
from kernelsweep.core.records import FAULTY, Row, Status, Trial
from kernelsweep.frontends.kernel_tuner.account import Account
from kernelsweep.frontends.kernel_tuner.kernel import ScriptKernel
from kernelsweep.frontends.kernel_tuner.results import BOOKKEEPING
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.frontends.kernel_tuner.space import plain
from kernelsweep.results.exchange.recording import as_json
from kernelsweep.search.objectives import objectives_text, pareto_front, ranked
from kernelsweep.tuning.outcomes import Outcome

PREFIX = "script_"  # for a metric that has the name of one of our columns
FROM_THE_EXECUTOR = {*RESOURCE_COLUMNS, "samples", "clock_mhz", "flags", "metric_note"}
TAKEN = OWN_COLUMNS - FROM_THE_EXECUTOR


def extents_of(problem_size: Any) -> Any:
    """As a cache holds it."""
    return "callable" if callable(problem_size) else json.loads(as_json(problem_size))


def size_label(problem_size: Any) -> str:
    return "x".join(map(str, _dimensions(problem_size).values())) or "variable"


def save_call(kernel: ScriptKernel, account: Account) -> None:
    size, space = size_label(kernel.problem_size), account.space
    objectives = account.request.how.objectives
    empty = Trial({}, Status.SKIPPED, "the restrictions allow no configuration")
    trials = account.trials or [empty]
    foreign, front = account.foreign, set(map(id, pareto_front(trials, objectives)))

    def row(trial: Trial) -> Row:
        whence = {
            "device": account.label,
            "origin": "imported" if id(trial) in foreign else "measured",
        }
        return Outcome(kernel.name, size, kernel.name, _with_columns(trial)).to_row() | whence

    # Without a result, the first fault stands for them all.
    best = ranked(trials, objectives)[0]
    best = account.winner or (
        best if best.ok else max(trials, key=lambda trial: trial.status in FAULTY)
    )
    language = None if account.environment.get("simulation") else _language(kernel)
    summary = row(best) | {
        "kind": "kernel",
        "language": language,
        "dimensions": json.dumps(_dimensions(kernel.problem_size)),
        "default_config": row(trials[0])["config"],
        "default_time_us": account.default_time_us,
        "space_size": len(space),
        "objective": objectives_text(objectives),
    }
    catalogue = {
        "operation": kernel.name,
        "selected": True,
        "definition": "",
        "kind": "kernel",
        "language": language,
        "parameters": as_json(space.parameters),
        "sources": json.dumps(kernel.listing() if language else {}),
    }
    swept = [
        row(trial)
        | {"order": order}
        | ({"pareto": id(trial) in front} if trial.ok and len(objectives) > 1 else {})
        for order, trial in enumerate(trials)
    ]
    with atomic(ScriptJob.current().calls / f"{time.time_ns()}-{os.getpid()}.json") as partial:
        partial.write_text(as_json({"trials": swept, "summary": summary, "catalogue": catalogue}))


def _with_columns(trial: Trial) -> Trial:
    columns = {
        PREFIX * (name in TAKEN) + name: _cell(value)
        for name, value in trial.extra.items()
        if name not in BOOKKEEPING
    }
    if isinstance(joules := columns.get("nvml_energy"), float) and joules > 0:
        columns["energy_mj"] = joules * 1e3
    return replace(trial, config=json.loads(as_json(trial.config)), extra=columns)


def _cell(value: Any) -> Any:
    value = plain(value)
    return value if isinstance(value, int | float | str | None) else as_json(value)


def _dimensions(problem_size: Any) -> Row:
    extents = extents_of(problem_size)
    listed = [] if extents == "callable" else extents if isinstance(extents, list) else [extents]
    return dict(zip("xyz", listed, strict=False))


def _language(kernel: ScriptKernel) -> str:
    if kernel.language != "host":
        return kernel.language
    suffix = kernel.host_compiler.suffix
    return "fortran" if suffix.startswith(".F") else "cuda" if suffix == ".cu" else "c"
