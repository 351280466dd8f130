"""The references of the neutrino hit operations, against worked examples and a double loop."""

import sys

import numpy as np
import pytest
from kernels.declared import answers, baseline_outputs, load

from kernelsweep.declaration import problem
from kernelsweep.declaration.operation import Case

HITS = np.float32([(0, 0, 0, 0), (3, 4, 0, 5), (0, 0, 9, 6), (1, 0, 0, 7), (1, 0, 2, 8)]).T
TABLE = np.uint8([[0, 1, 1, 1, 0], [1, 1, 1, 0, 0]])  # the first two hits tie: no link
FORWARD = [1, 2, 2, 1, 0]
GRAPH = dict(
    degrees=[1, 2, 4, 3, 2],
    ends=[1, 3, 7, 10, 12],
    rows=[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4],
    columns=[2, 2, 3, 0, 1, 3, 4, 1, 2, 4, 2, 3],
)


def listed(name, arrays, **dimensions):
    out = answers(name, arrays, **{"n": 5, "window": 2, **dimensions})
    return {key: array.tolist() for key, array in out.items()}


def drawn(name, **dimensions):
    operation = load(name)
    return problem.make_inputs(operation, Case("", {**operation.defaults, **dimensions}), 0, np)


def test_table():
    assert listed("hit_table", dict(hits=HITS)) == dict(table=TABLE.tolist(), forward=FORWARD)


def test_graph():
    assert listed("hit_graph", dict(hits=HITS)) == GRAPH


def test_degrees_gain_the_links_to_earlier_hits():
    assert listed("hit_degrees", dict(table=TABLE, degrees=FORWARD))["degrees"] == GRAPH["degrees"]


def test_the_compressed_table_is_the_graph():
    out = listed("dense_to_sparse", dict(table=TABLE, ends=GRAPH["ends"]))
    assert out == dict(rows=GRAPH["rows"], columns=GRAPH["columns"])


@pytest.mark.parametrize(("run", "counts", "minima"), [(32, [2], [3]), (2, [0, 2, 0], [0, 3, 0])])
def test_peeling_summarises_each_run(run, counts, minima):
    columns = np.int32(GRAPH["columns"])
    columns[[0, 3]] = -1
    out = listed("minimum_degree", dict(GRAPH, columns=columns), BLOCK=run)
    assert out == dict(degrees=[0, 2, 3, 3, 2], counts=counts, minima=minima)


def test_peeling_never_raises_a_degree():
    out = listed("minimum_degree", dict(GRAPH, degrees=[0, 9, 4, 1, 2]))
    assert out == dict(degrees=[0, 2, 4, 1, 2], counts=[1], minima=[4])


@pytest.mark.parametrize(
    ("metres", "nanoseconds", "links"),
    [(50, 200, 1), (50, 250, 0), (300, 600, 0), (300, 700, 1), (200, 280, 0), (200, 300, 1)],
)
def test_match3b(metres, nanoseconds, links):
    hits = np.float32([(0, 0, 0, 0), (0, metres, 0, nanoseconds)]).T
    assert listed("hit_graph", dict(hits=hits), n=2, test="match3b")["degrees"] == [links, links]


@pytest.mark.parametrize("slab_entries", [1, 500, 2**27])
def test_the_graph_equals_a_double_loop_however_the_table_is_cut(slab_entries, monkeypatch):
    n, window = 70, 11
    hits = drawn("hit_graph", n=n, spacing=10)["hits"]
    family = sys.modules[load("hit_graph").make_reference.__module__].family
    monkeypatch.setattr(family, "SLAB_ENTRIES", slab_entries)
    links = []
    for i, k in np.ndindex(n, n):
        *sides, gap = map(int, hits[:, i] - hits[:, k])
        if 1 <= abs(i - k) <= window and gap**2 < sum(side**2 for side in sides):
            links.append((i, k))
    assert max(k - i for i, k in links) == window
    out = listed("hit_graph", dict(hits=hits), n=n, window=window)
    assert list(zip(out["rows"], out["columns"], strict=True)) == links
    baseline = load("hit_graph").baselines["cupy_sort"].function(np, hits, n, window, "quadratic")
    assert {name: array.tolist() for name, array in baseline().items()} == out


def test_a_hit_has_about_six_links():
    out = answers("hit_graph", drawn("hit_graph", n=20_000), n=20_000, window=40)
    assert out["degrees"].mean() == pytest.approx(5.9, abs=0.2)


@pytest.mark.parametrize(
    "name", ["hit_table", "hit_graph", "hit_degrees", "dense_to_sparse", "minimum_degree"]
)
def test_baselines_agree_with_the_reference(name):
    for got, expected in baseline_outputs(name):
        np.testing.assert_array_equal(got, expected, strict=True)
