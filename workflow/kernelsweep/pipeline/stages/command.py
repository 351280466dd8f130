"""Run one job. `snakemake -np` prints these commands, for a debugger or a profiler."""

import argparse
import importlib
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep.bench.worker import scope_of
from kernelsweep.core.errors import InputError, MachineError
from kernelsweep.core.imports import lasting
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.reads import RECORDER
from kernelsweep.pipeline import final_message, progress
from kernelsweep.pipeline.jobs import Jobs, NotDone
from kernelsweep.pipeline.keys import VERSIONS
from kernelsweep.pipeline.run import Run

STAGES = (*VERSIONS, "verdict", "warm", "publish", "published")
MODULES = {"publish": "report", "published": "report"}  # of the stages that share one


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m kernelsweep.pipeline", description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("--run", type=Path, required=True, help="the settings that Snakemake saved")
    parser.add_argument("--device")
    parser.add_argument("--operation")
    parser.add_argument("--implementation")
    parser.add_argument("--of", help="the target whose faults the verdict is about")
    parser.add_argument("--output", type=Path, help="refuse to write any other file")
    parser.add_argument("--log", type=Path, help="add how the job ended to this file")
    return parser.parse_args(arguments)


def run_job(job: argparse.Namespace) -> bool:
    with lasting():
        module = importlib.import_module(f"{__package__}.{MODULES.get(job.stage, job.stage)}")
    jobs = Jobs(Run.load(job.run))
    subject: Any = jobs
    arguments: list[Any] = list(filter(None, [job.implementation, job.of]))
    if job.operation:
        RECORDER.start(scope_of(jobs.run.settings.kernels_folder, RESULTS / job.device))
        subject = jobs.of(job.device, job.operation)
    elif job.device:
        arguments = [jobs.run.target(job.device), *arguments]
    if job.output and getattr(subject, job.stage)(*arguments).receipt != job.output:
        raise NotDone
    return getattr(module, job.stage)(subject, *arguments) is not False


def main(arguments: list[str]) -> int:
    job, begun = parse(arguments), time.monotonic()
    name = " ".join(filter(None, [job.stage, job.operation, job.implementation]))
    ending = "interrupted"
    try:
        if job.stage not in ("script", "verdict", "warm"):  # a script prints for itself
            progress.show(job.run, name)
        succeeded = run_job(job)
        ending = "done" if succeeded else "a trial was faulty"
        return 0 if succeeded else 1
    except (InputError, MachineError, OSError) as error:
        ending = f"failed: {error}"
        final_message.say(job.run, [f"FAILED job {name}: {error}"])
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        ending = traceback.format_exc()
        raise
    finally:
        if job.stage != "warm":
            progress.clear()
        _log(job.log, f"{name}, after {time.monotonic() - begun:.2f} s: {ending}")


def _log(file: Path | None, line: str) -> None:
    if file:
        with suppress(OSError), file.open("a", encoding="utf-8") as log:  # the disk may be full
            print(line, file=log)
