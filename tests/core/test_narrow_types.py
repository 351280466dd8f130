"""bfloat16 and float8: through the workflow, `load`, input files and scripts."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from projects import Project

import kernelsweep
from kernelsweep.core.dtypes import by_value, widened
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Case, InputFile
from kernelsweep.declaration.problem import make_inputs

torch = pytest.importorskip("torch")

KERNELS = Path(__file__).with_name("narrow")
TYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("narrow"))
    shutil.copytree(KERNELS, project.folder / "kernels")
    project.run(status=1, devices=request.param)
    return project, "cuda" if request.param == "gpu" else "cpu"


def test_right_kernels_pass_and_wrong_ones_fail(run):
    project, device = run
    trials = project.table("trials").query("order >= 0 and config != '{}'")
    assert len(trials) == (8 if device == "cpu" else 6)
    for row in trials.itertuples():
        assert row.status == ("ok" if 2 in json.loads(row.config).values() else "wrong"), row
    limits = project.table("summary").query("implementation == 'tensors'").error_limit
    assert sorted(limits) == [0.016, 0.125, 0.25]


@pytest.mark.parametrize("name", TYPES)
def test_load_takes_tensors_and_arrays(run, name):
    (project, device), dtype = run, getattr(torch, name)
    twice, x = kernelsweep.load("twice", project.folder), torch.arange(4.0, device=device).to(dtype)
    y = torch.empty_like(x)
    assert twice(x, y) is y and y.float().tolist() == [0, 2, 4, 6]
    if device == "cpu":
        found = twice(np.arange(4).astype(name))
        assert (found.dtype, found.tolist()) == (name, [0, 2, 4, 6])


@pytest.mark.parametrize("saved_as", ["own", "float32"])
@pytest.mark.parametrize("name", TYPES)
def test_an_input_file_is_read(tmp_path, name, saved_as):
    values = [0.5, -1.5, 3]
    np.save(tmp_path / "x.npy", np.array(values, name if saved_as == "own" else saved_as))
    case = Case("", dict(n=3, dtype=name), files=(InputFile("x", str(tmp_path / "x.npy"), ""),))
    x = make_inputs(catalogue.load(KERNELS / "twice"), case, 0, np)["x"]
    assert (x.dtype, x.tolist()) == (name, values)


@pytest.mark.parametrize("name", TYPES[1:])
def test_every_float8_widens_exactly(name):
    every = np.arange(256, dtype=np.uint8).view(name)
    np.testing.assert_array_equal(widened(np, every, np.float64), every.astype(np.float64))


@pytest.mark.parametrize("dtype", ["float8_e4m3fnuz", object, "U3", "bfloat", lambda n: "int4"])
def test_another_type_is_refused_by_name(dtype):
    op = kernelsweep.Operation(sizes={"one": dict(n=1)})
    with pytest.raises(
        ValueError, match=r"unknown dtype '(float8_e4m3fnuz|object|str|bfloat|int4)"
    ):
        op.reference(y=dtype)(lambda x: dict(y=x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("convert", [np.asarray, lambda a: torch.tensor(a.astype("f4")).bfloat16()])
def test_a_script_passes_bfloat16(convert):
    x = np.random.default_rng(0).standard_normal(999).astype("bfloat16")
    source = (KERNELS / "twice/twice.c").read_text()
    arguments, answer = [convert(0 * x), convert(x), np.int64(999)], [convert(x + x), None, None]
    call = "twice", source, 999, arguments
    results, env = kernelsweep.tune_kernel(*call, {"FACTOR": [3, 2]}, answer=answer, lang="C")
    assert ["time" in each for each in results] == [False, True]
    written = kernelsweep.run_kernel(*call, env["best_config"], lang="C")[0]
    assert (written == answer[0]).all()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float16", "bfloat16", "float32"])
def test_a_table_of_values_gives_what_the_function_gives(name):
    values = np.random.default_rng(0).standard_normal((300, 300)).astype(name)
    tripled = by_value(lambda x: 3 * x.astype(np.float64), values)
    assert np.array_equal(tripled, 3 * values.astype(np.float64))
