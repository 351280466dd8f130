"""The process that checks one configuration for `first_use`, as a run checks a winner.

It takes no lock on the device, just as the program that started it takes none.
"""

import os
import pickle
import sys
from collections.abc import Iterator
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
from kernelsweep.results.measurements import Measurement, Provenance
from kernelsweep.results.outdated import fingerprint_of
from kernelsweep.runtime.first_use import TABLE, Request
from kernelsweep.tuning.checks import Checks, first_fault
from kernelsweep.tuning.hard_values import remedy_for

SEED = 0
LARGEST_FOR_NUMPY = 2**22  # beyond it, a GPU repays compiling the reference
LARGEST_OWN_SIZE = 2**26  # bytes of a call that is checked at its own size too


def examine(executor: Executor, operation: Operation, request: Request) -> Trial:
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
    return verdict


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


def main(request: Request, log: Path) -> None:
    scope = scope_of(request.folder.parent, request.verdict.parent)
    RECORDER.start(scope, log)
    operation = catalogue.load(request.folder)
    if fingerprint_of(operation, request.choice.implementation, {}) != request.fingerprint:
        raise InputError("its source has changed since this program loaded it; start it again")
    hardware, cores = _hardware(request), machine.allowed_cores()
    worker = Worker(hardware, cores, name=str(os.getpid()))
    with closing(worker), closing(CompilePool(cores)) as pool:
        executor = Executor(hardware, worker, pool, request.timeout)
        if (found := executor.device.name) != hardware.name:
            raise MachineError(f"CUDA_VISIBLE_DEVICES now leads to {found}, not {hardware.name}")
        trial = examine(executor, operation, request)
    keyed = [request.folder / catalogue.DECLARATION]
    stamps = stamps_from(log, scope, request.folder, keyed, may_be_read_unseen)
    Measurement(request.verdict, {TABLE: [trial.to_row()]}, stamps, Provenance(), 0).write()


if __name__ == "__main__":
    asked = pickle.load(sys.stdin.buffer)
    try:
        with NamedTemporaryFile(dir=asked.verdict.parent) as reads:
            main(asked, Path(reads.name))
    except (InputError, MachineError, OSError) as error:
        sys.exit(str(error))
