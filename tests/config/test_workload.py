"""The shapes that `dispatch` learns from: a workload as people save it, and declared ranges."""

import numpy as np
import pytest

from kernelsweep import Operation
from kernelsweep.config.settings import read_settings
from kernelsweep.config.workload import workload_of
from kernelsweep.core.errors import InputError
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.ranges import draw

SIZES = {"one": dict(m=4, n=8)}
BOTH = [dict(mode="sum", m=1000, n=2), dict(mode="max", m=3, n=4)]


def read(workload):
    operation = Operation(sizes=SIZES, edge_sizes=BOTH, defaults=dict(mode="sum"))
    operation.name = "o"
    return workload_of(read_settings({"overrides": {"o": {"workload": workload}}}), operation)


@pytest.mark.parametrize(
    "content",
    [
        b"m,n,mode\n1000,2,\n3,4,max\n1000,2,sum\nm,n,mode\n",
        b'\xef\xbb\xbf\r\nMode; N ;M;\r\n;2;1e3;\r\n;;;\r\n"max"; 4; 3',
        "m\tn\tmode\r1000\t2\r3\t2**2\tMax\r".encode("utf-16"),
    ],
)
def test_a_file_reads_like_a_list_in_the_config(tmp_path, content):
    (path := tmp_path / "my shapes.csv").write_bytes(content)
    assert read(str(path)) == read([dict(m=1000, n=2), dict(m=3, n=4, mode="max")]) == BOTH


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",,", "it is empty"),
        ("m,k\n1,2", "unknown dimension 'k'"),
        ("m,n,m\n1,2,3", "twice"),
        ("m,n\n1,2\n1,000,2", "line 3 has more cells"),
        ("m,n\n1,2\n\n1,many", "line 4: n"),
        ("m,n,mode\n1,2,maxi", "line 2: unknown mode 'maxi'"),
        ("m;n\n1;32.000", "may be 32 or 32000"),
        ("m\n1", "it also needs n"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (path := tmp_path / "shapes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(str(path))


@pytest.mark.parametrize(
    ("change", "cause"), [(dict(height=2), "result is empty"), (dict(stride=0), "no shapes")]
)
def test_a_shape_with_nothing_to_compute_is_refused(change, cause):
    operation = catalogue.load(SHIPPED / "kernels/conv2d_fp16")
    shape = operation.cases("default", "gpu")[0].dimensions | dict(padding=0)

    def shapes(typed):
        overrides = {operation.name: {"workload": [typed]}}
        return workload_of(read_settings({"overrides": overrides}), operation)

    assert shapes(shape) == [shape]
    with pytest.raises(InputError, match=cause):
        shapes(shape | change)


@pytest.mark.parametrize("ranges", [dict(k=(1, 2)), dict(m=(0, 2)), dict(m=[]), dict(m=4), [1]])
def test_ranges_are_checked_with_the_declaration(ranges):
    with pytest.raises(ValueError, match="ranges"):
        Operation(sizes=SIZES, ranges=ranges)


def test_draws_reach_both_ends_and_each_doubling_alike():
    rng, ranges = (
        np.random.default_rng(0),
        dict(m=(1, 4), n=range(8, 2**20 + 1, 8), mode=["a", "b"]),
    )
    shapes = [draw(ranges, ranges, rng, None) for _ in range(1000)]
    assert {(each["m"], each["mode"]) for each in shapes} == {
        (m, mode) for m in (1, 2, 3, 4) for mode in "ab"
    }
    assert all(each["n"] in ranges["n"] for each in shapes)
    assert 2**11 < np.median([each["n"] for each in shapes]) < 2**12
