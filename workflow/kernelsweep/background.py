"""Processes that last for a run and make its jobs quicker. No result depends on them."""

import atexit
import os
import shlex
import socket
import subprocess
import sys
from typing import Any

from kernelsweep.evaluation.locks import private_folder
from kernelsweep.jobs import Jobs
from kernelsweep.pipeline import stage_command
from kernelsweep.stages.forks import SOCKET_VARIABLE


def start(workflow: Any, jobs: Jobs) -> None:
    if not workflow.local_exec:
        return
    sweeps = sum(job.rule.name.endswith("tune_job") for job in workflow.dag.needrun_jobs())
    # Only beside GPUs: compilers would disturb the timing of a CPU.
    if sweeps > 1 and jobs.run.cores > 2 and all(target.driver for target in jobs.run.targets):
        _until_exit([*shlex.split(stage_command(jobs)), "ahead"], stderr=subprocess.DEVNULL)
    if sum("operation" in job.wildcards_dict for job in workflow.dag.needrun_jobs()) > 1:
        _serve_forks()


def _serve_forks() -> None:
    path = private_folder() / f"forks-{os.getpid()}.sock"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        listener.listen()
        details = map(str, [listener.fileno(), os.getpid()])
        command = [sys.executable, "-Pm", "kernelsweep.stages.forks", *details]
        _until_exit(command, pass_fds=[listener.fileno()])
    atexit.register(path.unlink, missing_ok=True)
    os.environ[SOCKET_VARIABLE] = str(path)


def _until_exit(command: list[str], **options: Any) -> None:
    nothing = subprocess.DEVNULL
    atexit.register(subprocess.Popen(command, stdin=nothing, stdout=nothing, **options).kill)
