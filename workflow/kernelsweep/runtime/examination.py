"""The process that works for `first_use`: it checks as a run checks a winner, or tunes one shape.

It takes no lock on the device, just as the program that started it takes none.
"""

import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from kernelsweep.backends.compiler import CompilePool
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.hard_sets import USUAL
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.bench.worker import Worker, scope_of
from kernelsweep.core import machine
from kernelsweep.core.errors import InputError, MachineError
from kernelsweep.core.reads import RECORDER, may_be_read_unseen, stamps_from
from kernelsweep.core.records import Status, Trial, assignments
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.results.faults import sticks
from kernelsweep.results.measurements import Measurement, Provenance, Rows
from kernelsweep.results.outdated import fingerprint_of
from kernelsweep.runtime.first_use import RANKING, TABLE, CheckRequest, Request, TuneRequest
from kernelsweep.tuning.checks import Checks, first_fault
from kernelsweep.tuning.hard_values import remedy_for
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.shapes import BRIEF_BUDGET, FINALISTS, Key, Shape, ShapeTuner

SEED = 0
LARGEST_FOR_NUMPY = 2**22  # beyond it, a GPU repays compiling the reference
LARGEST_OWN_SIZE = 2**26  # bytes of a call that is checked at its own size too


def examine(executor: Executor, operation: Operation, request: CheckRequest) -> Trial:
    implementation = operation.implementations[request.choice.implementation]
    entry = Entry(implementation, request.choice.config)

    def problems(*cases: Case) -> list[Problem]:
        return [Problem(Declared(operation), case, SEED, timed=False) for case in cases]

    edges, small = problems(*operation.edge_cases()), problems(*operation.small_cases())
    checks = Checks(executor, edges, small)
    if fault := first_fault(checks.at_edges(entry)):
        return fault
    declared = problems(operation.cases("smoke", request.device.kind)[0])
    is_small = request.nbytes <= LARGEST_FOR_NUMPY
    own = problems(Case(assignments(request.dimensions), request.dimensions, is_small))
    verdict = Trial(entry.config, Status.SKIPPED, "it runs at no size that can be checked")
    for problem in _admitted(executor, implementation, entry, declared + own + edges[::-1]):
        trial = None
        with suppress(InputError):  # no test inputs can be made at the call's size
            if not verdict.ok:
                trial = checks.examine(entry, problem)
            elif problem in own and 0 < request.nbytes <= LARGEST_OWN_SIZE:
                trial = executor.verify(problem, entry)
        if trial and sticks(trial.status, trial.message):
            # The call's own numbers may be such that no kernel could be within the tolerance.
            if problem not in own or remedy_for(executor, problem, entry, USUAL) is not None:
                return replace(trial, message=f"at {problem.case.label}: {trial.message}")
        elif trial and not verdict.ok:
            verdict = trial
    return checks.lack_of_memory() or verdict


def tune(executor: Executor, operation: Operation, request: TuneRequest) -> Rows:
    """The leaders still have to be checked as any other configuration."""
    pinned = {name: [value] for name, value in request.pins.items()}
    implementations = [
        replace(each, tune={name: pinned.get(name, own) for name, own in each.tune.items()})
        for each in map(operation.implementations.__getitem__, request.fingerprints)
    ]
    case = Case(assignments(request.dimensions), request.dimensions)
    shape = Shape(Problem(Declared(operation), case, SEED))
    tuner = ShapeTuner(executor, implementations, request.winners, [], Journal(None))
    leaders: Iterable[Key] = []
    with suppress(InputError):  # no test inputs can be made at this shape
        if not tuner.obstacle(shape.problem):
            tuner.time(shape, [Key(*each.identity) for each in request.starts])
            tuner.sweep(shape, BRIEF_BUDGET)
            leaders = tuner.in_turns(shape, list(tuner.times(shape))[:FINALISTS])
    # The call's own numbers may be such that no kernel could be within the tolerance.
    wrong = [
        (key, replace(trial, message=f"at {case.label}: {trial.message}"))
        for key, trial in shape.trials.items()
        if key in tuner.wrong
        and remedy_for(executor, shape.problem, tuner.entry(key), USUAL) is not None
    ]
    return {
        RANKING: [{"implementation": key.implementation, "config": key.text} for key in leaders],
        TABLE: [trial.to_row() | {"implementation": key.implementation} for key, trial in wrong],
    }


def _admitted(
    executor: Executor, implementation: Implementation, entry: Entry, problems: list[Problem]
) -> Iterator[Problem]:
    return (each for each in problems if implementation.admits(executor.values(each, entry.config)))


def _hardware(request: Request) -> machine.Hardware:
    """The caller's own GPU, by the name that CUDA has for it, so that MIG instances work too."""
    if request.device.kind == "cpu":
        return machine.this_cpu()
    machine.require_one_cupy()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    name = visible.split(",")[request.place].strip() if visible else str(request.place)
    return machine.Hardware("gpu", request.device.name, name)


def main(request: CheckRequest | TuneRequest, log: Path) -> None:
    scope = scope_of(request.folder.parent, request.answer.parent)
    RECORDER.start(scope, log)
    operation = catalogue.load(request.folder)
    if any(fingerprint_of(operation, n, {}) != then for n, then in request.fingerprints.items()):
        raise InputError("its source has changed since this program loaded it; start it again")
    hardware, cores = _hardware(request), machine.allowed_cores()
    worker = Worker(hardware, cores, name=str(os.getpid()))
    with closing(worker), closing(CompilePool(cores)) as pool:
        executor = Executor(hardware, worker, pool, request.timeout)
        if (found := executor.device.name) != hardware.name:
            raise MachineError(f"CUDA_VISIBLE_DEVICES now leads to {found}, not {hardware.name}")
        if isinstance(request, TuneRequest):
            rows = tune(executor, operation, request)
        else:
            rows = {TABLE: [examine(executor, operation, request).to_row()]}
    keyed = [request.folder / catalogue.DECLARATION]
    stamps = stamps_from(log, scope, request.folder, keyed, may_be_read_unseen)
    Measurement(request.answer, rows, stamps, Provenance(), 0).write()


if __name__ == "__main__":
    asked = pickle.load(sys.stdin.buffer)
    try:
        with NamedTemporaryFile(dir=asked.answer.parent) as reads:
            main(asked, Path(reads.name))
    except (InputError, MachineError, OSError) as error:
        sys.exit(str(error))
