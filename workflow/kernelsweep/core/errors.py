"""Whose fault a failure is: the user's input, the machine, or the kernel on trial."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kernelsweep.core.records import Config, Status, Trial

NOT_VERIFIED = "not verified: "
NO_REFERENCE = "no reference: "
OUT_OF_MEMORY = "out of memory: "
CROWDED = ", while another process used the GPU"  # so the next run tries again
REPEAT = "\nTo repeat it: "


class InputError(Exception):
    """A mistake in the config or a declaration. Shown as one message, without a traceback."""


class MachineError(Exception):
    """A fault of the machine. It fails the job and is never stored as a result."""


class Crowded(MachineError):
    """The jobs in the GPU's other lanes may be to blame, so this one has to go on alone."""


class TrialError(Exception):
    """A fault of the kernel or baseline on trial. It becomes a row in the results."""

    status: Status
    spoils_worker = False  # whether the process that ran it has to be replaced
    error: float | None = None
    error_limit: float | None = None
    seed: int | None = None  # of the inputs, unless they are the problem's own

    def amend(self, before: str = "", after: str = "") -> None:
        self.args = (f"{before}{self}{after}",)

    def as_trial(self, config: Config) -> Trial:
        return Trial(config, self.status, str(self), error=self.error, error_limit=self.error_limit)


class Unavailable(TrialError):
    """This cannot run here: hardware, a library or a resource is lacking."""

    status = Status.SKIPPED


class NotVerified(Unavailable):
    """The check could not have failed, so passing it says nothing."""

    def __init__(self, reason: str) -> None:
        super().__init__(NOT_VERIFIED + reason.removeprefix(NOT_VERIFIED))


class WrongResult(TrialError):
    status = Status.WRONG


class Trespass(WrongResult):
    """It wrote where it must not, so no memory of that process can be trusted."""

    spoils_worker = True


class BrokenReference(TrialError):
    """The inputs or the reference raised, so nothing can be checked at this size."""

    status = Status.CRASHED


class CompileError(TrialError):
    status = Status.COMPILE_ERROR


class LaunchError(TrialError):
    status = Status.LAUNCH_ERROR


class Crashed(TrialError):
    status = Status.CRASHED
    spoils_worker = True


class TimedOut(TrialError):
    status = Status.TIMEOUT
    spoils_worker = True


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Whatever is wrong with a file or a setting becomes one message, led by its name."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{subject}: nested too deeply") from None
    except (InputError, OSError, ValueError) as error:
        raise InputError(f"{subject}: {getattr(error, 'strerror', None) or error}") from None


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
