"""The heavy checks, for finalists: against races, and against kernels that reuse earlier work."""

import itertools
import secrets
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from kernelsweep.bench.attempt import REPEATED, Attempt
from kernelsweep.bench.input_set import InputSet
from kernelsweep.bench.workspace import Workspace, same_bytes
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import TrialError, WrongResult
from kernelsweep.core.poison import Poison

# A kernel that is wrong in one call of twenty passes this many once in 30,000 times.
STRESS_CALLS = 200
STRESS_SECONDS = {"gpu": 0.25, "cpu": 4.0}
SINGLE_CALLS = 2 * len(Poison)
# A first call on new inputs is suspect if it takes this much longer than the next, this often.
# On a busy CPU, interruptions alone can make every second one suspect.
SLOWER, SLOWER_SECONDS, SUSPICIONS = 3, 5e-5, 16
ALTERED = 0.75  # a factor that keeps signs, orders and bounds


def fresh_seed() -> int:
    """One that no kernel can have been written for."""
    return secrets.randbelow(2**31)


def check_leftovers(attempt: Attempt) -> None:
    """On outputs that look done: the answer to other inputs, and then the right one but for one
    element."""
    workspace = attempt.workspace
    for inputs in (workspace.second, workspace.first, workspace.first):
        attempt.check_call("on outputs that an earlier call has written: ", inputs, partly=True)


def stress(attempt: Attempt) -> None:
    """Many calls, each of them checked. On a GPU, single ones start on poisoned shared memory."""
    workspace, runnable = attempt.workspace, attempt.runnable
    first, second, _ = workspace.usual
    deadline = time.monotonic() + STRESS_SECONDS[workspace.runtime.device.kind]
    # Loading all copies anew takes longer than a pass, so most passes change the first alone.
    calls, arrangements = 0, itertools.cycle([(second, first, second), (first, first, second)])
    while calls < STRESS_CALLS and time.monotonic() < deadline:
        # A check in the job's process sees the first copy alone.
        if calls < SINGLE_CALLS or runnable.copies == 1 or attempt.candidate.returns_outputs:
            attempt.check_call(REPEATED)
            calls += 1
        else:
            attempt.check_pass(next(arrangements))
            calls += runnable.copies
    attempt.require_no_busy_thread()


def meet_unseen(attempt: Attempt, fresh: InputSet) -> None:
    """A kernel that looks its answers up is right on new inputs too, but far slower."""
    workspace, seed = attempt.workspace, fresh.reference.problem.seed
    inputs: InputSet | None = fresh
    for number in range(1, SUSPICIONS + 1):
        assert inputs
        attempt.check_call(REPEATED, workspace.first)  # after a pause, any kernel starts slowly
        try:
            when = f"with the inputs of seed {seed + number - 1}: "
            unseen, again = (attempt.check_call(when, inputs) for _ in range(2))
            if unseen >= SLOWER_SECONDS:  # one interrupted call must not acquit it
                repeats = range(2 if number == 1 else 3)
                again = min(again, *(attempt.check_call(when, inputs) for _ in repeats))
        except TrialError as fault:
            fault.seed = seed + number - 1
            raise
        if unseen < SLOWER * again + SLOWER_SECONDS:
            return
        if number < SUSPICIONS and not (inputs := workspace.draw(seed + number)):
            return
    raise WrongResult(
        f"takes {unseen / again:.0f} times as long on inputs that it has not seen, "
        "so it keeps answers from call to call"
    )


def repeats_itself(workspace: Workspace, new_attempt: Callable[[], Attempt]) -> bool:
    """Where no other inputs have answers, the kernel is its own reference: on altered inputs, a
    call after others must not give their result unless a first call does too."""
    operation, values = workspace.problem.operation, workspace.reference.values
    with closing(new_attempt()) as attempt:
        before = attempt.run_on(workspace.first)
        inputs = dict(workspace.first_inputs())
        for each in workspace.inputs:
            domain, old = operation.domain(each.name, values), inputs[each.name]
            if traits(each.dtype).is_floating and not domain.is_fixed and each.name not in before:
                new = np.asarray(workspace.runtime.to_host(old) * ALTERED, each.dtype)
                inputs[each.name] = new if domain.holds(new).all() else old
        altered = InputSet(workspace.reference, inputs, {})
        if not same_bytes(before, attempt.run_on(altered)):
            return False
    with closing(new_attempt()) as attempt:
        return not same_bytes(before, attempt.run_on(altered))
