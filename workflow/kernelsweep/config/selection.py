"""The part of a project that `operations`, `sizes` and `implementations` select."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelsweep.config.overrides import load_overridden
from kernelsweep.config.settings import Settings, choose
from kernelsweep.config.targets import Target
from kernelsweep.core.device import Kind
from kernelsweep.core.errors import InputError, about
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Case, Operation


def with_selection(
    settings: Settings, targets: list[Target], problems: Sequence[Operation] = ()
) -> Settings:
    """With each name spelt as it is declared, and `operations` listing all that have work, with
    the `problems` that it names, or else all of them."""
    names = known = operation_names(settings.kernels_folder)
    if settings.operations is not None:
        named = _meant("operation", settings.operations, known + [each.name for each in problems])
        names = [name for name in named if name in known]
        problems = [each for each in problems if each.name in named] or problems
    if not (settings.sizes or settings.implementations):
        return replace(settings, operations=names + [each.name for each in problems])
    operations = [*(load_overridden(settings, name) for name in names), *problems]
    kinds = {each.kind for each in targets}
    labels = [
        c.label for op in operations for kind in kinds for c in op.cases(settings.suite, kind)
    ]
    with about(f"sizes, in the suite {settings.suite}"):
        sizes = settings.sizes and _meant("size", settings.sizes, labels)
    declared = [name for operation in operations for name in operation.implementations]
    chosen = settings.implementations and _meant(
        "implementation", settings.implementations, declared
    )
    settings = replace(settings, sizes=sizes, implementations=chosen)
    having = [
        each.name
        for each in operations
        if any(selected_cases(settings, each, kind) for kind in kinds)
        and any(_can_be_tried(own, kinds) for own in selected_implementations(settings, each))
    ]
    if not having:
        devices = " or ".join(target.model for target in targets)
        raise InputError(f"no operation has these sizes and implementations for {devices}")
    return replace(settings, operations=having)


def selected_cases(settings: Settings, operation: Operation, kind: Kind) -> list[Case]:
    cases = operation.cases(settings.suite, kind)
    return [case for case in cases if not settings.sizes or case.label in settings.sizes]


def selected_implementations(settings: Settings, operation: Operation) -> list[Implementation]:
    chosen = settings.implementations or operation.implementations
    return [each for name, each in operation.implementations.items() if name in chosen]


def _can_be_tried(implementation: Implementation, kinds: set[Kind]) -> bool:
    """Without a GPU, CUDA and Triton are still compiled."""
    return implementation.needs_gpu or not kinds.isdisjoint(implementation.kinds)


def _meant(kind: str, typed: Iterable[str], known: list[str]) -> list[str]:
    return list(dict.fromkeys(choose(kind, name, known) for name in typed))
