"""Seeded properties of the error measure, plans and the journal."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kernelsweep import Plan, ceil_div
from kernelsweep.core.error_measure import rms, worst_error
from kernelsweep.tuning.journal import Journal

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
FLOAT = np.dtype(np.float32)
sizes = st.floats(2.0**-20, 2.0**20, width=32)
values = sizes | sizes.map(lambda size: -size) | st.just(0.0)
vectors = arrays(FLOAT, st.integers(1, 40), elements=values).filter(np.any)


def error(got, reference):
    wide = reference.astype(np.float64)
    return worst_error(got, [wide], rms(wide, got.dtype))


@seeded
@given(vectors, st.data())
def test_the_error_is_the_stated_formula(reference, data):
    got = data.draw(arrays(FLOAT, reference.shape, elements=values))
    wide = reference.astype(np.float64)
    errors = np.abs(got - wide) / (np.abs(wide) + np.sqrt(np.mean(wide**2)))
    worst, position = error(got, reference)
    assert worst == pytest.approx(errors.max()) == errors[position]


@seeded
@given(vectors, st.integers(-80, 80))
def test_zeros_fail_at_every_scale(reference, exponent):
    scaled = reference * np.float32(2.0**exponent)
    assert error(scaled, scaled)[0] == 0
    assert error(np.zeros_like(scaled), scaled)[0] >= 0.499


@seeded
@given(vectors, st.sampled_from([np.nan, np.inf, -np.inf]), st.data())
def test_one_value_that_is_not_finite_fails(reference, bad, data):
    got, at = reference.copy(), data.draw(st.integers(0, reference.size - 1))
    got[at] = bad
    assert error(got, reference) == (np.inf, at)
    assert error(reference, got) == (np.inf, at)


@seeded
@given(st.integers(-(2**62), 2**62))
def test_integers_match_exactly(value):
    reference = np.array([value], np.int64)
    assert worst_error(reference + 1, [reference], float(abs(value)))[0] > 0


@seeded
@given(st.integers(0, 40), st.integers(1, 9), st.slices(40), st.slices(40))
def test_slices_of_a_buffer_lie_where_numpy_puts_them(rows, columns, outer, inner):
    outer, inner = (slice(each.start, each.stop) for each in (outer, inner))
    array = np.zeros((rows, columns), FLOAT)
    view, part = array[outer][inner], Plan().scratch(array.shape, FLOAT)[outer][inner]
    assert part.shape == view.shape
    assert not view.size or part.offset == view.ctypes.data - array.ctypes.data
    assert part.offset % part.alignment == 0


@seeded
@given(st.integers(1, 2**45), st.integers(1, 1024))
def test_a_grid_covers_its_items_or_is_refused(items, block):
    plan = Plan()
    if items > block * (2**32 - 1):
        with pytest.raises(ValueError, match="grid must be"):
            plan.launch("kernel", grid=ceil_div(items, block), block=block)
    else:
        plan.launch("kernel", grid=ceil_div(items, block), block=block)
        assert 0 <= plan.launches[0].grid[0] * block - items < block


@seeded
@given(st.dictionaries(st.text(), st.text() | st.integers(), min_size=1, max_size=6), st.data())
def test_a_journal_torn_anywhere_keeps_its_whole_lines(tmp_path_factory, entries, data):
    path, ends = tmp_path_factory.mktemp("journal") / "journal", {}
    for key, value in entries.items():
        Journal(path).put(key, value)
        ends[key] = path.stat().st_size
    cut = data.draw(st.integers(0, path.stat().st_size))
    path.write_bytes(path.read_bytes()[:cut])
    Journal(path).put("after the tear", 1)
    reopened = Journal(path)
    assert reopened.get("after the tear") == 1
    for key, value in entries.items():
        assert reopened.get(key) == (value if ends[key] <= cut else None)
