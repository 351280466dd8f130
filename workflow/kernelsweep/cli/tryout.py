"""One configuration in the foreground, through the executor of the sweeps. No result is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kernelsweep.backends import listings
from kernelsweep.backends.nvrtc import compile_with_ptx
from kernelsweep.bench.executor import Entry, Executor, open_executor
from kernelsweep.bench.task import Problem, source_for
from kernelsweep.cli.tries import comparisons
from kernelsweep.config.compilers import choose_compilers
from kernelsweep.config.expressions import dimension_like, value_like
from kernelsweep.config.overrides import (
    chosen_files,
    load_overridden,
    require_fit,
    size_of_files,
    with_true_names,
)
from kernelsweep.config.problems import find_problems, with_overrides
from kernelsweep.config.settings import Settings, choose
from kernelsweep.config.targets import Target, resolve_targets
from kernelsweep.core.device import Device, Kind, compile_targets
from kernelsweep.core.errors import REPEAT, InputError, TrialError, about
from kernelsweep.core.machine import allowed_cores
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import FAULTY, Config, Trial, assignments
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.declaration.contenders import Contender
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.declaration.space import default_config
from kernelsweep.declaration.validation import validate, warn_of_unused
from kernelsweep.frontends.pytorch.source import operation_of
from kernelsweep.results.locations import SUMMARY
from kernelsweep.results.winners import Winner, size_distance, summary_rows, winners_in
from kernelsweep.search.auto import published_of
from kernelsweep.tuning.checks import Checks, build_without_device, compile_only, interpret


@dataclass(frozen=True)
class Wishes:
    size: str | None
    edges: bool
    best: bool
    ptx: bool
    sass: bool


def tryout(settings: Settings, name: str, choices: list[str], wishes: Wishes) -> bool:
    """Whether nothing was faulty. `choices` are at most one contender, and any `NAME=VALUE`."""
    settings = with_true_names(settings)
    choose_compilers(settings)
    operation = _operation(settings, name)
    (target,) = resolve_targets(settings.devices[:1])
    typed = dict(choice.split("=", 1) for choice in choices if "=" in choice)
    names = [choice for choice in choices if "=" not in choice]
    files = {
        name: typed.pop(name) for name in list(typed) if typed[name].endswith((".npy", ".npz"))
    }
    contender = _contender(operation, target.kind, names, typed)
    fixed, dimensions = _read_values(operation, contender, typed)
    case = _case(operation, settings.suite, target.kind, wishes.size, dimensions)
    if files:
        case = _with_files(operation, case, files, is_sized=bool(wishes.size or dimensions))
    if wishes.best:
        winner = _winner(operation, target, case, contender.name if names or fixed else None)
        contender = operation.implementations[winner.implementation]
        fixed = {
            name: each for name, each in winner.config.items() if name in contender.tune
        } | fixed
    runs_here = target.kind in contender.kinds

    cores = allowed_cores(settings.cores)
    with open_executor(target.hardware(), cores, settings.timeout) as executor:
        problem = Problem(source_for(operation), case, settings.seed, timed=runs_here)
        device = (
            executor.device if runs_here else compile_targets(getattr(contender, "arch", None))[-1]
        )
        values = {**case.dimensions, "device": device}
        entry = Entry(contender, _config(contender, fixed, values))
        if wishes.ptx or wishes.sass:
            return _print_code(executor, problem, entry, device, wishes)
        print(f"{operation.name} {contender.name} {assignments(entry.config)}".strip())
        print(f"size {case.label} on {executor.device.name}", flush=True)
        checks = Checks.of(executor, operation, settings.seed)
        if not runs_here:
            edges = checks.edges if wishes.edges and contender.is_callable else []
            return _compile(executor, problem, entry, device) and _interpret(
                executor, edges, entry, device
            )
        trial = checks.examine(entry, problem)
        print(_outcome(executor, problem, trial), flush=True)
        for line in comparisons(executor, problem, entry, trial) if trial.ok else ():
            print(line, flush=True)
        right_at_edges = not wishes.edges or _print_edges(
            {each.size: each.trial for each in checks.at_edges(entry)}
        )
        return trial.status not in FAULTY and right_at_edges


def _operation(settings: Settings, typed: str) -> Operation:
    """A declared one, or one of the config's PyTorch problems."""
    problems = {each.name: each for each in find_problems(settings.problems)}
    name = choose("operation", typed, [*operation_names(settings.kernels_folder), *problems])
    if name in problems:
        return operation_of(with_overrides(problems[name], settings.overrides))
    operation = load_overridden(settings, name)
    validate(operation)
    warn_of_unused(operation)
    return operation


