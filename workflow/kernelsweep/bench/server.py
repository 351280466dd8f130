"""The worker process. It serves one job after another for as long as its run lasts, since a CUDA
context and PyTorch take longer to start than most jobs take to finish.

A small parent watches it: no job may be the worker's parent, and so none could learn how it ended.
"""

import ctypes
import fcntl
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import psutil

from kernelsweep.bench.messages import receive, send
from kernelsweep.core.errors import Crowded, InputError, MachineError, TrialError, describe
from kernelsweep.core.reads import RECORDER

IDLE_SECONDS = 20  # without a job; then the device is given up
WATCH_SECONDS = 0.2  # each look takes a core from whatever is being timed
PR_SET_PDEATHSIG = 1
GOODBYE = None
CRASH_SUFFIX = ".crash"  # of the file for the frames, beside that for the exit status
LANE_VARIABLE = "KERNELSWEEP_LANE"


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def end_with(process: psutil.Process) -> NoReturn:
    _outlive(process)
    os._exit(1)


def _outlive(process: psutil.Process) -> None:
    while is_alive(process):
        time.sleep(WATCH_SECONDS)


def watch(worker: int, owner: psutil.Process, exit_file: Path) -> None:
    def kill_once_orphaned() -> None:
        _outlive(owner)
        os.kill(worker, signal.SIGKILL)

    threading.Thread(target=kill_once_orphaned, daemon=True).start()
    with exit_file.open("a") as presence:
        fcntl.flock(presence, fcntl.LOCK_SH)  # by which other lanes' jobs count this worker
        _, status = os.waitpid(worker, 0)
        exit_file.write_text(f"{worker} {os.waitstatus_to_exitcode(status)}")


class Server:
    def __init__(self, kind: str, cores: int, owner: int, watcher: int, crash_file: Path) -> None:
        self._crash_file = crash_file
        self._kind, self._cores, self._process_ids = kind, cores, (owner, watcher, os.getpid())
        self._session: Any = None
        self._is_new_job = False

    def serve(self, listener: socket.socket) -> NoReturn:
        while select.select([listener], [], [], IDLE_SECONDS)[0]:
            with Connection(listener.accept()[0].detach()) as job:
                try:
                    self._serve_job(job)
                except (EOFError, ConnectionError):
                    break
        os._exit(0)

    def _serve_job(self, job: Connection) -> None:
        job.send(self._process_ids)
        # What an earlier job loaded would spare this one from reading it, and so from noting it.
        RECORDER.forget_modules()
        RECORDER.start(*job.recv())
        self._is_new_job = True
        leaving = threading.Event()
        threading.Thread(target=die_with, args=(os.dup(job.fileno()), leaving), daemon=True).start()
        while (request := receive(job)) is not GOODBYE:
            answer = self._answer(job, *request)
            self._reply(job, self._in_a_lane(*answer) if LANE_VARIABLE in os.environ else answer)
            del request, answer  # they may hold large arrays
        leaving.set()
        send(job, GOODBYE)

    def _in_a_lane(self, result: Any, error: Exception | None) -> tuple[Any, Exception | None]:
        """No work may stay on the device, where another job times next."""
        from kernelsweep.bench.shortage import MET

        try:
            if self._session and not getattr(error, "spoils_worker", False):
                self._session.runtime.synchronize()
        except TrialError as fault:
            result, error = None, fault
        is_crowded = MET.is_set() or not self._session  # or even its context did not fit
        return (None, Crowded("memory is short")) if is_crowded else (result, error)

    def _reply(self, job: Connection, answer: object) -> None:
        try:
            send(job, answer)
        except OSError as error:  # if the job is gone, so that too fails
            send(job, (None, error))

    def _answer(
        self, job: Connection, function: Any, arguments: tuple[Any, ...]
    ) -> tuple[Any, Exception | None]:
        try:
            self._session = self._session or self._start()
            if self._is_new_job:  # only now, when the job has the device
                self._is_new_job = False
                self._session.forget(but_timed=bool(RECORDER.log))  # it will show an edit since
            result = function(self._session, *arguments)
            if not isinstance(result, Generator):
                return result, None
            for step in result:
                send(job, step)
            return None, None
        except (TrialError, InputError, MachineError, OSError) as error:
            return None, error.with_traceback(None)
        except Exception as error:
            return None, _unforeseen(error)
        finally:
            ctypes.CDLL(None).fflush(None)  # what a kernel has printed

    def _start(self) -> Any:
        from kernelsweep.backends.runtime import Runtime

        try:
            runtime = Runtime(self._cores) if self._kind == "cpu" else _gpu_runtime()
        except Exception as error:
            raise MachineError(f"cannot use the {self._kind.upper()}: {describe(error)}") from error
        from kernelsweep.bench.session import Session

        return Session(runtime, self._crash_file)


def _gpu_runtime() -> Any:
    """The driver makes its context while Python imports."""
    from kernelsweep.backends.driver import Stream

    with ThreadPoolExecutor(1) as thread:
        thread.submit(Stream)  # what fails here fails again below
        for name in ("cupy", "kernelsweep.bench.session"):
            import_module(name)
        from kernelsweep.backends.gpu import GpuRuntime
    return GpuRuntime()


def _unforeseen(error: Exception) -> MachineError:
    """Not a skip, which would let a kernel go on without the check that was under way."""
    from kernelsweep.bench.shortage import is_shortage, shortage

    if is_shortage(error):
        return MachineError(f"{shortage(error)}; free some, or choose smaller sizes, and run again")
    return MachineError(f"the worker failed:\n{traceback.format_exc()}")


def die_with(job: int, leaving: threading.Event) -> None:
    """If the job at the other end is killed, its work must not stay on the device."""
    hang_up = select.poll()
    hang_up.register(job, select.POLLRDHUP)
    hang_up.poll()
    if not leaving.is_set():
        os._exit(0)
    os.close(job)


def main(listener: str, kind: str, cores: str, owner: str, exit_file: str) -> None:
    watcher, owning = os.getpid(), psutil.Process(int(owner))
    if worker := os.fork():
        os.close(int(listener))
        watch(worker, owning, Path(exit_file))
    else:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        listening = socket.socket(fileno=int(listener))
        listening.set_inheritable(False)
        crash_file = Path(exit_file).with_suffix(CRASH_SUFFIX)
        Server(kind, int(cores), int(owner), watcher, crash_file).serve(listening)


if __name__ == "__main__":
    main(*sys.argv[1:])
