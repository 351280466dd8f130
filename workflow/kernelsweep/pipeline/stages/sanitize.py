"""Run the winners under compute-sanitizer, on the edge sizes and the smoke size."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from kernelsweep.backends.build import shorten
from kernelsweep.bench import locks, standalone
from kernelsweep.bench.executor import Entry
from kernelsweep.core.errors import TrialError
from kernelsweep.core.machine import Hardware, further_contexts, is_exclusive
from kernelsweep.core.records import Row, Status, Trial
from kernelsweep.pipeline.jobs import OperationJobs
from kernelsweep.pipeline.stages.job import executor_for, for_winners, rows_of, untimed_problems
from kernelsweep.tuning.outcomes import CheckOutcome

TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
SIZES = "edge and smoke sizes"
FOUND_ERRORS = 86  # the exit status that the sanitizer is told to give
SLOWDOWN = 10  # times `timeout`
ABSENT = "compute-sanitizer is not on the PATH; it comes with the CUDA toolkit"
OWN_LINE = re.compile(r"^========= ?(.*)", re.MULTILINE)
REFUSAL = re.compile(
    r"^(?:Error|Internal Sanitizer Error):.*(?:not supported|unsupported)", re.I | re.M
)
FINDING = re.compile(r"^(?:Invalid __|Uninitialized __|Barrier error|\w+: Race reported)", re.M)
RACE_SUMMARY = re.compile(r"^RACECHECK SUMMARY: (\d+) hazard", re.MULTILINE)
ERROR_SUMMARY = re.compile(r"^ERROR SUMMARY: (\d+) error", re.MULTILINE)


def sanitize(jobs: OperationJobs) -> None:
    for_winners(jobs, "sanitize", lambda right, _: {"checks": _check(jobs, _winners(jobs, right))})


def _check(jobs: OperationJobs, winners: list[Entry]) -> list[Row]:
    if shutil.which("compute-sanitizer"):
        use = locks.Use.TIMED if is_exclusive(jobs.target.hardware()) else locks.Use.ASIDE
        hardware, calls = _prepare(jobs, winners, use)
        at_once = max(further_contexts(hardware, len(TOOLS)), 1)
        with locks.hold(hardware, use=use), ThreadPoolExecutor(at_once) as threads:
            timeout = SLOWDOWN * jobs.run.settings.timeout
            trials = list(threads.map(lambda tool: _run_all(tool, calls, hardware, timeout), TOOLS))
    else:
        trials = [[Trial({}, Status.SKIPPED, ABSENT)] * len(winners)] * len(TOOLS)
    checks = [
        CheckOutcome(
            jobs.operation.name,
            SIZES,
            entry.contender.name,
            replace(trial, config=entry.config),
            tool,
        )
        for tool, outcomes in zip(TOOLS, trials, strict=True)
        for entry, trial in zip(winners, outcomes, strict=True)
    ]
    return rows_of(jobs, checks)


def _winners(jobs: OperationJobs, right: list[Row]) -> list[Entry]:
    kernels = [row for row in right if row.get("language") in ("cuda", "python")]
    won = ((row["implementation"], row["config"]) for row in kernels)
    implementations = jobs.operation.implementations
    return [Entry(implementations[name], json.loads(config)) for name, config in dict.fromkeys(won)]


def _prepare(
    jobs: OperationJobs, winners: list[Entry], use: locks.Use
) -> tuple[Hardware, list[list[standalone.Call]]]:
    operation = jobs.operation
    problems = untimed_problems(jobs, operation.edge_cases() + operation.cases("smoke", "gpu"))
    calls: list[list[standalone.Call]] = []
    with executor_for(jobs.run, jobs.target, use) as executor:
        for entry in winners:
            calls.append([])
            admits = operation.implementations[entry.contender.name].admits
            for problem in problems:
                with suppress(TrialError):
                    if admits(executor.values(problem, entry.config)):
                        calls[-1].append(standalone.call_for(executor, problem, entry))
        executor.worker.stop()  # its context would be in the tools' way
    return executor.hardware, calls


def _run_all(
    tool: str, calls: list[list[standalone.Call]], hardware: Hardware, timeout: float
) -> list[Trial]:
    """All winners in one process; only if that is not clean, each in its own."""
    together = _run(tool, [call for own in calls for call in own], hardware, timeout)
    return [
        together if own and (together.ok or len(calls) == 1) else _run(tool, own, hardware, timeout)
        for own in calls
    ]


def _run(tool: str, calls: list[standalone.Call], hardware: Hardware, timeout: float) -> Trial:
    if not calls:
        return Trial({}, Status.SKIPPED, "this configuration runs at no edge or smoke size")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", str(FOUND_ERRORS)]
    quieter = ["--print-limit", "3", "--show-backtrace", "device", "--report-api-errors", "no"]
    try:
        done = standalone.run_under([*sanitizer, *quieter], calls, hardware, timeout)
    except subprocess.TimeoutExpired:
        return Trial({}, Status.TIMEOUT, f"{tool} gave no result after {timeout:g} s")
    return verdict_of(tool, done.returncode, done.stdout)


def verdict_of(tool: str, status: int, output: str) -> Trial:
    """Only the tool's own lines count. A finding outweighs anything that it calls unsupported."""
    own = "\n".join(OWN_LINE.findall(output))
    words = f"{tool}: {shorten(output.replace('========= ', ''))}"
    refusals = len(REFUSAL.findall(own))
    # Racecheck gives only a warning for a race within a warp, and then exits with 0.
    hazards = sum(map(int, RACE_SUMMARY.findall(own)))
    errors = sum(map(int, ERROR_SUMMARY.findall(own)))
    if FINDING.search(own) or max(hazards, errors) > refusals:
        return Trial({}, Status.WRONG, words)
    if refusals:
        return Trial({}, Status.SKIPPED, words)
    if status:
        return Trial({}, Status.WRONG if status == FOUND_ERRORS else Status.CRASHED, words)
    return Trial({}, Status.OK)
