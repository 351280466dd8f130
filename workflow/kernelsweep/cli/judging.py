"""The sweeps and finals of one problem, for `judge`."""

import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from kernelsweep.backends.build import cache_folder
from kernelsweep.bench.executor import Entry, Executor, open_executor
from kernelsweep.bench.task import Problem, source_for
from kernelsweep.config.problems import ProblemFiles
from kernelsweep.config.settings import Settings
from kernelsweep.config.targets import Target, resolve_targets
from kernelsweep.core.errors import NO_REFERENCE, InputError, TrialError
from kernelsweep.core.files import digest, read_json, write_json
from kernelsweep.core.machine import allowed_cores
from kernelsweep.core.records import FAULTY, Row
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.space import configurations
from kernelsweep.frontends.pytorch.source import operation_of
from kernelsweep.pipeline.keys import VERSIONS
from kernelsweep.pipeline.stages.derived_columns import rank
from kernelsweep.pipeline.stages.environment import described
from kernelsweep.results import faults
from kernelsweep.search.objectives import goal_for
from kernelsweep.search.strategies import search_for
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.final import run_final
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.sweep import Sweeper

if TYPE_CHECKING:
    from kernelsweep.cli.verdict import Verdict


def judge(files: ProblemFiles, settings: Settings) -> "Verdict":
    operation, (target,) = operation_of(files), resolve_targets(settings.devices)
    cores, rows, failures = allowed_cores(settings.cores), list[Row](), list[Row]()
    with open_executor(target.candidates(), cores, settings.timeout) as executor:
        # It needs pandas, which has time to load while the workers load PyTorch.
        executor.pool.run(partial(import_module, "kernelsweep.cli.verdict"))
        ceilings, words = _ceilings(executor, target), ""
        assessment = Assessment(goal_for(operation, settings.objective), executor)
        checks, how = Checks.of(executor, operation, settings.seed), search_for(settings)
        for case in operation.cases("default", target.kind):
            problem = Problem(source_for(operation), case, settings.seed)
            words = _begin(executor, operation, problem)
            sweeps, trials = {}, []
            for name, each in operation.implementations.items():
                _say(f"{name} at {case.label}")
                sweeps[name] = Sweeper(assessment, problem, each, Journal(None)).run(how)
                trials += sweeps[name].outcomes(operation.name, case.label, name)
            _say(f"the final at {case.label}")
            known = faults.found_in({"trials": failures})
            baselines = operation.baselines_on(target.kind)
            final = run_final(
                assessment, problem, sweeps, baselines, checks, settings.finalists, known
            )
            rows += [each.to_row() for each in final.kernels + final.baselines]
            found = (each.to_row() for each in [*trials, *final.overturned])
            failures += [row for row in found if row["status"] in FAULTY]
    _say("")
    for row in rows:
        row.update(device=target.label, origin="measured")
    rank(rows, {target.label: ceilings})
    heading = f"{files.name} on {ceilings['name']}. {words}"
    from kernelsweep.cli.verdict import Verdict

    return Verdict(files, heading, rows, failures)


def _begin(executor: Executor, operation: Operation, problem: Problem) -> str:
    """Start the builds, and see that the problem runs. Returns what it says of its tolerance."""
    _say("the problem")
    candidates = operation.implementations.values()
    executor.start_ahead(problem, [Entry(e, next(configurations(e, {}))) for e in candidates])
    try:
        return executor.layout(problem, {}).facts["words"]
    except TrialError as fault:
        advice = "; make it smaller with --set" * ("out of memory" in str(fault))
        raise InputError(str(fault).removeprefix(NO_REFERENCE) + advice) from None


def _ceilings(executor: Executor, target: Target) -> Row:
    key = digest(executor.hardware, executor.pool.cores, target.driver, VERSIONS["environment"])
    file = cache_folder() / "ceilings" / f"{key}.json"
    with suppress(OSError, ValueError):
        return read_json(file)
    write_json(file, row := described(executor, target), durable=False)
    return row


def _say(doing: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{doing and 'Judging '}{doing}", end="", file=sys.stderr, flush=True)
