"""Who is sampled in the next round of a final."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from kernelsweep.bench import timing
from kernelsweep.bench.executor import Entry
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.tuning.turns import Turns

OPERATION = catalogue.load(SHIPPED / "kernels/vector_add")
KERNEL, BASELINE = OPERATION.implementations["plain"], OPERATION.baselines["library_add"]
# The fastest kernel, one close to it, a slow one, the fastest baseline, and a slow baseline.
FIELD = [(KERNEL, 100), (KERNEL, 101), (KERNEL, 300), (BASELINE, 150), (BASELINE, 500)]


def after_nine_rounds(field):
    executor = SimpleNamespace(hardware=SimpleNamespace(kind="gpu"))
    turns = Turns(executor, None, [Entry(contender, {}) for contender, _, _ in field], seed=0)
    turns.samples = {}
    for number, (_, microseconds, noise) in enumerate(field):
        seconds = [microseconds * 1e-6 * factor for factor in 3 * [1 - noise, 1, 1 + noise]]
        turns.samples[number] = timing.Samples(turns.effort, calls=1, seconds=seconds)
    return turns


@pytest.mark.parametrize(
    ("noisy", "due"), [(None, []), (0, [0, 1, 3]), (1, [0, 1]), (2, [2]), (3, [0, 3]), (4, [4])]
)
def test_a_settled_time_goes_on_only_beside_one_that_it_is_held_against(noisy, due):
    field = [
        (replace(contender, name=str(number)), microseconds, 0.1 * (number == noisy))
        for number, (contender, microseconds) in enumerate(FIELD)
    ]
    assert after_nine_rounds(field).due() == due


@pytest.mark.parametrize(
    ("microseconds", "noise", "due"),
    [(100.2, 0.005, [0, 1]), (101.5, 0.005, [0]), (150, 0.1, [0, 1])],
)
def test_a_configuration_that_has_clearly_lost_needs_only_a_tolerable_time(
    microseconds, noise, due
):
    turns = after_nine_rounds([(KERNEL, 100, 0.005), (KERNEL, microseconds, noise)])
    assert (turns.due(), turns.has_enough()) == (due, False)
