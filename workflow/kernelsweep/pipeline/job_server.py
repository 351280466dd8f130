"""The one process that runs beside Snakemake. No result depends on it.

It does the imports once, which take longer than many jobs, and runs each job as a fork of itself.
The job's own process hands over its arguments and streams, and waits for the exit status; without
a server, as when a command is pasted into a shell, it does the work itself. On a GPU node the
server's first fork is the stage `warm`. docs/performance.md has what each part saves.
"""

import importlib
import marshal
import os
import select
import signal
import socket
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from kernelsweep.core.imports import lasting

SOCKET_VARIABLE = "KERNELSWEEP_JOB_SERVER"
STREAMS = [0, 1, 2]
LONGEST_REQUEST = 2**20
SERVED = ("tables", "report", "verdict")  # beside the stages of an operation
PRELOADED = (
    *(f"kernelsweep.pipeline.stages.{name}" for name in ("inputs", "check", "tune", "measure")),
    "kernelsweep.results.tables",  # each sweep reads the published winners
    "pyarrow.compute",
    "numpy.ma",  # which `numpy.unique` imports
)


def start(run_file: Path, warm: bool) -> None:
    """For as long as this process lasts."""
    import atexit
    import subprocess
    from dataclasses import astuple

    from kernelsweep.bench.locks import private_folder
    from kernelsweep.bench.worker import THREAD_VARIABLES
    from kernelsweep.core import machine

    path = private_folder() / f"jobs-{os.getpid()}.sock"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        listener.listen()
        gpus = [astuple(gpu) for gpu in machine.visible_gpus() and machine.all_gpus()]
        first_job = [f"--run={run_file}", "warm"] if warm else []
        details = marshal.dumps((listener.fileno(), os.getpid(), gpus, first_job)).hex()
        command, nothing = [sys.executable, "-Pm", __name__, details], subprocess.DEVNULL
        # Among busy compilers, the threads of a search's small matrices would wait for each other.
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
        server = subprocess.Popen(
            command, stdin=nothing, stdout=nothing, env=environment, pass_fds=[listener.fileno()]
        )
    atexit.register(server.kill)
    atexit.register(path.unlink, missing_ok=True)
    os.environ[SOCKET_VARIABLE] = str(path)


def delegate(arguments: list[str]) -> int | None:
    """The job's exit status, or None if it has not been run."""
    is_served = any(each in SERVED or "--operation=" in each for each in arguments)
    if SOCKET_VARIABLE not in os.environ or not is_served:
        return None
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        try:
            link.connect(os.environ[SOCKET_VARIABLE])
            socket.send_fds(link, [marshal.dumps((arguments, dict(os.environ)))], STREAMS)
        except OSError:
            return None
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if status := link.recv(1):
            return status[0]
    sys.exit("The job was killed; was memory short?")


def serve(descriptor: int, owner: int, gpus: list[tuple[str, ...]], first_job: list[str]) -> None:
    with lasting():
        from kernelsweep.backends import nvrtc
        from kernelsweep.core import machine
        from kernelsweep.core.errors import MachineError, Unavailable
        from kernelsweep.pipeline.stages.command import main

        for name in PRELOADED:
            importlib.import_module(name)
    machine.known_gpus += [machine.Hardware(*fields) for fields in gpus]  # type: ignore[arg-type]
    with suppress(Unavailable, MachineError):  # a job meets it again
        nvrtc.preload()
        machine.require_one_cupy()
    # The only threads are Arrow's idle pool, which provides for a fork.
    warnings.filterwarnings("ignore", ".* use of fork", DeprecationWarning)
    listener = socket.socket(fileno=descriptor)
    if first_job and not os.fork():
        listener.close()
        os.dup2(1, 2)  # the jobs report whatever fails here
        sys.exit(main(first_job))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    while os.getppid() == owner:
        if select.select([listener], [], [], 0.2)[0]:
            with listener.accept()[0] as link:
                if not os.fork():
                    listener.close()
                    _be_the_job(link)
                    return


def _be_the_job(link: socket.socket) -> None:
    import threading
    import traceback

    from kernelsweep.bench.server import die_with
    from kernelsweep.pipeline.stages.command import main

    request, streams, _, _ = socket.recv_fds(link, LONGEST_REQUEST, len(STREAMS))
    arguments, environment = marshal.loads(request)
    os.environ.update(environment)
    for received, stream in zip(streams, STREAMS, strict=True):
        os.dup2(received, stream)
        os.close(received)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ended = threading.Event()
    threading.Thread(target=die_with, args=(os.dup(link.fileno()), ended), daemon=True).start()
    try:
        status = main(arguments)
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    ended.set()
    link.send(bytes([status]))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    serve(*marshal.loads(bytes.fromhex(sys.argv[1])))
