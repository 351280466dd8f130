"""One run at a time in a folder. Unlike Snakemake's own lock, this one ends with its holder."""

import atexit
import fcntl
import os
import shutil
import sys

from kernelsweep.paths import RUNS

SNAKEMAKE_LOCKS = RUNS.parent / "locks"


def hold_until_exit() -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    file = os.open(RUNS / "folder.lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Waiting for another run in this folder to end", file=sys.stderr, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError:
        return  # a file system without locks; Snakemake's still holds
    # The file has a length only while a run lasts, so the last one was killed.
    if os.fstat(file).st_size:
        shutil.rmtree(SNAKEMAKE_LOCKS, ignore_errors=True)
    os.ftruncate(file, 1)
    atexit.register(os.ftruncate, file, 0)
