"""Run one job. `snakemake -np` prints these commands, for a debugger or a profiler."""

import argparse
import importlib
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsweep import closing
from kernelsweep.errors import InputError, MachineError
from kernelsweep.jobs import STAGES, Jobs
from kernelsweep.run import Run


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m kernelsweep.stages", description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("--run", type=Path, required=True, help="the settings that Snakemake saved")
    parser.add_argument("--device")
    parser.add_argument("--operation")
    parser.add_argument("--implementation")
    parser.add_argument("--output", type=Path, help="refuse to write any other file")
    parser.add_argument("--log", type=Path, help="add how the job ended to this file")
    return parser.parse_args(arguments)


def run_job(job: argparse.Namespace) -> bool:
    jobs = Jobs(Run.load(job.run))
    subject: Any = jobs.of(job.device, job.operation) if job.operation else jobs
    arguments: list[Any] = [job.implementation] if job.implementation else []
    if job.device and not job.operation:
        arguments = [jobs.run.target(job.device), *arguments]
    if job.output and getattr(subject, job.stage)(*arguments) != job.output:
        raise InputError("its files have changed since this run began; run again")
    work = getattr(importlib.import_module(f"kernelsweep.stages.{job.stage}"), job.stage)
    return work(subject, *arguments) is not False


def main(arguments: list[str]) -> int:
    job, begun = parse(arguments), time.monotonic()
    name = " ".join(filter(None, [job.stage, job.operation, job.implementation]))
    ending = "interrupted"
    try:
        succeeded = run_job(job)
        ending = "done" if succeeded else "a trial was faulty"
        return 0 if succeeded else 1
    except (InputError, MachineError, OSError) as error:
        ending = f"failed: {error}"
        closing.say(job.run, [f"FAILED job {name}: {error}"])
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        ending = traceback.format_exc()
        raise
    finally:
        _log(job.log, f"{name}, after {time.monotonic() - begun:.2f} s: {ending}")


def _log(file: Path | None, line: str) -> None:
    if file:
        with suppress(OSError), file.open("a", encoding="utf-8") as log:  # the disk may be full
            print(line, file=log)
