"""Run one Kernel Tuner script in a process of its own, and gather the rows of its calls."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kernelsweep.bench.worker import (
    OWNER_VARIABLE,
    SENT_FROM_OUTSIDE,
    THREAD_VARIABLES,
    scope_of,
)
from kernelsweep.config.targets import Target
from kernelsweep.core.errors import MachineError
from kernelsweep.core.files import make_file, read_json
from kernelsweep.core.machine import this_cpu
from kernelsweep.core.reads import stamps_from
from kernelsweep.core.records import Row, Status, Trial, tagged
from kernelsweep.frontends.kernel_tuner.script_job import ScriptJob
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.stages.derived_columns import IDENTITY
from kernelsweep.pipeline.stages.job import Work

LONGEST_MESSAGE = 2000
CALLS = "calls"  # the table, in a script's measurement, of its calls: each with rows by table


def script(jobs: Jobs, target: Target, name: str) -> None:
    run, path, settings = jobs.run, jobs.script_paths[name], jobs.run.settings
    with Work(run, jobs.script(target, name)) as work:
        script_job = ScriptJob(
            settings.timeout, settings.cores, settings.seed, str(work.folder), str(Path.cwd())
        )
        for number in work.pending:
            shutil.rmtree(script_job.calls, ignore_errors=True)
            make_file(script_job.reads)
            ending = _run(path, script_job, target, run.cores)
            calls = [read_json(file) for file in sorted(script_job.calls.glob("[!.]*.json"))]
            if closing := _closing_call(ending, calls, name):
                calls.append(closing)
            stamps = stamps_from(script_job.reads, scope_of(path.parent, work.folder), path.parent)
            work.store(number, {CALLS: list(_named(calls, path, name, target))}, stamps)


def _run(path: Path, script_job: ScriptJob, target: Target, cores: int) -> Row:
    hardware = target.hardware()
    environment = {
        **os.environ,
        **script_job.environment(),
        **dict.fromkeys(THREAD_VARIABLES, str(cores)),
        "CUDA_VISIBLE_DEVICES": hardware.uuid if hardware.kind == "gpu" else "",
        "MPLBACKEND": "Agg",  # nobody is there to close a window
        "PYTHONUNBUFFERED": "1",
    }
    environment.pop(OWNER_VARIABLE, None)  # its own worker, in its folder and environment
    command = [sys.executable, "-Pm", "kernelsweep.frontends.kernel_tuner.host", str(path)]
    status = subprocess.call(command, cwd=path.parent, env=environment, stdin=subprocess.DEVNULL)
    if -status in SENT_FROM_OUTSIDE:
        raise MachineError(f"{path.name} was killed from outside; was memory short?")
    if script_job.ending.exists():
        ending = read_json(script_job.ending)
        if "machine" in ending:
            raise MachineError(ending["machine"])
        return ending
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return {"status": Status.CRASHED, "message": f"the script ended with {how}"} if status else {}


def _closing_call(ending: Row, calls: list[Row], name: str) -> Row | None:
    """A row for a script that failed, or that tuned nothing."""
    if not ending and calls:
        return None
    if not ending:
        ending = {"status": Status.SKIPPED, "message": "the script made no call to tune_kernel"}
    last = calls[-1]["summary"] if calls else {}
    if ending["status"] == Status.CRASHED and last.get("status") == Status.SKIPPED:
        # It has stumbled over results that this machine could not give it.
        message = f"{last['message']}; then {ending['message']}"
        ending |= {"status": Status.SKIPPED, "message": message}
    trial = Trial({}, ending["status"], ending["message"][:LONGEST_MESSAGE])
    place = {"operation": ending.get("operation", name), "size": ending.get("size", "script")}
    row = trial.to_row() | place | {"device": None, "origin": "measured"}
    declared = {"operation": row["operation"], "selected": True, "kind": "kernel"}
    return {"trials": [row], "summary": row | {"kind": "kernel"}, "catalogue": declared}


def _named(calls: list[Row], path: Path, name: str, target: Target) -> Iterator[Row]:
    """Each call is an implementation with the script's name, numbered where that is taken."""
    taken: Counter[tuple[str, str]] = Counter()
    whence = {"description": f"A call in {path.name}.", "script": os.path.relpath(path)}
    for call in calls:
        summary = call["summary"]
        taken[place := (summary["operation"], summary["size"])] += 1
        named = {"implementation": name if taken[place] == 1 else f"{name} ({taken[place]})"}
        is_target = target.kind == "cpu" and summary["device"] == this_cpu().label
        model = (not is_target and summary["device"]) or target.model
        placed = named | {"device": tagged(model, target.tag)}
        yield {
            "trials": [row | placed for row in call["trials"]],
            "summary": summary | placed,
            "catalogue": call["catalogue"] | named | whence,
        }


def add_calls(rows: dict[str, list[Row]]) -> None:
    """Host functions run on the CPU whichever device the job was for, so another device's job may
    hold the same call: the first counts. `hosts` names the devices that they used."""
    calls: dict[tuple[str, ...], Row] = {}
    for call in rows[CALLS]:
        calls.setdefault(tuple(call["summary"][column] for column in IDENTITY[:4]), call)
    declared = {}
    for (device, operation, _, implementation), call in calls.items():
        rows["trials"] += call["trials"]
        rows["summary"].append(call["summary"])
        declared[operation, implementation] = call["catalogue"]
        if call["summary"]["origin"] == "measured":
            rows["hosts"].append({"device": device})
    rows["catalogue"] += declared.values()
