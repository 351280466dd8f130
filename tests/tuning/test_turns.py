"""Who is sampled in the next round of a final."""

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


@pytest.mark.parametrize(
    ("noisy", "due"), [(None, []), (0, [0, 1, 3]), (1, [0, 1]), (2, [2]), (3, [0, 3]), (4, [4])]
)
def test_a_settled_time_goes_on_only_beside_one_that_it_is_held_against(noisy, due):
    executor = SimpleNamespace(hardware=SimpleNamespace(kind="gpu"))
    turns = Turns(executor, None, [Entry(contender, {}) for contender, _ in FIELD], seed=0)
    turns.samples = {}
    for number, (_, microseconds) in enumerate(FIELD):
        factors = [0.9, 1, 1.1] if number == noisy else [1, 1, 1]
        seconds = [microseconds * 1e-6 * factor for factor in 3 * factors]
        turns.samples[number] = timing.Samples(turns.effort, calls=1, seconds=seconds)
    assert turns.due() == due
