"""Replay the recorded exhaustive sweeps with several strategies and many seeds."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from kernelsweep.config.settings import Settings
from kernelsweep.core.files import digest
from kernelsweep.core.paths import RESULTS
from kernelsweep.pipeline import final_message
from kernelsweep.pipeline.jobs import Jobs
from kernelsweep.pipeline.progress import Progress
from kernelsweep.pipeline.receipts import STRATEGIES_FILE, Derived
from kernelsweep.results.measurements import Damaged
from kernelsweep.results.ownership import OwnFiles
from kernelsweep.results.tables import read_table, write_table
from kernelsweep.search.ledger import Search
from kernelsweep.search.replay import SMALLEST_SPACE, RecordedSweep, recorded_sweeps
from kernelsweep.search.strategies import LIMIT_OPTIONS, search_for, strategy_named

NOTHING_TO_REPLAY = (
    f"Nothing was replayed: no sweep tried all of a space of {SMALLEST_SPACE} configurations or "
    "more. Run with strategy=brute_force, or import a Kernel Tuner cache."
)


def strategies(jobs: Jobs) -> None:
    sweeps, settings = _sweeps(), jobs.run.settings
    tasks = [(sweep, own) for sweep in sweeps for own in _contenders(settings, sweep)]
    progress, frames = Progress(jobs.run.path, "replays", len(tasks) * settings.replay_seeds), []
    with ProcessPoolExecutor(jobs.run.cores, multiprocessing.get_context("spawn")) as processes:
        for frame in processes.map(_replay, tasks):
            frames.append(frame)
            for _ in range(settings.replay_seeds):
                progress.advance()
    progress.finish()
    with OwnFiles(RESULTS).writing(STRATEGIES_FILE.name) as partial:
        write_table(partial, "strategies", pd.concat(frames, ignore_index=True) if frames else [])
    Derived(jobs, "strategies").finish(digest(sweeps))
    done = f"Replayed {len(sweeps)} sweep{'s' * (len(sweeps) != 1)} into {STRATEGIES_FILE}."
    final_message.say(jobs.run.path, [done if sweeps else NOTHING_TO_REPLAY])


def discard_stale_replays(jobs: Jobs) -> None:
    """The table outlives new tables only while the sweeps that it replays are the same."""
    with suppress(Damaged):
        if not STRATEGIES_FILE.exists() or Derived(jobs, "strategies").note() == digest(_sweeps()):
            return
    OwnFiles(RESULTS).remove(STRATEGIES_FILE.name)


def _sweeps() -> list[RecordedSweep]:
    trials, summary = (read_table(RESULTS / f"{name}.parquet") for name in ("trials", "summary"))
    return list(recorded_sweeps(trials, summary))


def _contenders(settings: Settings, sweep: RecordedSweep) -> list[Settings]:
    """Those of `replay_strategies` as they come, and the operation's own with its options."""
    own = settings.for_operation(sweep.place["operation"])
    listed = [replace(own, strategy=name, strategy_options={}) for name in own.replay_strategies]
    if strategy_named(own.strategy) != "brute_force":
        listed.append(own)
    return list({_label(each.strategy): each for each in listed}.values())


def _label(typed: str) -> str:
    return Search(strategy_named(typed)).name


def _replay(task: tuple[RecordedSweep, Settings]) -> pd.DataFrame:
    sweep, settings = task
    how = search_for(settings)
    options = {name: how.options[name] for name in how.options if name not in LIMIT_OPTIONS}
    how = replace(how, options=options, budget=settings.budget, seconds=None)
    seeds = range(settings.seed % 2**62, settings.seed % 2**62 + settings.replay_seeds)
    fractions = np.array([sweep.replay(replace(how, seed=seed)) for seed in seeds])
    steps = fractions.shape[1]
    return pd.DataFrame(
        {
            **sweep.place,
            "strategy": how.name,
            "seed": np.repeat(seeds, steps),
            "evaluations": np.tile(np.arange(1, steps + 1), len(seeds)),
            "fraction_of_optimum": fractions.ravel(),
        }
    )
