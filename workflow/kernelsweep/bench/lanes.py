"""Several jobs on one GPU, each in a lane with a worker of its own.

Most of a job is the host's work, during which the device would stand idle. So untimed work runs
side by side, and a job has the device to itself only while it times.
"""

import fcntl
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO

from kernelsweep.bench.locks import RETRY_SECONDS, open_lock, say_waiting, try_lock
from kernelsweep.core.machine import Hardware, free_memory, is_exclusive

MOST_LANES = 6  # as many jobs as Snakemake starts with `--cores 1`
CORES_A_LANE, BYTES_A_LANE = 2, 2**33


def lanes_on(hardware: Hardware, cores: int) -> int:
    """How many it has room for. A CPU has one, since the host's work would disturb its times."""
    # Under the Multi-Process Service, one kernel's crash would be blamed on all that run.
    has_mps = Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps")).exists()
    if has_mps or is_exclusive(hardware):
        return 1
    fitting = (free_memory(hardware) or 0) // BYTES_A_LANE
    return max(min(MOST_LANES, cores // CORES_A_LANE, fitting), 1)


class Lane:
    """Number zero is the whole device, whose holder waits for nobody. A span within a span changes
    nothing."""

    def __init__(self, number: int = 0, *locks: IO[bytes]) -> None:
        self.number, self._locks = number, locks
        self._mode: int | None = None

    @property
    def has_company(self) -> bool:
        """Whether others may be using the device just now."""
        return self._mode == fcntl.LOCK_SH

    def timed(self) -> AbstractContextManager[None]:
        """Begins once the others' spans have ended, and lets no untimed one begin meanwhile."""
        return self._span(fcntl.LOCK_EX)

    def untimed(self) -> AbstractContextManager[None]:
        """Begins once nobody wants to time, so that those who waited run side by side."""
        return self._span(fcntl.LOCK_SH)

    def off_device(self) -> AbstractContextManager[None]:
        """For calls that leave the device alone."""
        return self._span(fcntl.LOCK_UN)

    def begin_sweep(self) -> None:
        """A sweep times in many short spans, and would get only one between two finals."""
        if self.number:
            fcntl.flock(self._locks[-1], fcntl.LOCK_SH)

    def await_sweeps(self) -> None:
        if self.number:
            fcntl.flock(self._locks[-1], fcntl.LOCK_EX)
            fcntl.flock(self._locks[-1], fcntl.LOCK_UN)

    @contextmanager
    def _span(self, mode: int) -> Iterator[None]:
        if not self.number or self._mode:
            yield
            return
        quiet, wanted, _ = self._locks
        try:
            if mode == fcntl.LOCK_EX:
                fcntl.flock(wanted, fcntl.LOCK_SH)
            elif mode == fcntl.LOCK_SH:
                fcntl.flock(wanted, fcntl.LOCK_EX)
                fcntl.flock(wanted, fcntl.LOCK_UN)
            fcntl.flock(quiet, mode)
            self._mode = mode
            yield
        finally:
            self._mode = None
            fcntl.flock(quiet, fcntl.LOCK_UN)
            fcntl.flock(wanted, fcntl.LOCK_UN)


@contextmanager
def take_lane(device: Hardware, lanes: int) -> Iterator[Lane]:
    """The first of this many to be free. Those who hold the whole device, or wait to, go first."""
    with ExitStack() as held:
        names = "worker", "quiet", "quiet-wanted", "sweeps", *(f"lane-{n}" for n in range(lanes))
        worker, quiet, wanted, sweeps, *own = (
            held.enter_context(open_lock(device, name)) for name in names
        )
        with open_lock(device, "worker-wanted") as whole:
            for attempt in itertools.count():
                if try_lock(whole, fcntl.LOCK_EX) and try_lock(worker, fcntl.LOCK_SH):
                    break
                fcntl.flock(whole, fcntl.LOCK_UN)
                if attempt == 1:  # at first it may only have met another lane's job here
                    say_waiting(device)
                time.sleep(RETRY_SECONDS)
        while not (free := next((each for each in own if try_lock(each, fcntl.LOCK_EX)), None)):
            time.sleep(RETRY_SECONDS)
        yield Lane(1 + own.index(free), quiet, wanted, sweeps)