def _compile(executor: Executor, problem: Problem, entry: Entry, device: Device) -> bool:
    trial = compile_only(executor, problem, entry, device)
    if not trial.ok:
        print(f"{trial.status}: {trial.message}")
        return trial.status not in FAULTY
    print(f"skipped: compiled for {device.arch}, but not run without a GPU")
    if entry.contender.is_callable:
        for listing in executor.listings(problem, entry, device):
            print(f"{listing.name}: {assignments(listing.figures)}")
        return True
    program = executor.pool.submit(
        build_without_device(executor, problem, entry, device)[1]
    ).result()
    for kernel, figures in listings.resources(program).items():
        print(f"{kernel}: {assignments(figures)}")
    return True


def _interpret(executor: Executor, edges: list[Problem], entry: Entry, device: Device) -> bool:
    trials = {}
    for problem in edges:
        if entry.contender.admits({**problem.case.dimensions, **entry.config, "device": device}):
            trial = compile_only(executor, problem, entry, device)
            trials[problem.case.label] = interpret(executor, problem, entry) if trial.ok else trial
    return _print_edges(trials, " in Triton's interpreter")


def _print_code(
    executor: Executor, problem: Problem, entry: Entry, device: Device, wishes: Wishes
) -> bool:
    if entry.contender.language != "cuda" and not entry.contender.is_callable:
        raise InputError(f"{entry.contender.name} is not CUDA; name an implementation that is")
    with TemporaryDirectory() as folder:
        try:
            if entry.contender.is_callable:
                codes = [(e.ptx, e.cubin) for e in executor.listings(problem, entry, device)]
            else:
                _, build = build_without_device(executor, problem, entry, device)
                program, ptx = compile_with_ptx(build, Path(folder, "program.cubin"))
                codes = [(ptx, program.path)]
        except TrialError as fault:
            print(f"{fault.status}: {fault}")
            return False
        for ptx, cubin in codes:
            print(ptx * wishes.ptx + (listings.sass(cubin) if wishes.sass else ""))
    return True


def _winner(operation: Operation, target: Target, case: Case, name: str | None) -> Winner:
    """The fastest at the nearest size, preferably on this device."""
    stored = [RESULTS / SUMMARY] * (RESULTS / SUMMARY).exists()
    rows = [row for each in stored for row in summary_rows(each, operation.name)]
    found = [
        each
        for each in [*winners_in(rows), *published_of(operation.name)]
        if each.implementation in operation.implementations
        and (
            each.implementation == name
            or (not name and target.kind in operation.implementations[each.implementation].kinds)
        )
    ]
    if not found:
        raise InputError(
            f"--best: {name or operation.name} has no tuned winner; run `kernelsweep run`"
        )
    return min(
        found,
        key=lambda w: (
            w.device != target.label,
            size_distance(w.dimensions, case.dimensions),
            w.time_us,
        ),
    )


def _with_files(operation: Operation, case: Case, typed: dict[str, str], is_sized: bool) -> Case:
    """Unless a size was given, it follows from the files."""
    if operation.source:
        raise InputError(f"{operation.name} is a PyTorch problem, which makes its own inputs")
    if not is_sized:
        case = Case(*next(iter(size_of_files(operation, typed).items())))
    files = chosen_files(operation, typed, case.label)
    require_fit(operation, case.label, case.dimensions, files)
    return replace(case, files=files)


