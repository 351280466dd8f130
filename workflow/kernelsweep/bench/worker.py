"""A job's end of the worker process, which is replaced after a crash or a time-out."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import psutil
from filelock import FileLock, Timeout

from kernelsweep.backends.build import cache_folder
from kernelsweep.backends.crash import crash_place
from kernelsweep.bench.lanes import MOST_LANES, Lane
from kernelsweep.bench.locks import private_folder, try_lock
from kernelsweep.bench.messages import receive, send
from kernelsweep.bench.server import CRASH_SUFFIX, GOODBYE, LANE_VARIABLE, is_alive
from kernelsweep.bench.task import Step
from kernelsweep.core.errors import (
    NO_REFERENCE,
    BrokenReference,
    Crashed,
    Crowded,
    MachineError,
    TimedOut,
    TrialError,
)
from kernelsweep.core.files import digest
from kernelsweep.core.machine import Hardware, this_cpu
from kernelsweep.core.reads import RECORDER, Scope

Result = TypeVar("Result")

OWNER_VARIABLE = "KERNELSWEEP_OWNER"  # the process whose jobs share a worker
PATIENCE_SECONDS = 900  # for work that is no trial: starting, inputs, a baseline that compiles
EXIT_SECONDS = 60
REFERENCE = "reference"  # the name of the worker that other workers ask for answers
EXITED = "ended the process with exit status"
RETRY_SECONDS = 0.005  # for the reference's lock; most answers take no longer
LOOK_SECONDS, BUSY_SHARE = 1.0, 0.1
SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ)
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "GOTO_NUM_THREADS",
)
# Or glibc hands back what a contender has freed, if that happens to lie last in the heap, and this
# one alone pays for page faults in each call.
KEEP_THE_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


class Worker:
    """Hold the device's lock while this is open. A `name` gives a worker of this job alone."""

    is_kept = False  # for this process's next call; unlike OWNER_VARIABLE, no child inherits it

    def __init__(
        self,
        hardware: Hardware,
        cores: int,
        name: str = "",
        lane: Lane | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.lane = lane or Lane()
        in_lane = {LANE_VARIABLE: str(self.lane.number)} if self.lane.number else {}
        self._variables = variables = {**(variables or {}), **in_lane}
        self._hardware, self._cores, self._name = hardware, cores, name
        self._owner = int(os.environ.get(OWNER_VARIABLE, os.getpid()))
        name += f" {self._owner}" * (name == REFERENCE)
        self._socket = private_folder() / f"{digest(hardware.uuid, name, variables)[:8]}.sock"
        self._exit_file = self._socket.with_suffix(".exit")
        self._connection: Connection | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    def sibling(self, **variables: str) -> "Worker":
        """One with these environment variables, which is shared and lasts as this one does."""
        return Worker(self._hardware, self._cores, self._name, self.lane, variables)

    def others(self) -> list["Worker"]:
        """Those of the device's other lanes that are there, at work or left for a next job."""
        lanes = (Lane(number) for number in range(MOST_LANES + 1) if number != self.lane.number)
        workers = (Worker(self._hardware, self._cores, lane=lane) for lane in lanes)
        return [each for each in workers if each._is_there()]

    def _is_there(self) -> bool:
        with suppress(FileNotFoundError), self._exit_file.open("r+b") as presence:
            return not try_lock(presence, fcntl.LOCK_EX)
        return False

    def call(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        timeout: float = PATIENCE_SECONDS,
        compiles: bool = False,
        on_step: Callable[[Any], object] = id,
    ) -> Result:
        """Run `function(session, *arguments)` in the worker. If it `compiles`, its time does not
        run out while the reference or programs that it has started are at work. Each step of a
        generator has the time anew, and its state goes to `on_step`. In a lane, the call counts as
        timed unless it is within an untimed span."""
        with self._turn, self.lane.timed():
            connection = self._connection or self._connect()
            try:
                send(connection, (function, arguments))
                answer = self._receive(timeout, compiles)
                while isinstance(answer, Step):
                    on_step(answer.state)
                    seconds = PATIENCE_SECONDS if answer.is_patient else timeout
                    answer = self._receive(seconds, compiles)
                result, error = answer
                if error:
                    raise error
            except (EOFError, ConnectionError):
                raise self._cause_of_death() from None
            except TrialError as fault:
                if fault.spoils_worker:
                    self.stop()
                if isinstance(fault, TimedOut) and self.lane.has_company:
                    raise Crowded(str(fault)) from fault
                raise
        return result

    def claim(self) -> None:
        """Or it would give the device up while the job waits for its turn. A new one starts only
        in that turn, since others would count it as on the device before it is."""
        if self._is_there():
            self._connect()

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
        """Leave the worker to the run's next job, if there can be one."""
        if self._connection and (self.is_kept or OWNER_VARIABLE in os.environ) and not self._name:
            self.leave()
        else:
            self._end()

    def _end(self) -> None:
        self.stop()
        for file in (self._socket, self._exit_file):
            file.unlink(missing_ok=True)

    def leave(self) -> None:
        if self._connection:
            with suppress(EOFError, ConnectionError):
                send(self._connection, GOODBYE)
                receive(self._connection)
            self._connection.close()
            self._connection = None

    def dismiss(self) -> None:
        """End one that others have left."""
        self._greet()
        self._end()

    def stop(self) -> None:
        if self._connection:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._await_exit()

    def _receive(self, timeout: float, compiles: bool) -> Any:
        assert self._connection
        if not (self._outlasts_compilers(timeout) if compiles else self._connection.poll(timeout)):
            raise TimedOut(f"no result after {timeout:g} s")
        return receive(self._connection)

    def _outlasts_compilers(self, timeout: float) -> bool:
        """Whether an answer has come."""
        assert self._connection
        begun = idle_since = time.monotonic()
        worked = None
        while not self._connection.poll(min(timeout, LOOK_SECONDS)):
            before, worked, now = worked, self._seconds_of_children(), time.monotonic()
            is_building = before is not None and abs(worked - before) > BUSY_SHARE * LOOK_SECONDS
            if is_building or _is_reference_busy(self._hardware):
                idle_since = now
            if now - idle_since >= timeout or now - begun >= max(timeout, PATIENCE_SECONDS):
                return False
        return True

    def _seconds_of_children(self) -> float:
        seconds = 0.0
        with suppress(psutil.NoSuchProcess):
            worker = psutil.Process(self._pid)
            seconds += worker.cpu_times().children_user
            for each in worker.children(recursive=True):
                seconds += sum(each.cpu_times()[:4])  # its own, and those of its ended children
        return seconds

    def _connect(self) -> Connection:
        if self._greet() and self._its_owner != self._owner:
            self.stop()  # another run's, which is idle but holds memory
        if not self._connection:
            self._spawn()
            self._greet()
        if not self._connection:
            raise MachineError("the worker process did not start")
        return self._connection

    def _greet(self) -> bool:
        with socket.socket(socket.AF_UNIX) as link:
            try:
                link.connect(str(self._socket))
                connection = Connection(link.detach())
                if connection.poll(EXIT_SECONDS):
                    self._its_owner, self._watcher, self._pid = connection.recv()
                    connection.send((RECORDER.scope, RECORDER.log))
                    self._connection = connection
            except (FileNotFoundError, ConnectionError, EOFError):
                pass
        return self._connection is not None

    def _spawn(self) -> None:
        self._socket.unlink(missing_ok=True)
        environment = {
            **os.environ,
            **(KEEP_THE_HEAP if self._hardware.kind == "cpu" else {}),
            **self._variables,
            OWNER_VARIABLE: str(self._owner),
            **dict.fromkeys(THREAD_VARIABLES, str(self._cores)),
            # Idle BLAS threads would spin through the next contender's sample.
            "OPENBLAS_THREAD_TIMEOUT": "18",
            "CUDA_VISIBLE_DEVICES": self._hardware.uuid if self._hardware.kind == "gpu" else "",
        }
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self._socket))
            listener.listen()
            details = listener.fileno(), self._hardware.kind, self._cores, self._owner
            server = sys.executable, "-Pm", "kernelsweep.bench.server"
            self._child = subprocess.Popen(
                [*server, *map(str, details), str(self._exit_file)],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    def _await_exit(self) -> int | None:
        """The worker's exit status. Its memory on the device is free once this returns."""
        assert self._connection
        self._connection.close()
        self._connection = None
        deadline = time.monotonic() + EXIT_SECONDS
        with suppress(psutil.NoSuchProcess):
            watcher = psutil.Process(self._watcher)
            while is_alive(watcher):
                if time.monotonic() > deadline:
                    raise MachineError(f"process {self._pid} cannot be killed")
                time.sleep(0.005)
        if self._child:
            self._child.poll()
        recorded = self._exit_file.read_text() if self._exit_file.exists() else ""
        worker, _, status = recorded.partition(" ")
        return int(status) if worker == str(self._pid) and status else None

    def _cause_of_death(self) -> Exception:
        status = self._await_exit()
        if status is None or -status in SENT_FROM_OUTSIDE:
            return MachineError("the worker process was killed from outside; was memory short?")
        if status < 0:
            cause = f"{signal.strsignal(-status)} ({signal.Signals(-status).name})"
            place = crash_place(self._exit_file.with_suffix(CRASH_SUFFIX))
            return Crashed(f"{cause} in {place}" if place else cause)
        return Crashed(f"{EXITED} {status}")


def ask_reference(function: Callable[..., Result], *arguments: Any) -> Result:
    """From within a worker: run the function in the reference's process, which they all share."""
    uuid = os.environ["CUDA_VISIBLE_DEVICES"]
    hardware = Hardware("gpu", "", uuid) if uuid else this_cpu()
    return in_reference(hardware, int(os.environ[THREAD_VARIABLES[0]]), function, *arguments)


def in_reference(
    hardware: Hardware, cores: int, function: Callable[..., Result], *arguments: Any
) -> Result:
    worker = Worker(hardware, cores, REFERENCE)
    with _reference_lock(hardware).acquire(poll_interval=RETRY_SECONDS):
        try:
            return worker.call(function, *arguments)
        except (Crashed, TimedOut) as fault:
            raise BrokenReference(f"{NO_REFERENCE}{fault}") from None
        finally:
            worker.leave()


def _reference_lock(hardware: Hardware) -> FileLock:
    return FileLock(private_folder() / f"{digest(hardware.uuid)[:8]}.lock")


def _is_reference_busy(hardware: Hardware) -> bool:
    with suppress(Timeout), _reference_lock(hardware).acquire(blocking=False):
        return False
    return True


def scope_of(home: Path, results: Path) -> Scope:
    """The user's files, for work that compiles and has a worker."""
    return Scope(home, (results.absolute(), cache_folder(), private_folder()))
