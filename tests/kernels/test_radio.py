"""The references of the radio astronomy operations, against worked examples."""

import numpy as np
import pytest
from kernels.declared import answers, baseline_outputs, load

from kernelsweep.declaration import problem


def test_each_station_sums_its_own_elements():
    arrays = dict(
        stations=[[0.2, 0.7], [0.1, 0.9]],
        sidereal_degrees=np.array([30.0]),
        sources=[[0.3, 0.8]],
        pointing=[0.5, 1, 1.4e8],
        frequencies=[1.5e8],
        counts=[1, 3],
        positions=[[7.0, 0, 2, -1], [8, 0, 1, 3], [9, 0, 0, 0.5]],
    )
    beam = answers("array_beam", arrays)["beam"]
    np.testing.assert_allclose(beam, [[[[1, 0.4615879]]]], atol=1e-6)


def test_stations_share_out_all_elements_and_fit_shared_memory():
    operation = load("array_beam")
    for case in operation.edge_cases() + operation.cases("default", "gpu"):
        made = problem.make_inputs(operation, case, 0, np)
        assert made["counts"].sum() == made["positions"].shape[1]
        assert 1 <= made["counts"].min() <= made["counts"].max() <= 512


def visibilities(frequencies, sources):
    arrays = dict(
        baselines=[[1.0], [2], [0]],
        pairs=[[0, 1]],
        frequencies=frequencies,
        bandwidth=[0.5],
        beam=np.tile(np.float32([1, 0.5]), (1, len(sources), len(frequencies), 1)),
        sources=np.float32(sources).T,
    )
    return answers("coherencies", arrays)["visibilities"][:, 0]


def test_several_channels_follow_the_spectrum():
    sources = [[0.1, 0, 0, 9, 1, 1, -0.7, 0.1, 0], [0, 0.2, 0, 9, 2, 1, -0.7, 0.1, 0]]
    expected = [[*v, 0, 0, 0, 0, *v] for v in ([-0.353980, 0.842552], [0.286092, -0.268764])]
    np.testing.assert_allclose(visibilities([1.0, 2.0], sources), expected, atol=1e-6)


def test_one_channel_takes_the_flux_and_the_phase_centre_is_not_smeared():
    out = visibilities([2.0], [[0, 0, 0, 9, 1, 1, -0.7, 0.1, 0]])
    assert out.tolist() == [[4.5, 0, 0, 0, 0, 0, 4.5, 0]]


@pytest.mark.parametrize("name", ["array_beam", "coherencies"])
def test_baselines_agree_with_the_reference(name):
    for got, expected in baseline_outputs(name):
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())
