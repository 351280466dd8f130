"""Sizes, spaces and inputs from the config, and the warning about unused parameters."""

import json
from pathlib import Path

import numpy as np
import pytest

from kernelsweep.config.overrides import load_overridden
from kernelsweep.config.settings import read_settings
from kernelsweep.core.errors import InputError
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.problem import make_inputs
from kernelsweep.declaration.space import configurations
from kernelsweep.declaration.validation import warn_of_unused

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(
        sizes={"square": dict(h=64, w=64)},
        smoke_sizes={"tiny": dict(h=8, w=8)},
        edge_sizes=[dict(h=1, w=3), dict(h=5, w=2)],
        defaults=dict(factor=0.5, flip=False),
    )

    @op.inputs
    def inputs(rng, h, w):
        picks = np.arange(h + 1, dtype=np.int8)
        return dict(x=rng.random((h, w), np.float32), picks=picks, pair=np.ones(2 * h))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=x)

    @op.c("a.c", tune=dict(TILE=[1, 2], SIDE=[1], MACRO=[1], NAMED=[1], NOTED=[1]))
    def first(plan, y, x, TILE, SIDE, NAMED):
        plan.launch("a", y, x, TILE, *[SIDE for _ in "a"])

    @op.c("a.c", tune=dict(TILE=[4]), where=lambda TILE, w: TILE <= w)
    def second(plan, y, x, TILE):
        plan.launch("a", y, x, TILE)
