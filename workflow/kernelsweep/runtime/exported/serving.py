"""Plan each size's winner on its device, verify it once more, and write the library."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kernelsweep.backends.build import plan_and_build
from kernelsweep.bench.executor import Entry, Executor, open_executor
from kernelsweep.bench.task import Candidate, Declared, Problem
from kernelsweep.config.compilers import choose_compilers
from kernelsweep.config.overrides import load_overridden, with_true_names
from kernelsweep.config.settings import Settings, choose
from kernelsweep.config.targets import resolve_targets
from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import InputError, TrialError
from kernelsweep.core.files import make_folder
from kernelsweep.core.machine import allowed_cores
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.declaration.plan import ALIGNMENT, Buffer
from kernelsweep.results.ownership import OwnFiles
from kernelsweep.results.winners import Winner
from kernelsweep.runtime.call import WIDEST_ACCESS
from kernelsweep.runtime.exported.answers import Repeating, stored_answers
from kernelsweep.runtime.exported.writing import Served, library_files, steps_of
from kernelsweep.runtime.libraries import HOST_ALIGNMENT
from kernelsweep.runtime.matching import Matcher
from kernelsweep.runtime.standings import Standings, as_stored

LANGUAGES = ("cuda", "c")


def export_libraries(settings: Settings, typed: Sequence[str], folder: Path) -> Iterator[str]:
    """For the first device of the config. Yields what to tell the user."""
    if not typed:
        raise InputError("--format library: name the operations to export")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --to takes a folder")
    choose_compilers(settings := with_true_names(settings))
    known = operation_names(settings.kernels_folder)
    operations = [load_overridden(settings, choose("operation", name, known)) for name in typed]
    (target,) = resolve_targets(settings.devices[:1])
    cores = allowed_cores(settings.cores)
    with open_executor(target.hardware(), cores, settings.timeout) as executor:
        for operation in operations:
            served = _served(executor, operation, settings.seed)
            _write(folder / operation.name, library_files(operation, executor.device, served))
            sizes = ", ".join(each.winner.size for each in served)
            yield f"Wrote {folder / operation.name}: for {executor.device.name}, at {sizes}"


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    with TemporaryDirectory() as temporary:
        for name, content in files.items():
            make_folder((path := Path(temporary, name)).parent)
            path.write_bytes(content)
        OwnFiles(folder).copy_from(Path(temporary), list(files))


def _served(executor: Executor, operation: Operation, seed: int) -> list[Served]:
    if operation.canonical_form or operation.own_comparison:
        raise InputError(
            f"{operation.name}: only Python can judge its outputs, so it makes no library"
        )
    standings, matcher = Standings(operation, executor.device, Path.cwd()), Matcher(operation)
    served: dict[str, Served] = {}
    for winner in standings.verified_winners(LANGUAGES):
        named = operation.named_cases(executor.device.kind).get(winner.size)
        is_declared = named and as_stored(named.dimensions) == winner.dimensions
        case = named if named and is_declared else Case(winner.size, winner.dimensions)
        if winner.size not in served:
            served[winner.size] = _serve(
                executor, matcher, Problem(Declared(operation), case, seed, timed=False), winner
            )
    if not served:
        raise InputError(
            f"{operation.name} has no verified winner in CUDA or C on {executor.device.name}, with "
            f"its source as it is now; run `kernelsweep run --config operations={operation.name}`"
        )
    shared = [
        n
        for n in next(iter(served.values())).dimensions
        if all(n in s.dimensions for s in served.values())
    ]
    own = [replace(s, dimensions={n: s.dimensions[n] for n in shared}) for s in served.values()]
    # Sizes that differ only in how their inputs are drawn are one call.
    return list({repr(each.dimensions): each for each in own[::-1]}.values())[::-1]


def _serve(executor: Executor, matcher: Matcher, problem: Problem, winner: Winner) -> Served:
    operation = problem.operation
    entry = Entry(implementation := operation.implementations[winner.implementation], winner.config)
    repeating, config = (
        replace(problem, source=Repeating(operation)),
        operation.reference_config(winner.config),
    )
    with suppress(InputError):  # inputs that repeat may be outside their domain
        same = (
            executor.layout(repeating, config).buffers == executor.layout(problem, config).buffers
        )
        problem = repeating if same and executor.verify(repeating, entry).ok else problem
    if problem is not repeating and not (trial := executor.verify(problem, entry)).ok:
        place = f"{operation.name} {winner.implementation} at {winner.size}"
        raise InputError(f"{place}: {trial.status}: {trial.message}")
    buffers, built = executor.layout(problem, config).buffers, executor.candidate(problem, entry)
    for each in (b for b in buffers if b.dtype.itemsize > 8 * traits(b.dtype).parts):
        raise InputError(
            f"{operation.name}: a library cannot check {each.name}, which is {each.dtype}"
        )
    values = executor.values(problem, {})
    plan, build = plan_and_build(operation, implementation, winner.config, values, buffers)
    assert built.program
    return Served(
        winner,
        _passed(matcher, problem.case, buffers),
        buffers,
        _least_alignment(operation, winner, values, buffers, built),
        plan,
        build,
        built.program,
        executor.worker.call(stored_answers, problem, config, built.tolerances),
    )


def _passed(matcher: Matcher, case: Case, buffers: Sequence[Buffer]) -> dict[str, Any]:
    """The dimensions that can change a result, and the lengths that the data decide."""
    inference, dimensions = matcher.inference, case.dimensions
    axes = inference.axes(
        {name: dimensions[name] for name in inference.options if name in dimensions}
    )
    passed = {
        n: dimensions[n] for n in inference.declared if n in matcher.accepted & dimensions.keys()
    }
    return passed | {
        f"{each.name}_length{index or ''}": length
        for each in buffers
        for index, (axis, length) in enumerate(zip(axes[each.name], each.shape, strict=True))
        if axis.free
    }


def _least_alignment(
    operation: Operation,
    winner: Winner,
    values: Mapping[str, Any],
    buffers: Sequence[Buffer],
    built: Candidate,
) -> int:
    """The least at which the plan is the same."""
    implementation, names = (
        operation.implementations[winner.implementation],
        [b.name for b in buffers],
    )

    def planned(alignment: int) -> object:
        assert built.program
        skewed = [replace(each, skew=alignment % ALIGNMENT) for each in buffers]
        with suppress(TrialError):
            plan, build = plan_and_build(operation, implementation, winner.config, values, skewed)
            owned = plan.scratch_buffers, plan.state_buffers
            return build, owned, list(steps_of(plan, names, built.program))
        return None

    alignment = WIDEST_ACCESS if values["device"].kind == "gpu" else HOST_ALIGNMENT
    if operation.any_alignment:
        alignment = max(each.dtype.itemsize for each in buffers)
    while planned(alignment) != planned(ALIGNMENT):
        alignment *= 2
    return alignment
