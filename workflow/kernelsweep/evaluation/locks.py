"""One job at a time on a device, across all runs and users of this machine."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernelsweep.errors import MachineError
from kernelsweep.machine import Hardware


def lock_folder() -> Path:
    """Not TMPDIR, which differs between the very runs that have to exclude each other."""
    return Path(os.environ.get("KERNELSWEEP_LOCKS", "/tmp"))


def private_folder() -> Path:
    """Whoever reaches a worker's socket can run code in it."""
    folder = lock_folder() / f"kernelsweep-{os.getuid()}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise MachineError(f"{folder} must belong to you alone; remove it or set KERNELSWEEP_LOCKS")
    return folder


@contextmanager
def hold(hardware: Hardware, shared: bool = False) -> Iterator[None]:
    """The kernel frees the lock however its holder ends. `shared` is for work that is not timed."""
    path = lock_folder() / f"kernelsweep-{hardware.uuid}.lock"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        path.chmod(0o444)
    except FileExistsError:
        pass
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with path.open("rb") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another job to finish with {hardware.name}", file=sys.stderr)
            fcntl.flock(file, mode)
        yield