"""


@pytest.fixture
def overridden(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("kernels/op/operation.py", DECLARATION)
    project.write("kernels/op/a.c", "// NOTED\nint a = MACRO;")
    return lambda **own: load_overridden(read_settings({"overrides": {"op": own}}), "op")


def sizes_of(operation, suite="default", kind="gpu"):
    return {c.label: (c.dimensions["h"], c.dimensions["w"]) for c in operation.cases(suite, kind)}


@pytest.mark.parametrize(
    ("typed", "sizes"),
    [
        ({"a": {"h": "1e6", "W": "2**20"}, "tiny": None}, {"a": (10**6, 2**20), "tiny": (8, 8)}),
        (["Square", {"h": 1e3, "w": "1_000"}], {"square": (64, 64), "h=1000, w=1000": (1000,) * 2}),
        ({"h": [1, 2], "w": 3}, {"h=1, w=3": (1, 3), "h=2, w=3": (2, 3)}),
    ],
)
def test_sizes_hold_in_every_suite(overridden, typed, sizes):
    operation = overridden(sizes=typed)
    assert sizes_of(operation) == sizes_of(operation, "smoke", "cpu") == sizes
    assert all(type(c.dimensions["h"]) is int for c in operation.cases("full", "gpu"))
    assert sizes_of(overridden()) == {"square": (64, 64)}


def test_spaces_for_all_implementations_and_for_one(overridden):
    operation = overridden(tune={"TILE": "range(2, 7, 2)", "first": {"side": ["2**3", 9.0]}})
    first, second = operation.implementations.values()
    assert first.tune["TILE"] == second.tune["TILE"] == [2, 4, 6]
    assert repr(first.tune["SIDE"]) == "[8, 9]"


def t1(values, condition):
    parameters = [
        {"Name": "TILE", "Type": "int", "Values": values, "Default": 2},
        {"Name": "MACRO", "Type": "string", "Values": "['a', 'b']"},
    ]
    space = {"TuningParameters": parameters, "Conditions": [{"Expression": condition}]}
    return json.dumps({"ConfigurationSpace": space})


def test_a_t1_space_keeps_the_declared_restriction(overridden, project):
    project.write("t1.json", t1("[2**i for i in range(4)]", "MACRO == 'a' or TILE > 2"))
    second = overridden(tune={"second": "t1.json"}).implementations["second"]
    configs = [tuple(config.values()) for config in configurations(second, {"w": 4})]
    assert configs == [(2, "a"), (1, "a"), (4, "a"), (4, "b")]


@pytest.mark.parametrize("place", ["values", "condition"])
def test_a_t1_file_runs_no_code(overridden, project, place):
    texts = {"values": "[1]", "condition": "1"} | {place: "[open('made', 'w')]"}
    project.write("t1.json", t1(**texts))
    with pytest.raises(InputError, match="is not allowed"):
        overridden(tune={"second": "t1.json"})
    assert not (project.folder / "made").exists()


def test_files_give_the_size_and_take_the_declared_type(overridden):
    x = np.asfortranarray(np.arange(12, dtype=">f8").reshape(3, 4))
    np.savez_compressed("mine.npz", x=x)
    operation = overridden(inputs="mine.npz")
    assert sizes_of(operation) == {"mine": (3, 4)}
    made = make_inputs(operation, operation.cases("smoke", "cpu")[0], 0, np)
    assert made["x"].dtype == np.float32 and made["x"].flags.c_contiguous
    assert (made["x"] == x).all() and made["picks"].tolist() == [0, 1, 2, 3]


def test_a_file_for_each_size(overridden):
    for rows in (1, 2):
        np.save(f"x-{rows}.npy", np.full((rows, 2), rows))
    sizes = {str(rows): {"h": rows, "w": 2} for rows in (1, 2)}
    operation = overridden(sizes=sizes, inputs={"x": "x-{size}.npy"})
    cases = operation.cases("default", "gpu")
    assert [make_inputs(operation, case, 0, np)["x"].sum() for case in cases] == [2, 8]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (dict(sizes={"a": {"h": 1}}), "sizes: a: it also needs w"),
        (dict(sizes={"a": {"h": 1, "w": 2, "facter": 1}}), "did you mean 'factor'"),
        (dict(sizes={"a": {"h": 1.5, "w": 2}}), "h: 1.5 is not a 64-bit integer"),
        (dict(sizes={"a": {"h": -1, "w": 2}}), "-1 is negative"),
        (dict(sizes={"a": {"h": "4k", "w": 2}}), "such as 1e6"),
        (dict(sizes={"a": {"h": 1, "w": 2, "flip": "maybe"}}), "neither true nor false"),
        (dict(sizes=["squar"]), "did you mean 'square'"),
        (dict(tune={"frist": {}}), "did you mean 'first'"),
        (dict(tune={"first": {"TILES": [1]}}), "did you mean 'TILE'"),
        (dict(tune={"TILE": []}), "at least one value"),
        (dict(tune={"first": "absent.json"}), "absent.json: does not exist"),
        (dict(inputs={"x": "absent.npy"}), "absent.npy: does not exist"),
        (dict(inputs={"x": "kernels/op/a.c"}), "not a .npy or .npz file"),
        (dict(inputs={"pick": "wide.npy"}), "did you mean 'picks'"),
        (dict(inputs={"x": "wide.npy"}), "array of 2 axes"),
        (dict(inputs={"x": "objects.npy"}), "holds object"),
        (dict(inputs={"x": "objects.npz"}), "holds object"),
        (dict(inputs={"x": "cut.npy"}), "cut.npy: .* damaged"),
        (dict(inputs={"picks": "x.npy"}), "holds float64, but the operation takes int8"),
        (dict(inputs={"x": "x.npy"}, sizes=["tiny"]), "so h=2, but the size tiny has h=8"),
        (dict(inputs={"x": "x.npy", "picks": "wide.npy"}), "holds 300, which does not fit int8"),
        (dict(inputs={"x": "tiny.npy"}), "holds 1e-50, which does not fit float32"),
        (dict(inputs={"x": "x.npy", "picks": "short.npy"}), "so h=0, but the size x.short has h=2"),
        (dict(inputs={"x": "x.npy", "pair": "short.npy"}), r"shape \(1,\), .* needs \(4,\)"),
    ],
)
def test_mistakes_are_named(overridden, own, message):
    np.save("x.npy", np.ones((2, 2)))
    np.save("tiny.npy", np.full((2, 2), 1e-50))
    np.save("wide.npy", [1, 300, 2])
    np.save("short.npy", [1])
    np.save("objects.npy", np.array([[None]]))
    np.savez("objects.npz", x=np.array([[None]]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    with pytest.raises(InputError, match=message):
        operation = overridden(**own)
        make_inputs(operation, operation.cases("default", "gpu")[0], 0, np)


def test_parameters_that_are_only_named_or_in_a_comment_get_a_warning(overridden, capsys):
    warn_of_unused(overridden())
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == ["NAMED", "NOTED"]


def test_no_shipped_parameter_is_unused(capsys):
    for name in catalogue.operation_names(SHIPPED / "kernels"):
        warn_of_unused(catalogue.load(SHIPPED / "kernels" / name))
    assert capsys.readouterr().err == ""