def _contender(
    operation: Operation, kind: Kind, names: list[str], typed: Mapping[str, str]
) -> Contender:
    """Unless one is named: the first for this device that has the parameters that were typed."""
    contenders: dict[str, Contender] = {**operation.implementations, **operation.baselines}
    if len(names) > 1:
        raise InputError(f"name one implementation, not {len(names)}; write values as NAME=VALUE")
    if names:
        chosen = contenders[choose("implementation", names[0], contenders)]
    elif operation.implementations:
        wanted = {name.casefold() for name in typed}
        chosen = max(
            operation.implementations.values(),
            key=lambda each: (len(wanted & {*map(str.casefold, each.tune)}), kind in each.kinds),
        )
    else:
        raise InputError(f"{operation.name} has no implementation yet")
    if kind not in chosen.kinds and not (
        chosen.needs_gpu and chosen.name in operation.implementations
    ):
        other = chosen.kinds[0]
        raise InputError(f"{chosen.name} runs on a {other.upper()}; add --device {other}")
    return chosen


def _read_values(
    operation: Operation, contender: Contender, typed: Mapping[str, str]
) -> tuple[Config, dict[str, Any]]:
    """Those of tuning parameters, which need not be in the space, and those of dimensions."""
    space, declared = contender.tune, operation.declared_dimensions()
    fixed, dimensions = {}, {}
    for typed_name, text in typed.items():
        name = choose("parameter or dimension", typed_name, [*space, *declared])
        with about(name):
            if name in space:
                fixed[name] = value_like(text, space[name])
            else:
                dimensions[name] = dimension_like(text, declared[name])
    return fixed, dimensions


def _case(
    operation: Operation, suite: str, kind: Kind, label: str | None, dimensions: dict[str, Any]
) -> Case:
    named = {case.label: case for case in operation.edge_cases()} | operation.named_cases(kind)
    case = named[choose("size", label, named)] if label else operation.cases(suite, kind)[0]
    if not dimensions:
        return case
    dimensions = {**case.dimensions, **dimensions}
    return Case(assignments(dimensions), dimensions, files=case.files)


def _config(contender: Contender, fixed: Config, values: Mapping[str, Any]) -> Config:
    """The first configuration that is allowed and has the fixed values."""
    space = contender.tune | {name: [value] for name, value in fixed.items()}
    config = default_config(replace(contender, tune=space), values)
    if config is None:
        having = f" with {assignments(fixed)}" if fixed else ""
        raise InputError(
            f"`where` of {contender.name} allows no configuration{having} at this size"
        )
    return config


def _outcome(executor: Executor, problem: Problem, trial: Trial) -> str:
    if not trial.ok or not trial.time_us:
        return f"{trial.status}: {trial.message.partition(REPEAT)[0]}"
    layout = executor.layout(problem, problem.operation.reference_config(trial.config))
    spread = f" ±{trial.spread / 2:.1%}" if trial.spread is not None else ""
    figures = [
        f"{trial.time_us:,.2f} us{spread}",
        f"{layout.bytes / trial.time_us / 1e3:,.1f} GB/s",
    ]
    if layout.flops:
        figures.append(f"{layout.flops / trial.time_us / 1e3:,.1f} GFLOP/s")
    figures.append(f"error {trial.error:.2g} (limit {trial.error_limit:g})")
    resources = {
        name: f"{value:.2f}" if isinstance(value, float) else value
        for name, value in trial.extra.items()
    }
    return f"ok: {', '.join(figures)}\n{assignments(resources)}".strip()


def _print_edges(trials: Mapping[str, Trial], where: str = "") -> bool:
    for label, trial in trials.items():
        if not trial.ok:
            print(f"{trial.status} at the edge size {label}: {trial.message}")
    if trials:
        right = sum(trial.ok for trial in trials.values())
        print(f"{right} of {len(trials)} edge sizes are right{where}")
    return not any(trial.status in FAULTY for trial in trials.values())
