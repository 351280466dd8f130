"""A baseline at its best: one with a space takes part in a final with its fastest configuration."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import REPEAT, TrialError
from kernelsweep.core.named_arguments import parameters
from kernelsweep.core.records import FAULTY, Status, Trial
from kernelsweep.declaration.contenders import Baseline
from kernelsweep.declaration.space import configurations
from kernelsweep.search.covering import covering_sample
from kernelsweep.tuning.sweep import EMPTY_SPACE

MOST_CONFIGS = 64
IMPRECISE = 10  # times the tolerance; a larger error is a fault


def compile_baselines(executor: Executor, problem: Problem, baselines: Iterable[Baseline]) -> None:
    """Call them beside other jobs, since CuPy compiles some kernels for each size. Not PyTorch's,
    which may time their own variants in the first call."""
    for each in baselines:
        if not (each.has_space or "torch" in parameters(each.function)):
            with suppress(TrialError):  # the final meets it again
                executor.call(Session.check_once, problem, Entry(each, {}))


def sweep_baseline(
    executor: Executor, problem: Problem, baseline: Baseline, capture: bool = True
) -> list[Trial]:
    """The fastest first; if none is right, a fault."""
    space = list(configurations(baseline, executor.values(problem, {})))
    if not space:
        return [Trial({}, Status.SKIPPED, EMPTY_SPACE)]
    trials: list[Trial] = []
    for config in covering_sample(space, MOST_CONFIGS):
        best_us = min(filter(None, (each.time_us for each in trials)), default=None)
        trials.append(executor.trial(problem, Entry(baseline, config, capture=capture), best_us))
    trials.sort(key=lambda each: (not each.ok, each.status not in FAULTY, each.time_us or 0))
    return list(map(_skipped_if_imprecise, trials)) if trials[0].ok else trials


def give_way(trials: list[Trial], in_final: Trial) -> bool:
    """If the first of a sweep's `trials` proved imprecise on a final's inputs, the next right one
    takes its place."""
    verdict = _skipped_if_imprecise(in_final)
    gives_way = verdict is not in_final and any(each.ok for each in trials[1:])
    if gives_way:
        trials[:] = [*trials[1:], verdict]
    return gives_way


def _skipped_if_imprecise(trial: Trial) -> Trial:
    """A library may offer algorithms that round more than the tolerance allows."""
    is_near = trial.error and trial.error <= IMPRECISE * (trial.error_limit or 0)
    if trial.status == Status.WRONG and is_near:
        message = trial.message.partition(REPEAT)[0]
        return replace(trial, status=Status.SKIPPED, message=f"too imprecise: {message}")
    return trial
