"""Processes that last for a run and make its jobs quicker. No result depends on them."""

import atexit
import json
import os
import shlex
import socket
import subprocess
import sys
from dataclasses import astuple
from typing import Any

from kernelsweep.bench.locks import private_folder
from kernelsweep.core import machine
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.snakefile import Pipeline
from kernelsweep.pipeline.stages.forks import SOCKET_VARIABLE

FEWEST_CHECKS = 8


def start(workflow: Any, pipeline: Pipeline) -> None:
    jobs = pipeline.jobs
    if not workflow.local_exec:
        return
    if _compiling_ahead_pays(jobs, [job.rule.name for job in workflow.dag.needrun_jobs()]):
        _until_exit([*shlex.split(pipeline.command()), "ahead"], stderr=subprocess.DEVNULL)
    if sum("operation" in job.wildcards_dict for job in workflow.dag.needrun_jobs()) > 1:
        _serve_forks(machine.all_gpus() if jobs.run.has_gpu else [])


def _compiling_ahead_pays(jobs: Jobs, rules: list[str]) -> bool:
    run = jobs.run
    if not run.has_gpu:
        return run.cores > 1 and sum(name.endswith("check_job") for name in rules) >= FEWEST_CHECKS
    only_gpus = all(target.driver for target in run.targets)  # compilers would disturb a CPU
    return only_gpus and run.cores > 2 and sum(name.endswith("tune_job") for name in rules) > 1


def _serve_forks(gpus: list[machine.Hardware]) -> None:
    path = private_folder() / f"forks-{os.getpid()}.sock"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        listener.listen()
        details = map(str, [listener.fileno(), os.getpid(), json.dumps([*map(astuple, gpus)])])
        command = [sys.executable, "-Pm", "kernelsweep.pipeline.stages.forks", *details]
        _until_exit(command, pass_fds=[listener.fileno()])
    atexit.register(path.unlink, missing_ok=True)
    os.environ[SOCKET_VARIABLE] = str(path)


def _until_exit(command: list[str], **options: Any) -> None:
    nothing = subprocess.DEVNULL
    atexit.register(subprocess.Popen(command, stdin=nothing, stdout=nothing, **options).kill)
