"""Start jobs as forks of one process that has done the imports, which take longer than many jobs.

The job's own process hands over its arguments and streams, and waits for the exit status. Without
such a process, as when a command is pasted into a shell, it does the work itself.
"""

import marshal
import os
import select
import signal
import socket
import sys

SOCKET_VARIABLE = "KERNELSWEEP_FORKS"
STREAMS = [0, 1, 2]
LONGEST_REQUEST = 2**20
PRELOADED_STAGES = ("inputs", "check", "tune", "measure")


def delegate(arguments: list[str]) -> int | None:
    """The job's exit status, or None if it has not been run."""
    if SOCKET_VARIABLE not in os.environ or not any("--operation=" in each for each in arguments):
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


def serve(listener: socket.socket, owner: int, gpus: str) -> None:
    _preload(gpus)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the forks
    while os.getppid() == owner:
        if select.select([listener], [], [], 0.2)[0]:
            with listener.accept()[0] as link:
                if not os.fork():
                    listener.close()
                    _be_the_job(link)
                    return


def _preload(gpus: str) -> None:
    import importlib
    import json
    from contextlib import suppress

    from kernelsweep.backends import nvrtc
    from kernelsweep.core import machine
    from kernelsweep.core.errors import MachineError, Unavailable

    for name in ("command", *PRELOADED_STAGES):
        importlib.import_module(f"kernelsweep.pipeline.stages.{name}")
    with suppress(Unavailable):
        nvrtc.preload()
    machine.known_gpus += [machine.Hardware(*fields) for fields in json.loads(gpus)]
    with suppress(MachineError):  # the job meets it again
        machine.require_one_cupy()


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
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), sys.argv[3])
