"""Describe the operations of a project in the terminal. No device is touched."""

import sys
from collections.abc import Iterator

from rich.console import Console
from rich.table import Column, Table

from kernelsweep.config.overrides import load_overridden, with_true_names
from kernelsweep.config.problems import find_problems, with_overrides
from kernelsweep.config.settings import Settings, choose
from kernelsweep.core.device import COMPILE_TARGETS, Device
from kernelsweep.core.errors import InputError
from kernelsweep.core.machine import allowed_cores, cpu_cache_bytes, cpu_name
from kernelsweep.core.records import assignments
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.space import space_sizes
from kernelsweep.declaration.validation import warn_of_unused
from kernelsweep.frontends.pytorch.source import operation_of

UNWRAPPED = 10_000  # columns, so that a row stays one line in a pipe


def show_operations(settings: Settings, typed: list[str]) -> bool:
    """Whether all could be loaded. A mistake in one does not hide the others."""
    settings, known = with_true_names(settings), operation_names(settings.kernels_folder)
    problems = {each.name: each for each in find_problems(settings.problems)}
    known += problems
    if not known and not typed:
        print(f"No operations in {settings.kernels_folder}. Add one with: kernelsweep new NAME")
    cpu = Device("cpu", cpu_name(), allowed_cores(settings.cores), cpu_cache_bytes())
    width = None if sys.stdout.isatty() else UNWRAPPED
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    loaded = True
    for name in [choose("operation", name, known) for name in typed] or known:
        try:
            if name in problems:
                operation = operation_of(with_overrides(problems[name], settings.overrides))
            else:
                operation = load_overridden(settings, name)
            table = Table(*(Column(overflow="fold") for _ in range(3)), box=None, show_header=False)
            for device in (COMPILE_TARGETS[-1], cpu):
                for position, row in enumerate(_rows(operation, settings.suite, device)):
                    table.add_row("" if position else device.kind, *row)
            summary = " ".join(operation.description.partition("\n\n")[0].split())
            console.print(f"{operation.name}: {summary}".removesuffix(": "), table, "")
            if name not in problems:
                warn_of_unused(operation)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            loaded = False
    return loaded


def _rows(operation: Operation, suite: str, device: Device) -> Iterator[tuple[str, str]]:
    if not (implementations := operation.implementations_on(device.kind)):
        return
    cases = operation.cases(suite, device.kind)
    for case in cases:
        yield f"size {case.label}", assignments(case.dimensions)
    for each in implementations:
        counts = space_sizes(each, ({**case.dimensions, "device": device} for case in cases))
        span = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
        of = f" of {', '.join(each.tune)}" if each.tune else ""
        yield f"{each.language} {each.name}", f"{span} configuration{'s' * (span != '1')}{of}"
    if baselines := operation.baselines_on(device.kind):
        yield "baselines", ", ".join(each.name for each in baselines)
