"""The test for kernels that look their answers up, on a machine that interrupts calls."""

import random
from types import SimpleNamespace

import pytest

from kernelsweep.bench.shortcuts import meet_unseen
from kernelsweep.core.errors import WrongResult

CALL_SECONDS, TIME_SLICE = 4e-4, 4e-3
RUNS = 1000


def accusations(share_interrupted, cost_of_unseen):
    rng, count = random.Random(0), 0

    def draw(seed):
        return SimpleNamespace(reference=SimpleNamespace(problem=SimpleNamespace(seed=seed)))

    def check_call(when, inputs):
        factor = cost_of_unseen if vars(inputs).pop("is_new", True) else 1
        inputs.is_new = False
        return factor * CALL_SECONDS + TIME_SLICE * (rng.random() < share_interrupted)

    workspace = SimpleNamespace(first=draw(0), draw=draw)
    for _ in range(RUNS):
        try:
            meet_unseen(SimpleNamespace(workspace=workspace, check_call=check_call), draw(1))
        except WrongResult:
            count += 1
    return count


@pytest.mark.parametrize("share_interrupted", [0.2, 0.5, 0.7, 0.9])
def test_interruptions_accuse_no_right_kernel(share_interrupted):
    assert accusations(share_interrupted, cost_of_unseen=1) == 0


@pytest.mark.parametrize(("share_interrupted", "fewest"), [(0, RUNS), (0.1, 0.99 * RUNS)])
def test_interruptions_hardly_acquit_one_that_keeps_answers(share_interrupted, fewest):
    assert accusations(share_interrupted, cost_of_unseen=10) >= fewest
