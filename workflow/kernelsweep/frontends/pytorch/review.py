"""What is worth knowing of a candidate once it has its verdict."""

import re
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Candidate, Problem
from kernelsweep.core.errors import NOT_VERIFIED, NotVerified, TrialError
from kernelsweep.core.files import read_text
from kernelsweep.core.records import Status, Trial, add_flag
from kernelsweep.tuning.checks import Checks

# The tolerance of a network that computes in that type.
LOWER_PRECISIONS = {"float16 or TF32": 8e-3, "bfloat16": 6e-2}
BEYOND_RANGE = re.compile(
    r"with [^:]+ times 2\^"
)  # of a narrow type; it has passed the cases before
CONSTANT = "the problem's output does not depend on its inputs, so it verifies nothing"
SAMPLE, FEWEST, MOST_EXPLAINED = 2**18, 16, 0.5
LIBRARY_KERNEL = re.compile(r"\b(at|c10|cudnn|cublas\w*)::|^(Memcpy|Memset)")


def review(executor: Executor, problem: Problem, entry: Entry, trial: Trial) -> Trial:
    trial = replace(trial, extra=dict(trial.extra))
    with suppress(TrialError):
        passes = trial.ok or trial.message.startswith(NOT_VERIFIED)
        if passes and executor.layout(problem, {}).facts["is_constant"]:
            return NotVerified(CONSTANT).as_trial(trial.config)
        if trial.ok and executor.hardware.kind == "gpu":
            _note_kernels(executor, problem, entry, trial)
        elif trial.status == Status.WRONG and trial.error:
            _note_precision(executor, problem, entry, trial)
    return trial


def _note_kernels(executor: Executor, problem: Problem, entry: Entry, trial: Trial) -> None:
    launched = executor.call(_launched, problem, entry)
    executor.worker_for(problem, entry).stop()  # the profiler stays attached, and slows launches
    names = {
        re.sub(r"^void |\(anonymous namespace\)::|[<(].*", "", each).strip(): each
        for each in launched
    }
    assert entry.contender.file
    words = set(re.findall(r"\w+", read_text(entry.contender.file)))
    trial.extra["kernels"] = ", ".join(names)
    if not any(n.rpartition(":")[2] in words and not LIBRARY_KERNEL.match(n) for n in names):
        add_flag(trial.extra, "only_pytorch")


def _launched(session: Session, problem: Problem, candidate: Candidate) -> list[str]:
    from torch import profiler

    with closing(session.attempt(problem, candidate)) as attempt:
        attempt.check_call()
        with profiler.profile(
            activities=[profiler.ProfilerActivity.CUDA], acc_events=True
        ) as profile:
            attempt.bare_call()
    return [each.name for each in profile.events() if each.device_type.name == "CUDA"]


def _note_precision(executor: Executor, problem: Problem, entry: Entry, trial: Trial) -> None:
    for precision, tolerance in LOWER_PRECISIONS.items():
        if (trial.error_limit or 0) < (trial.error or 0) <= tolerance:
            looser = Entry(replace(entry.contender, limit=tolerance), entry.config)
            if not executor.call(_is_unbiased, problem, looser, trial.error_limit):
                return
            again = Checks(executor, []).examine(looser, problem)
            if again.ok or BEYOND_RANGE.search(again.message):
                trial.message = f"right only at a lower precision, {precision}: {trial.message}"
                add_flag(trial.extra, "lower_precision")
                return


def _is_unbiased(
    session: Session, problem: Problem, candidate: Candidate, tolerance: float
) -> bool:
    """Rounding scatters. A wrong factor or offset explains most of the error by itself."""
    with closing(session.attempt(problem, candidate)) as attempt:
        attempt.check_call()
        workspace = attempt.workspace
        first, to_host = workspace.first, session.runtime.to_host
        refused = workspace.refused(first, range(1), dict.fromkeys(workspace.outputs, tolerance))
        return bool(refused) and all(
            _scatters(to_host(workspace.operands[n].array(0)), first.answer(n)) for n in refused
        )


def _scatters(got: Any, answer: Any) -> bool:
    got, answer = (each.reshape(-1)[:SAMPLE].real.astype(np.float64) for each in (got, answer))
    errors, answer = (each[np.isfinite(got - answer)] for each in (got - answer, answer))
    if errors.size < FEWEST:  # then only their bits can tell: a narrow type has at most eleven
        return not (np.frexp(got)[0] * 2**11 % 1).any()
    line = np.column_stack([answer, np.ones_like(answer)])
    explained = line @ np.linalg.lstsq(line, errors)[0]
    sizes = np.abs(errors) / (np.abs(answer) + np.sqrt(np.mean(answer**2)))
    is_everywhere = np.count_nonzero(sizes > sizes.max() / 30) > np.count_nonzero(answer) / 10
    return bool(is_everywhere and explained @ explained < MOST_EXPLAINED * (errors @ errors))
