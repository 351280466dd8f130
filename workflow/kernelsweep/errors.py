"""Whose fault a failure is: the user's input, the machine, or the kernel on trial."""

import difflib
from collections.abc import Iterable

from kernelsweep.records import Status


class InputError(Exception):
    """A mistake in the config or a declaration. Shown as one message, without a traceback."""


class MachineError(Exception):
    """A fault of the machine. It fails the job and is never stored as a result."""


class TrialError(Exception):
    """A fault of the kernel or baseline on trial. It becomes a row in the results."""

    status: Status


class Unavailable(TrialError):
    """This cannot run here: hardware, a library or a resource is lacking."""

    status = Status.SKIPPED


class WrongResult(TrialError):
    status = Status.WRONG


class CompileError(TrialError):
    status = Status.COMPILE_ERROR


class LaunchError(TrialError):
    status = Status.LAUNCH_ERROR


class Crashed(TrialError):
    """The process that ran the trial cannot be used again."""

    status = Status.CRASHED


class TimedOut(TrialError):
    status = Status.TIMEOUT


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no `kind`, and offer the nearest that is."""
    by_folded = {choice.casefold(): choice for choice in valid}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?"
    return (
        f"unknown {kind} {name!r}; choose from: {', '.join(sorted(by_folded.values())) or 'none'}"
    )
