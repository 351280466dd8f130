"""What the Snakefile needs: the run's jobs, and the command that starts one."""

import gc
import logging
import os
import shlex
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernelsweep import folder_lock
from kernelsweep.errors import InputError, MachineError
from kernelsweep.evaluation.worker import OWNER_VARIABLE
from kernelsweep.jobs import Jobs
from kernelsweep.module import settings_and_targets
from kernelsweep.run import Run, resolve_run
from kernelsweep.scripts.outputs import with_script_outputs
from kernelsweep.unused import warn_of_unused

# A target cannot have wildcards, so each stage has a second rule for its jobs.
JOB_RULE_SUFFIX = "_job"
# A cluster job reads the Snakefile again, and must name its files as the head node did.
RUN_VARIABLE = "KERNELSWEEP_RUN"
CHATTER = ("job_info", "job_started", "job_finished")


def _dag_settings() -> Any:
    """What the command line asks for. Snakemake tells the workflow only once it has read the
    Snakefile, but the object that is having it read already knows."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    readers = (each for each in callers if type(each).__name__ == "DAGApi")
    return getattr(next(readers, None), "dag_settings", None)


def prepare(workflow: Any, config: Mapping[str, Any]) -> Jobs:
    """Ends the process with one message if the config or a declaration has a mistake."""
    gc.freeze()  # or each collection would walk all that Snakemake has imported
    chosen = _dag_settings()
    targets = {str(name) for name in (*chosen.targets, *chosen.forcerun)} if chosen else set()
    try:
        if workflow.is_main_process or RUN_VARIABLE not in os.environ:
            settings, requested = settings_and_targets(workflow, config, targets)
            jobs = Jobs(with_script_outputs(resolve_run(settings, requested)))
            for name in jobs.run.operation_names:
                warn_of_unused(jobs.run.operation(name))
        else:
            jobs = Jobs(Run.load(Path(os.environ[RUN_VARIABLE])))
        jobs.run.save()
        if workflow.is_main_process and not workflow.output_settings.dryrun:
            folder_lock.hold_until_exit()
        jobs.report_marker()  # names every job, and so meets any mistake that is left
    except (InputError, MachineError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(2)  # Snakemake would add a traceback to any exception
    os.environ.update({OWNER_VARIABLE: str(os.getpid()), RUN_VARIABLE: str(jobs.run.path)})
    return jobs


def force_jobs_of_forced_stages(workflow: Any) -> None:
    """Make `--forcerun tune` reach the rule that does the tuning."""
    if chosen := _dag_settings():
        forced = {*chosen.forcerun, *(chosen.targets if chosen.forcetargets else ())}
        names = (f"{name}{JOB_RULE_SUFFIX}" for name in forced)
        chosen.forcerun = frozenset({*chosen.forcerun, *filter(workflow.is_rule, names)})


def hush(workflow: Any) -> None:
    """Each job says what it does, so Snakemake's ten lines about it come only with `-p`."""

    def matters(record: logging.LogRecord) -> bool:
        selecting = str(record.msg).startswith("Select jobs")
        return not selecting and getattr(record, "event", None) not in CHATTER

    shown = workflow.output_settings
    wanted = shown.dryrun or shown.printshellcmds or shown.verbose or shown.log_handler_settings
    if not wanted:
        logging.getLogger("snakemake.logging").addFilter(matters)


def end_promptly() -> None:
    """The scheduler leaves a timer behind, and Python would wait up to a second for it."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer) and "scheduler" in str(thread.function.__module__):
            thread.cancel()


def stage_command(jobs: Jobs) -> str:
    return shlex.join([sys.executable, "-Pm", "kernelsweep.stages", f"--run={jobs.run.path}"])
