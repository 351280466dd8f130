"""What `dispatch` tries, on times that follow a formula."""

import json
import math
from types import SimpleNamespace

import pytest
from projects import Project

from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.records import Status, Trial
from kernelsweep.declaration import catalogue
from kernelsweep.tuning import shapes
from kernelsweep.tuning.dispatch import TRYOUTS, Dispatch, outclassed, problems_for
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.shapes import Key, ShapeTuner
from kernelsweep.tuning.sweep import Sweeper

DEVICE = COMPILE_TARGETS[1]
DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"1": dict(n=99)}, ranges=dict(n=(50, 50_000)))
    op.inputs(lambda n: dict(x=np.ones(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))

    @op.cuda("o.cu", tune=dict(TILE=[1, 2]))
    def slow(plan): ...

    @op.cuda("o.cu", tune=dict(TILE=range(1, 300)),
             features=lambda n, TILE: dict(a=n / TILE, b=TILE))
    def tiled(plan): ...
"""


def time_of(implementation, n, TILE):
    return (n / TILE + TILE) * (9 if implementation == "slow" else 1)


@pytest.fixture
def dispatched(tmp_path, monkeypatch):
    """Its rows, and the trials by shape. No sweep has a budget that could find the best tile."""
    Project(tmp_path).write("o/operation.py", DECLARATION)
    (tmp_path / "o/o.cu").write_text("")
    operation, tried = catalogue.load(tmp_path / "o"), {}

    def measure(sweeper, config):
        case, name = sweeper.problem.case, sweeper.implementation.name
        tried.setdefault(case.label, []).append(name)
        time_us = time_of(name, **case.dimensions, **config)
        return Trial(config, Status.OK, time_us=time_us).to_row(), 0

    executor = SimpleNamespace(
        device=DEVICE,
        values=lambda problem, config: {**problem.case.dimensions, **config, "device": DEVICE},
        layout=lambda *_: None,
        compile_ahead=lambda *_: None,
        pool=SimpleNamespace(cores=1, unfinished=list),
    )
    monkeypatch.setattr(Sweeper, "_measure", measure)
    monkeypatch.setattr(shapes, "Assessment", lambda g, e: SimpleNamespace(goal=g, executor=e))
    monkeypatch.setattr(ShapeTuner, "in_turns", lambda tuner, shape, _: tuner.times(shape))
    monkeypatch.setattr(Dispatch, "_passes", lambda *_: True)
    tuner = ShapeTuner(executor, operation.implementations.values(), [], [], Journal(None))
    problems = problems_for(operation, [], 60, 0, DEVICE)
    return Dispatch(tuner, None, 2, False).run(problems).shapes, tried


def test_forecasts_find_what_sweeps_miss_and_held_out_shapes_sweep_everything(dispatched):
    rows, tried = dispatched
    for row in (row for row in rows if row["held_out"]):
        least = 2 * math.sqrt(json.loads(row["dimensions"])["n"])
        assert row["best_time_us"] < 1.003 * least and row["time_us"] < 1.03 * least
        assert tried[row["size"]].count("slow") == 2
    assert "slow" not in tried[[row for row in rows if not row["held_out"]][-1]["size"]]


def at(**times):
    return {Key(name, str(n)): each for name, own in times.items() for n, each in enumerate(own)}


def test_only_what_has_had_its_chance_and_never_came_close_is_left_out():
    usual = [at(fast=[3, 1], slow=[2], specialist=[2]) for _ in range(TRYOUTS - 1)]
    assert outclassed(usual) == set()
    special = at(fast=[1], slow=[1.5], specialist=[4, 1.05], seldom_allowed=[9])
    assert outclassed([*usual, special, at()]) == {"slow"}
