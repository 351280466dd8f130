"""A baseline at its best: one with a space takes part in a final with its fastest configuration."""

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.task import Problem
from kernelsweep.core.records import FAULTY, Status, Trial
from kernelsweep.declaration.contenders import Baseline
from kernelsweep.declaration.space import configurations
from kernelsweep.search.covering import covering_sample
from kernelsweep.tuning.sweep import EMPTY_SPACE

MOST_CONFIGS = 64


def sweep_baseline(
    executor: Executor, problem: Problem, baseline: Baseline, capture: bool = True
) -> list[Trial]:
    """The fastest first; if none is right, a fault."""
    space = list(configurations(baseline, executor.values(problem, {})))
    trials: list[Trial] = []
    for config in covering_sample(space, MOST_CONFIGS) if space else ():
        best_us = min(filter(None, (each.time_us for each in trials)), default=None)
        trials.append(executor.trial(problem, Entry(baseline, config, capture=capture), best_us))
    trials.sort(key=lambda each: (not each.ok, each.status not in FAULTY, each.time_us or 0))
    return trials or [Trial({}, Status.SKIPPED, EMPTY_SPACE)]
