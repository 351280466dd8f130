"""What the samples of a final say, and when there are enough."""

from dataclasses import replace

import numpy as np
import pytest

from kernelsweep.bench import timing

GPU = timing.FINAL["gpu"]


def sampled(draw, effort=GPU):
    samples = timing.Samples(effort, calls=1)
    while not samples.enough:
        samples.seconds.append(1e-3 * draw())
    return samples


def test_a_time_repeats_where_placements_fall_into_two_groups():
    rng = np.random.default_rng(0)
    times = [sampled(lambda: rng.choice([1, 1.03]) + rng.normal(0, 1e-3)).time for _ in range(200)]
    assert np.mean(times) == pytest.approx(1.015e-3, rel=2e-3)
    assert np.quantile(np.abs(np.diff(np.log(times))), 0.9) < 0.01


@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_an_interrupted_sample_does_not_count(kind):
    samples = timing.Samples(timing.FINAL[kind], 1, [1e-3] * 8 + [1.0])
    assert samples.time == pytest.approx(1e-3)
    assert samples.enough


def test_a_time_with_the_hosts_launches_is_that_of_a_quiet_host():
    effort = replace(GPU, statistic=timing.Statistic.LOWEST_DECILE)
    assert timing.Samples(effort, 1, [1.0, 1.1, 1.2, 1.1] * 5).time == 1


def test_the_standard_error_is_that_of_the_time():
    runs = [
        timing.Samples(GPU, 1, list(s)) for s in np.random.default_rng(0).normal(1, 0.01, (400, 41))
    ]
    found = np.std([each.time for each in runs])
    assert np.mean([each.error for each in runs]) == pytest.approx(found, rel=0.1)


@pytest.mark.parametrize(("noise", "count"), [(0.001, 9), (0.012, 41), (0.1, 4 * 41)])
def test_a_noisier_time_gets_more_samples(noise, count):
    rng = np.random.default_rng(0)
    assert len(sampled(lambda: rng.normal(1, noise)).seconds) == count
