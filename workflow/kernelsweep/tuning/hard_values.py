"""Run a configuration on hard values, and see that its check could have failed."""

import math
from collections.abc import Sequence
from contextlib import suppress

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.hard_sets import KEPT_BYTES, Evidence
from kernelsweep.bench.session import HardProgress, Session
from kernelsweep.bench.task import Problem
from kernelsweep.bench.worker import PATIENCE_SECONDS
from kernelsweep.core.errors import NotVerified, TrialError
from kernelsweep.core.records import Trial

HANDY_BYTES = 2**18  # of all operands: enough for several tiles, and quick for the reference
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
    steps: list[HardProgress] = []
    try:
        while not _passes_the_rest(executor, problem, entry, steps):
            pass
        passed = [step.passed for step in steps if step.passed]
        trial = executor.accept(problem, entry, passed[-1])
    except TrialError as fault:
        return executor.failed(problem, entry, fault)
    # A case that does not count starts the attempt, and its errors, anew.
    if small := [c.trial.extra["small_error"] for c in passed if "small_error" in c.trial.extra]:
        trial.extra["small_error"] = max(small)
    return trial


def _passes_the_rest(
    executor: Executor, problem: Problem, entry: Entry, steps: list[HardProgress]
) -> bool:
    """False if it stops at a case that does not count. Raises the fault in one that does."""
    begun, after = len(steps), steps[-1].case if steps else None
    try:
        executor.call(Session.hard_values, problem, entry, after, on_step=steps.append)
    except TrialError as fault:
        if len(steps) == begun or not (name := steps[-1].case):
            raise
        if not steps[-1].passed or (remedy := remedy_for(executor, problem, entry, name)) is None:
            return False
        can_declare = remedy and not problem.operation.source
        fault.amend(f"with {name}: ", ADVICE.format(remedy) if can_declare else "")
        raise
    return True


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
