"""One model of time for all of an implementation's configurations."""

import numpy as np
import pytest

from kernelsweep.search.forecast import Forecast, Observed, as_matrix, least_relative_error


def trials(time_of, shapes=50):
    steps = 2 ** np.random.default_rng(0).uniform(0, 12, (shapes, 4))
    return [
        Observed(shape, {"1": 1, "steps": own}, time_of(config, own))
        for (shape, config), own in np.ndenumerate(steps)
    ]


def test_it_foresees_a_configuration_that_never_ran():
    forecast = Forecast.fitted(trials(lambda _, steps: 3 + steps))
    assert forecast.time_us({"1": 1, "steps": 97}) == pytest.approx(100)


def test_what_slows_a_whole_shape_counts_less_in_the_weights_that_choose_within_it():
    # Only the shapes with many loads are slow, but at each one the loads make no difference.
    observed = [
        Observed(shape, {"1": 1, "loads": shape % 2 * 4 + config / 10}, 1 + shape % 2 / 10)
        for shape in range(10)
        for config in range(20)
    ]
    terms = as_matrix([each.features for each in observed], ["1", "loads"])
    _, unaware = least_relative_error(terms, np.array([each.time_us for each in observed]))
    assert Forecast.fitted(observed).weights["loads"] < 0.95 * unaware


def test_few_trials_or_features_that_explain_little_give_none():
    assert Forecast.fitted(trials(lambda _, steps: steps, shapes=2)) is None
    assert Forecast.fitted(trials(lambda c, steps: steps * 2**c)) is None
