"""Run a configuration on hard values, and see that its check could have failed."""

import math
from collections.abc import Sequence
from contextlib import suppress

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.hard_sets import KEPT_BYTES, Evidence
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.bench.worker import PATIENCE_SECONDS
from kernelsweep.core.errors import NotVerified, TrialError
from kernelsweep.core.records import Trial

HANDY_BYTES = 2**18  # of all operands: enough for several tiles, and quick for the reference
NUMBER = 0  # among the session's finalists
ADVICE = "\nIf the kernel is not meant for such values, declare Operation(domains=dict({}))."


def bases(executor: Executor, problems: Sequence[Problem], entry: Entry) -> list[Problem]:
    """Those to derive hard values from: the handiest, and the next if that is small too."""
    sizes = {}
    for number, problem in enumerate(problems):
        with suppress(TrialError):
            layout = executor.layout(problem, problem.operation.reference_config(entry.config))
            sizes[number] = max(layout.operand_bytes, 1)
    order = sorted(sizes, key=lambda number: abs(math.log(sizes[number] / HANDY_BYTES)))
    second = [number for number in order[1:] if sizes[number] <= KEPT_BYTES][:1]
    return [problems[number] for number in order[:1] + second]


def check_hard_values(executor: Executor, problem: Problem, entry: Entry) -> Trial:
    worker, timeout = executor.worker_for(problem, entry), executor.timeout
    try:
        names = executor.call(Session.begin_hard_values, problem, entry, NUMBER)
        passed = []
        for name in names:
            is_made = False
            try:
                if is_made := worker.call(Session.make_hard, NUMBER, name):
                    passed.append(worker.call(Session.check_hard, NUMBER, name, timeout=timeout))
            except TrialError as fault:
                if is_made and (remedy := remedy_for(executor, problem, entry, name)) is not None:
                    can_declare = remedy and not problem.operation.source
                    fault.amend(f"with {name}: ", ADVICE.format(remedy) if can_declare else "")
                    raise
                executor.call(Session.begin_hard_values, problem, entry, NUMBER)
        trial = (
            executor.accept(problem, entry, passed[-1])
            if passed
            else executor.verify(problem, entry)
        )
        # A case that does not count starts the attempt, and its errors, anew.
        if small := [
            c.trial.extra["small_error"] for c in passed if "small_error" in c.trial.extra
        ]:
            trial.extra["small_error"] = max(small)
    except TrialError as fault:
        trial = executor.failed(problem, entry, fault)
    worker.call(Session.dismiss)
    return trial


def remedy_for(executor: Executor, problem: Problem, entry: Entry, name: str) -> str | None:
    """None if the case does not count."""
    with suppress(TrialError):
        return executor.call(Session.remedy, problem, entry, name, timeout=PATIENCE_SECONDS)
    return None


def blindness(executor: Executor, problems: Sequence[Problem], entry: Entry) -> Trial | None:
    """The verdict `not verified`, if none of the problems tells a right kernel from an idle one."""
    evidence, reason = Evidence(), None
    for problem in problems:
        with suppress(TrialError):
            evidence = executor.call(
                Session.weigh, problem, entry, evidence, timeout=PATIENCE_SECONDS
            )
            if not (reason := evidence.blindness()):
                break
    return NotVerified(reason).as_trial(entry.config) if reason else None
