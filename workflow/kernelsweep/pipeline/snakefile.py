"""What the Snakefile calls: the settings, the inputs of each rule, and the command of a job."""

import gc
import logging
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.utils import update_config

from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.config.project import read_project
from kernelsweep.config.settings import Settings, read_settings
from kernelsweep.config.yaml_text import assigned, entries_in
from kernelsweep.core.errors import InputError, MachineError
from kernelsweep.core.paths import CONFIG, REPORTS, RESULTS, START_VARIABLE
from kernelsweep.declaration.validation import warn_of_unused
from kernelsweep.pipeline import final_message, job_server, progress
from kernelsweep.pipeline.jobs import OPTIONAL_STAGES, USUAL_STAGES, Job, Jobs, OperationJobs
from kernelsweep.pipeline.placement import operation_in, with_cluster_threads, with_lanes
from kernelsweep.pipeline.receipts import FILES, REPORT_FILE, START, write_receipts
from kernelsweep.pipeline.run import Run, resolve_run
from kernelsweep.results import history
from kernelsweep.results.locations import SUMMARY, earlier_run_digests
from kernelsweep.results.measurements import lock_results, try_lock_results
from kernelsweep.results.ownership import OwnFiles

MEASURING = (*USUAL_STAGES, *OPTIONAL_STAGES)
READ_ONLY_TARGETS = {"report", "publish", "strategies"}
OTHER_RULES = ("all", "published")
# A target cannot have wildcards, so each stage has a second rule for its jobs.
JOB_RULE_SUFFIX = "_job"
# A cluster job reads the Snakefile again, and must name its files as the head node did.
RUN_VARIABLE = "KERNELSWEEP_RUN"
DEFAULT_JOBS_A_SECOND = 100  # Snakemake's
CHATTER = ("job_info", "job_started", "job_finished", "run_info", "resources_info")
REMARKS = ("Select jobs", "Building DAG", "Using shell", "Complete log", "Elapsed time")
FAILURE_REMARKS = ("Exiting because a job", "WorkflowError:\nAt least one job")

InputFunction = Callable[[Any], list[str]]


