"""Describe the operations of a project in the terminal. No device is touched."""

import sys
from collections.abc import Iterator

from kernelsweep.catalogue import operation_names
from kernelsweep.device import COMPILE_TARGETS, Device, Kind
from kernelsweep.errors import InputError
from kernelsweep.machine import allowed_cores, cpu_cache_bytes, cpu_name
from kernelsweep.operation import Operation
from kernelsweep.overrides import load_overridden, with_true_names
from kernelsweep.records import assignments
from kernelsweep.settings import Settings, choose
from kernelsweep.space import configurations
from kernelsweep.unused import warn_of_unused


def show_operations(settings: Settings, typed: list[str]) -> bool:
    """Whether all could be loaded. A mistake in one does not hide the others."""
    settings, known = with_true_names(settings), operation_names(settings.kernels_folder)
    if not known and not typed:
        print(f"No operations in {settings.kernels_folder}. Add one with: kernelsweep new NAME")
    cpu = Device("cpu", cpu_name(), allowed_cores(settings.cores), cpu_cache_bytes())
    devices: dict[Kind, Device] = {"gpu": COMPILE_TARGETS[-1], "cpu": cpu}
    loaded = True
    for name in [choose("operation", name, known) for name in typed] or known:
        try:
            operation = load_overridden(settings, name)
            print("\n".join(_lines(operation, settings.suite, devices)), end="\n\n", flush=True)
            warn_of_unused(operation)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            loaded = False
    return loaded


def _lines(operation: Operation, suite: str, devices: dict[Kind, Device]) -> Iterator[str]:
    summary = " ".join(operation.description.partition("\n\n")[0].split())
    yield f"{operation.name}: {summary}".removesuffix(": ")
    for kind, device in devices.items():
        if not (implementations := operation.implementations_on(kind)):
            continue
        cases = operation.cases(suite, kind)
        rows = [(f"size {case.label}", assignments(case.dimensions)) for case in cases]
        for each in implementations:
            spaces = (configurations(each, {**c.dimensions, "device": device}) for c in cases)
            counts = sorted({sum(1 for _ in space) for space in spaces})
            span = " to ".join(f"{count:,}" for count in sorted({counts[0], counts[-1]}))
            of = f" of {', '.join(each.tune)}" if each.tune else ""
            rows.append(
                (f"{each.language} {each.name}", f"{span} configuration{'s' * (span != '1')}{of}")
            )
        if baselines := operation.baselines_on(kind):
            rows.append(("baselines", ", ".join(each.name for each in baselines)))
        width = max(len(title) for title, _ in rows)
        for position, (title, text) in enumerate(rows):
            yield f"  {'' if position else kind:3}  {title:{width}}  {text}"
