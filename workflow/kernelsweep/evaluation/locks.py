"""One timed job at a time on a device, across all runs and users of this machine."""

import fcntl
import itertools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum
from pathlib import Path

from kernelsweep.errors import MachineError
from kernelsweep.machine import Hardware

RETRY_SECONDS = 0.05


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
    for attempt in itertools.count():
        for device in devices:
            with ExitStack() as held:
                try:
                    for name, mode in zip(("worker", "quiet"), use.value, strict=True):
                        if mode:
                            file = held.enter_context(_lock_file(device, name).open("rb"))
                            fcntl.flock(file, mode | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield device
                return
        if not attempt:
            print(f"Waiting for another job to finish with {devices[0].name}", file=sys.stderr)
        time.sleep(RETRY_SECONDS)


def _lock_file(device: Hardware, name: str) -> Path:
    path = lock_folder() / f"kernelsweep-{device.uuid}-{name}.lock"
    with suppress(FileExistsError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        path.chmod(0o444)
    return path
