"""One timed job at a time on a device, across all runs and users of this machine.

These are plain `flock` locks, since filelock's shared lock refuses a file of another user.
"""

import fcntl
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import IO

from kernelsweep.core.errors import InputError, MachineError
from kernelsweep.core.machine import Hardware

RETRY_SECONDS = 0.05

_this_thread = threading.local()  # which would wait for ever for a lock of its own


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


class Use(Enum):
    """The modes of a device's two locks: that of its shared worker, and that of its quiet."""

    TIMED = fcntl.LOCK_EX, fcntl.LOCK_EX
    UNTIMED = fcntl.LOCK_EX, fcntl.LOCK_SH
    ASIDE = None, fcntl.LOCK_SH  # untimed, with a worker of its own


@contextmanager
def hold(*devices: Hardware, use: Use = Use.TIMED) -> Iterator[Hardware]:
    """The first of these devices to be free. The kernel frees its locks however the holder ends."""
    held_here = vars(_this_thread).setdefault("held", set())
    if held_here.issuperset(devices):
        raise InputError(
            f"{devices[0].name} is in use by the call that this one is made from; "
            "run a kernel before tune_kernel, not from its verify, metrics or observers"
        )
    with ExitStack() as waiting:
        for attempt in itertools.count():
            for device in devices:
                with ExitStack() as held:
                    if all(
                        try_lock(held.enter_context(open_lock(device, name)), mode)
                        for name, mode in zip(("worker", "quiet"), use.value, strict=True)
                        if mode
                    ):
                        waiting.close()
                        held_here.add(device)
                        held.callback(held_here.discard, device)
                        yield device
                        return
            if not attempt:
                say_waiting(devices[0])
                # Or jobs in lanes would follow each other without a gap.
                for device in devices if use is not Use.ASIDE else ():
                    wanted = waiting.enter_context(open_lock(device, "worker-wanted"))
                    fcntl.flock(wanted, fcntl.LOCK_SH)
            time.sleep(RETRY_SECONDS)


def say_waiting(device: Hardware) -> None:
    print(f"Waiting for another job to finish with {device.name}", file=sys.stderr)


def try_lock(lock: IO[bytes], mode: int) -> bool:
    """Whether it could be taken without waiting."""
    with suppress(BlockingIOError):
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
        return True
    return False


def open_lock(device: Hardware, name: str) -> IO[bytes]:
    """For writing where that is allowed: NFS gives no exclusive lock to a reader."""
    path = lock_folder() / f"kernelsweep-{device.uuid}-{name}.lock"
    with suppress(FileExistsError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        path.chmod(0o666)
    return path.open("r+b" if os.access(path, os.W_OK) else "rb")
