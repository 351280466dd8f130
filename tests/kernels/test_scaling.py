"""The references of the operations around a layer's product."""

import numpy as np
from kernels.declared import answers

X = [[[3.0, 0.25, 0]], [[np.inf, -(2.0**-100), 0]]]


def test_a_slices_largest_finite_element_sets_its_exponent():
    by_sample = answers("scale_to_half", dict(x=X), per="sample")
    assert by_sample["exponents"].tolist() == [1, -100]
    assert by_sample["halves"].tolist() == [[[24576, 2048, 0]], [[np.inf, -16384, 0]]]


def test_samples_are_shifted_before_their_channels_are_scaled():
    shifts = np.array([0, 101], np.int32)
    by_channel = answers("scale_to_half", dict(x=X, shifts=shifts), per="channel")
    assert by_channel["exponents"].tolist() == [1, 1, -512]
    assert by_channel["halves"][:, 0, 1].tolist() == [2048, -16384]


def test_unscale_adds_all_exponents_and_then_the_bias():
    exponents = dict(of_samples=np.int32([200, 201]), of_channels=np.int32([-190, -191]))
    arrays = dict(x=[[[1.0, 1]], [[-1.0, 1]]], **exponents, bias=[0.5, 0])
    y = answers("unscale", arrays, shift=-8, activation="relu")["y"]
    assert y.tolist() == [[[4.5, 2]], [[0, 4]]]


def test_column_sums():
    assert answers("column_sums", dict(x=[[1.0, 2], [3, 4], [5, 6]]))["y"].tolist() == [9, 12]