@contextmanager
def _one_message() -> Iterator[None]:
    """Snakemake would add a traceback to any exception."""
    try:
        yield
    except (InputError, MachineError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        sys.exit(2)


class Pipeline:
    """Snakemake tells what the command line asks for only once it has read the Snakefile. So all
    that depends on it is a function, which it calls while it builds the graph of jobs."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.freeze()  # or each collection would walk all that Snakemake has imported
        self._workflow, self._is_dry = workflow, bool(workflow.output_settings.dryrun)
        self._is_head = workflow.is_main_process or RUN_VARIABLE not in os.environ
        # In another workflow, `use rule ... as` may have renamed ours.
        rules = [*MEASURING, *FILES, "publish"]
        self._stages = {
            workflow.modifier.modify_rulename(stage + suffix): stage
            for stage in rules
            for suffix in ("", JOB_RULE_SUFFIX)
        }
        with _one_message():
            if self._is_head:
                run = resolve_run(_settings(workflow, config))
                contested = self._is_dry and RESULTS.is_dir()
                self._lock = (
                    try_lock_results() if contested and os.access(RESULTS, os.W_OK) else None
                )
                self.run = replace(run, beside_another=contested and not self._lock)
                earlier_run_digests(run.settings.compare_to)  # refused now, not hours later
                for name in run.operation_names:
                    warn_of_unused(run.operation(name))
            else:
                self.run = Run.load(Path(os.environ[RUN_VARIABLE]))
        os.environ[OWNER_VARIABLE] = str(os.getpid())

    @cached_property
    def jobs(self) -> Jobs:
        with _one_message():
            run = self._as_requested() if self._is_head else self.run
            run.save()
        os.environ[RUN_VARIABLE] = str(run.path)
        return Jobs(run)

    def start(self) -> None:
        """When the first job is about to run."""
        run, workflow = self.jobs.run, self._workflow
        final_message.collect(run.path)
        jobs = list(workflow.dag.needrun_jobs())
        progress.note_jobs(run.path, 0, len(jobs), 0)
        due = [job for job in jobs if operation_in(job.wildcards)]
        if workflow.local_exec and len(due) > 1:
            timed = sum(self._stages.get(job.rule.name) in ("tune", "measure") for job in due)
            only_gpus = all(target.driver for target in run.targets)  # compilers would slow a CPU
            job_server.start(run.path, warm=only_gpus and run.cores > 2 and timed > 2)

    def command(self) -> str:
        run_file = f"--run={self.jobs.run.path}"
        return shlex.join([sys.executable, "-Pm", "kernelsweep.pipeline", run_file])

    def receipts_of(self, stage: str) -> InputFunction:
        return lambda _: _receipts(self._scheduled.of_stage(stage))

    def before_tune(self, wildcards: Any) -> list[str]:
        jobs = self._of(wildcards)
        due = [each for each in jobs.tunes() if not each.receipt.exists()]
        own = jobs.tune(wildcards.implementation)
        # One after another, they tend to get the same lane, whose worker has the operands.
        earlier = due[: due.index(own)] if jobs.lanes > 1 and own in due else []
        return _inputs_unless_done(jobs, own) + _receipts(earlier[-1:])

    def before_measure(self, wildcards: Any) -> list[str]:
        jobs = self._of(wildcards)
        return _receipts([jobs.check(), *jobs.tunes()]) + _inputs_unless_done(jobs, jobs.measure())

    def after_measure(self, wildcards: Any) -> list[str]:
        return _receipts([self._of(wildcards).measure()])

    def before_tables(self, _: Any) -> list[str]:
        jobs = self._scheduled
        with _one_message():  # Snakemake deletes the tables before it has them built again
            if self._is_head and self._is_dry:
                history.unadopted_tables()
            elif self._is_head:
                history.adopt_tables()
        return _receipts(jobs.for_tables()) + self._named(START)

    def before_strategies(self, _: Any) -> list[str]:
        return self._named("tables", START)

    def before_report(self, _: Any) -> list[str]:
        with _one_message():
            OwnFiles(REPORTS).require_ours(REPORT_FILE.name)
        replays = ["strategies"] if "strategies" in self.jobs.run.requested else []
        return self._named("tables", *replays, START)

    def _of(self, wildcards: Any) -> OperationJobs:
        return self._scheduled.of(wildcards.device, operation_in(wildcards))

    def _named(self, *names: str) -> list[str]:
        return [str(self._scheduled.run.receipts / f"{name}.json") for name in names]

    @cached_property
    def _scheduled(self) -> Jobs:
        if self._is_head:
            with _one_message():
                self._lock = self._lock if self._is_dry else lock_results()
                write_receipts(self.jobs)
        return self.jobs

    def _as_requested(self) -> Run:
        chosen = self._workflow.dag_settings

        def stages(names: Iterable[object]) -> list[str]:
            return sorted({self._stages.get(str(name), "all") for name in names})

        requested = stages([*(chosen.targets or ["all"]), *chosen.forcerun])
        forced = stages([*chosen.forcerun, *(chosen.targets if chosen.forcetargets else ())])
        # As on a laptop that was given the tables of a GPU node.
        has_own = any(any((RESULTS / t.label).glob("environment-*/")) for t in self.run.targets)
        only_others = not has_own and (RESULTS / SUMMARY).exists()
        run = replace(
            self.run,
            requested=requested,
            forced=list(MEASURING) if chosen.forceall else forced,
            renders_only=only_others and set(requested) <= READ_ONLY_TARGETS,
        )
        if not self._workflow.local_exec:
            return with_cluster_threads(run)
        _lift_rate_limit(self._workflow.scheduling_settings)
        # Snakemake would start another workflow's rules beside jobs that take no threads.
        foreign = {rule.name for rule in self._workflow.rules} - {*self._stages, *OTHER_RULES}
        return run if foreign else with_lanes(run)


def _lift_rate_limit(scheduling: Any) -> None:
    """Under a limit, each job that ends adds one round of scheduling to every later second. That
    soon takes a whole core from the timed work. Snakemake's default is never reached here."""
    limit = scheduling and scheduling.max_jobs_per_timespan
    if limit and limit.max_jobs / limit.timespan >= DEFAULT_JOBS_A_SECOND:
        scheduling.max_jobs_per_timespan = None


def _settings(workflow: Any, config: Mapping[str, Any]) -> Settings:
    module, home = workflow.modifier, Path(str(workflow.main_snakefile)).absolute().parent
    started_in = Path(os.environ.pop(START_VARIABLE, home))
    if module.is_main_snakefile():
        project = started_in if workflow.overwrite_workdir else Path.cwd()
        return read_project(_as_typed(workflow, config), project)
    if module.modify_path(str(RESULTS)) != str(RESULTS):
        raise InputError("a module's prefix cannot move kernelsweep's results; use --directory")
    # Once a module is given a config, config/config.yaml is the other workflow's.
    return read_settings(config, Path(os.devnull) if module.skip_configfile else CONFIG)


def _as_typed(workflow: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """Snakemake has read `tag=1.10` as 1.1, and its config files with YAML's types."""
    given, typed = workflow.config_settings, dict[str, Any]()
    for file in given.configfiles:
        update_config(typed, {key: value for _, key, value in entries_in(Path(file))})
    update_config(typed, assigned(given.config_args or ()))
    return {key: typed.get(key, value) for key, value in config.items()}


def _receipts(jobs: list[Job]) -> list[str]:
    return [str(job.receipt) for job in jobs]


def _inputs_unless_done(jobs: OperationJobs, job: Job) -> list[str]:
    return [] if job.receipt.exists() else _receipts([jobs.inputs()])


def hush(workflow: Any) -> None:
    """Each job says what it does, so Snakemake's lines about it come only with `-p`."""
    begun, failed = time.monotonic(), []

    def matters(record: logging.LogRecord) -> bool:
        event, text = getattr(record, "event", None), str(record.msg)
        if event == "progress" and workflow.local_exec:
            steps = vars(record)["done"], vars(record)["total"], time.monotonic() - begun
            progress.note_jobs(Path(os.environ[RUN_VARIABLE]), *steps)
            return False
        if record.levelno >= logging.ERROR:  # a verdict of "faulty" speaks for itself
            command = f"{text} {getattr(record, 'shellcmd', '')}"
            is_verdict = (
                re.search(r"kernelsweep\.pipeline .* verdict\b", command)
                and " publish " not in command
            )
            failed.append(not is_verdict and not text.startswith(FAILURE_REMARKS))
            return not is_verdict and any(failed)
        return not text.startswith(REMARKS) and event not in CHATTER

    shown = workflow.output_settings
    wanted = shown.dryrun or shown.printshellcmds or shown.verbose or shown.log_handler_settings
    if not wanted:
        logging.getLogger("snakemake.logging").addFilter(matters)
