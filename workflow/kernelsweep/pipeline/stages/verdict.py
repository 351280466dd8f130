"""The last word of a run: what failed, and where the report is."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence

from kernelsweep.core.errors import NOT_VERIFIED, REPEAT
from kernelsweep.core.paths import REPORTS, RESULTS
from kernelsweep.core.records import FAULTY, Row, Status
from kernelsweep.pipeline import final_message
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.receipts import Derived
from kernelsweep.pipeline.run import Run
from kernelsweep.pipeline.stages.derived_columns import IDENTITY
from kernelsweep.pipeline.stages.script import CALLS
from kernelsweep.report.terminal import as_text
from kernelsweep.results import faults as sticking
from kernelsweep.results.analysis.regret import Regret
from kernelsweep.results.history import Place
from kernelsweep.results.measurements import Rows

MOST_FAULT_LINES = 20
LONGEST_LINE = 500
# The targets that stop before the tables.
STAGES_BEHIND = {
    "check": ["check"],
    "tune": ["tune"],
    "measure": ["check", "tune", "measure"],
    "scripts": ["scripts"],
}
OUTCOMES = ("checks", "trials", "overturned", "summary", sticking.TABLE)
DOUBTS = {
    "above_limit": "faster than the hardware's measured limit",
    "throttled": "measured while the GPU was throttled",
    "shared_device": "measured while another process used the GPU",
    "display": "measured on a GPU that drives a display",
}


def judge(run: Run, rows: Rows) -> Row:
    """Only this run's own measurements count: not other devices', nor imported ones."""
    if run.renders_only:
        return {"faulty": 0, "lines": []}
    labels = {target.label for target in run.targets} | {row["device"] for row in rows["hosts"]}

    def own(table: str) -> list[Row]:
        return [r for r in rows[table] if r["device"] in labels and r.get("origin") != "imported"]

    trials = own("trials")
    faults = [row for row in trials if row["status"] in FAULTY]
    lines = [f"{len(trials)} trials on {', '.join(sorted(labels))}: {_tally(trials)}."]
    if not run.has_gpu:
        lines.append(_without_gpu([row for row in own("checks") if row["check"] == "compile"]))
    for flag, meaning in DOUBTS.items():
        if doubted := {row["operation"] for row in own("summary") if flag in row.get("flags", "")}:
            lines.append(f"Flagged as {meaning}: {', '.join(sorted(doubted))}.")
    unverified = [row for row in own("summary") if row["message"].startswith(NOT_VERIFIED)]
    lines += list({f"{row['operation']} is {row['message']}.": 0 for row in unverified})
    lines += _finding_lines(own)
    if "dispatch" in run.requested:
        lines += _chooser_lines(own("shapes"), own("choosers"))
    if "sanitize" in run.requested:
        lines.append(_sanitized(own("checks")))
    return {"faulty": len(faults), "lines": lines + fault_lines(faults)}


def verdict(jobs: Jobs, target: str = "report") -> bool:
    """Whether nothing that the target has measured or reused is faulty."""
    if target in STAGES_BEHIND:
        faults = _stored_faults(jobs, STAGES_BEHIND[target])
        lines = _check_lines(jobs) if target == "check" else []
        judged: Row = {"faulty": len(faults), "lines": lines + fault_lines(faults)}
    else:
        judged = Derived(jobs, "tables").note()
    report = [f"Report: {(REPORTS / 'index.html').absolute()}"] * (target == "report")
    table = [as_text(judged["winners"], sys.stderr.isatty())] if judged.get("winners") else []
    final_message.say(jobs.run.path, table + judged.get("remarks", []) + judged["lines"] + report)
    return not judged["faulty"]


def _tally(rows: list[Row]) -> str:
    right = sum(row["status"] == Status.OK for row in rows)
    faulty = sum(row["status"] in FAULTY for row in rows)
    return f"{right} right, {faulty} faulty, {len(rows) - right - faulty} skipped"


def _check_lines(jobs: Jobs) -> list[str]:
    stored = (each for job in jobs.of_stage("check") for each in job.measurements())
    checks = [row for each in stored for row in each.rows.get("checks", [])]
    run = [row for row in checks if row["check"] != "compile"]
    compiles = [row for row in checks if row["check"] == "compile"]
    lines = [f"Checks of the untuned defaults: {_tally(run)}."]
    return lines + ([f"Builds without a GPU to run them: {_tally(compiles)}."] if compiles else [])


def _stored_faults(jobs: Jobs, stages: Sequence[str]) -> list[Row]:
    stored = [m for stage in stages for job in jobs.of_stage(stage) for m in job.measurements()]
    if "scripts" not in stages:
        stored += [measurement for each in jobs for measurement in each.stored_faults()]
    rows = [row for each in stored for table in OUTCOMES for row in each.rows.get(table, [])]
    rows += [row for each in stored for call in each.rows.get(CALLS, []) for row in call["trials"]]
    faults = [row for row in rows if row["status"] in FAULTY and row.get("origin") != "imported"]
    return list({tuple(map(row.get, IDENTITY)): row for row in faults}.values())


def _without_gpu(compiles: list[Row]) -> str:
    compiled = {
        (row["operation"], row["implementation"]) for row in compiles if row["status"] == Status.OK
    }
    skipped = [row["message"] for row in compiles if row["status"] == Status.SKIPPED]
    if skipped and not compiled:
        return f"No GPU ran, and no CUDA was compiled: {skipped[0]}."
    return (
        "No GPU ran: all times are the CPU's. "
        f"CUDA implementations compiled, but not run: {len(compiled)}."
    )


def _chooser_lines(shapes: list[Row], choosers: list[Row]) -> list[str]:
    def at(rows: list[Row], place: Place) -> list[Row]:
        return [row for row in rows if Place.of(row) == place]

    return [
        f"{place.operation}: {Regret.of(at(shapes, place), at(choosers, place)).sentence}"
        for place in dict.fromkeys(map(Place.of, shapes))
    ] or ["No chooser was learnt: no selected operation that ran has `ranges` or a `workload`."]


def _sanitized(checks: list[Row]) -> str:
    runs = [row for row in checks if row["check"] not in ("edge", "hard", "compile", "interpret")]
    done = [row for row in runs if row["status"] != Status.SKIPPED]
    if not done:
        return f"Nothing was sanitized: {runs[0]['message'] if runs else 'no CUDA kernel ran'}."
    clean = sum(row["status"] == Status.OK for row in done)
    return f"compute-sanitizer: {clean} of {len(done)} checks are clean."


def fault_lines(faults: list[Row]) -> list[str]:
    groups = defaultdict(list)
    for row in faults:
        groups[row["operation"], row["implementation"], row["status"]].append(row)
    lines = []
    for (operation, implementation, status), (first, *others) in groups.items():
        more = f" and {len(others)} more" if others else ""
        words, repeat, command = (first["message"] or "").partition(REPEAT)
        message = " ".join(words.split())[:LONGEST_LINE] + repeat.replace("\n", "\n  ") + command
        lines.append(
            f"FAILED {operation} {implementation}: {status} at {first['size']}{more}: {message}"
        )
    hidden = len(lines) - MOST_FAULT_LINES
    return lines[:MOST_FAULT_LINES] + ([f"... and {hidden} more."] if hidden > 0 else [])


def _finding_lines(own: Callable[[str], list[Row]]) -> list[str]:
    lines = []
    if energies := own("energy"):
        missing = [row["energy_note"] for row in energies if not row.get("energy_mj")]
        reason = f"; missing because {missing[0].splitlines()[0]}" if missing else ""
        lines.append(f"Energy: {len(energies) - len(missing)} of {len(energies)} measured{reason}.")
    if profiles := own("profiles"):
        files = {row["report_file"] for row in profiles if row.get("report_file")}
        reasons = [row["message"].splitlines()[0] for row in profiles if row.get("message")]
        lines += [f"Profiles: {len(files)}, in {RESULTS}/DEVICE/OPERATION/*.ncu-rep."] * bool(files)
        lines += [f"Not profiled: {reason}." for reason in reasons[:1]]
    if notes := [row for row in own("trials") + own("summary") if row.get("metric_note")]:
        first = f"{notes[0]['operation']}: {notes[0]['metric_note']}"
        lines.append(f"A metric or observer gave no value in {len(notes)} rows, such as {first}")
    return lines
