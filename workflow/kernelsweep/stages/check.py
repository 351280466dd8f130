"""Run each implementation's default configuration on the edge sizes and special values.
Without a GPU, plan and compile the CUDA implementations for the same cases."""

from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from kernelsweep.backends.build import Program
from kernelsweep.backends.signature import encode_numbers
from kernelsweep.device import COMPILE_TARGETS, Device
from kernelsweep.errors import TrialError
from kernelsweep.evaluation.executor import Entry, Executor
from kernelsweep.evaluation.locks import Use
from kernelsweep.evaluation.task import Problem
from kernelsweep.jobs import OperationJobs
from kernelsweep.operation import Implementation
from kernelsweep.plan import Plan
from kernelsweep.records import Row, Status, Trial
from kernelsweep.space import default_config
from kernelsweep.stages.job import edge_problems, executor_for, journal_for, row_of, write_rows


def check(jobs: OperationJobs) -> None:
    output, problems = jobs.check(), edge_problems(jobs)
    with journal_for(output) as journal:
        with executor_for(jobs.run, jobs.target, Use.UNTIMED) as executor:
            runs = [
                (problem, Entry(each, config))
                for problem in problems
                for each in jobs.implementations
                if (config := default_config(each, executor.values(problem, {}))) is not None
            ]
            for problem, entry in runs:
                executor.compile_ahead(problem, [entry])
            rows = [
                journal.remember(str(number), partial(_verify, jobs, executor, problem, entry))
                for number, (problem, entry) in enumerate(runs)
            ]
            rows += _compile_only(jobs, executor)
        write_rows(output, {"checks": rows})


def _verify(jobs: OperationJobs, executor: Executor, problem: Problem, entry: Entry) -> Row:
    trial = executor.verify(problem, entry)
    trial.extra = {"check": "edge"}
    return row_of(jobs, problem.case.label, entry.contender.name, trial)


def _smallest(jobs: OperationJobs) -> Problem:
    case = jobs.operation.cases("smoke", jobs.target.kind)[0]
    return Problem(jobs.operation.folder, case, jobs.run.settings.seed, timed=False)


def compile_only_work(
    jobs: OperationJobs,
) -> tuple[list[Problem], list[tuple[Implementation, Device]]]:
    """The smoke suite takes one build of each implementation."""
    quick, problems = jobs.run.settings.suite == "smoke", edge_problems(jobs)
    return (problems[-1:] if quick else problems) or [_smallest(jobs)], [
        (implementation, device)
        for implementation in jobs.compiled_only
        for devices in [[each for each in COMPILE_TARGETS if each.supports(implementation.arch)]]
        for device in (devices[-1:] if quick else devices)
    ]


def _compile_only(jobs: OperationJobs, executor: Executor) -> list[Row]:
    """A row for each implementation and architecture."""
    problems, pairs = compile_only_work(jobs)
    for implementation, device in pairs:
        for problem in problems:
            with suppress(TrialError):
                _submit(executor, problem, implementation, device)
    return [
        row_of(jobs, device.arch, implementation.name, trial) | {"check": "compile"}
        for implementation, device in pairs
        for trial in [_compile(executor, problems, implementation, device)]
    ]


def _submit(
    executor: Executor, problem: Problem, implementation: Implementation, device: Device
) -> tuple[Entry, Plan, Future[Program]] | None:
    values = {**problem.case.dimensions, "device": device}
    config = default_config(implementation, values)
    if config is None:
        return None
    entry, operation = Entry(implementation, config), problem.operation
    buffers = executor.layout(problem, operation.reference_config(config)).buffers
    return entry, *executor.submit(operation, entry, values | config, buffers)


def _compile(
    executor: Executor, problems: list[Problem], implementation: Implementation, device: Device
) -> Trial:
    """The first fault; else success if any case compiles; else why none was tried."""
    outcomes = []
    for problem in problems:
        config = {}
        try:
            if submitted := _submit(executor, problem, implementation, device):
                entry, plan, compiling = submitted
                config = entry.config
                for launch in plan.launches:
                    encode_numbers(compiling.result(), launch)
                outcomes.append(Trial(config, Status.OK))
        except TrialError as fault:
            if fault.status != Status.SKIPPED:
                return fault.as_trial(config)
            outcomes.append(fault.as_trial(config))
    nothing = Trial({}, Status.SKIPPED, "no configuration is allowed at the edge sizes")
    return max(outcomes, key=lambda trial: trial.ok, default=nothing)
