"""One model of time for all of an implementation's configurations."""

import numpy as np
import pytest

from kernelsweep.search.forecast import Forecast, Observed


def trials(time_of, count=200):
    rng = np.random.default_rng(0)
    drawn = zip(rng.integers(4, size=count).tolist(), 2 ** rng.uniform(0, 12, count), strict=True)
    return [Observed(c, {"1": 1, "steps": steps}, time_of(c, steps)) for c, steps in drawn]


def test_it_foresees_a_configuration_that_never_ran_and_the_bias_of_one_that_did():
    forecast = Forecast.fitted(trials(lambda c, steps: (3 + steps) * (1.1 if c == 0 else 1)))
    unseen, slow, usual = (forecast.time_us(c, {"1": 1, "steps": 97}) for c in (9, 0, 1))
    assert unseen == pytest.approx(100, rel=0.03)
    assert slow / usual == pytest.approx(1.1, rel=0.01)


def test_few_trials_or_features_that_explain_little_give_none():
    assert Forecast.fitted(trials(lambda _, steps: steps, count=5)) is None
    assert Forecast.fitted(trials(lambda c, steps: steps * 2**c)) is None
