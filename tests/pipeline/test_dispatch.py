"""The target `dispatch` on a C kernel of the user's, and `load` with what it has learnt."""

import json
import shutil

import numpy as np
import pytest
from projects import Project

import kernelsweep
from kernelsweep.runtime import first_use
from kernelsweep.runtime.kernel import LoadedOperation

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(
        sizes={"4k": dict(n=4096)},
        edge_sizes=[dict(n=1), dict(n=7)],
        ranges=dict(n=(1000, 60_000)),
        shapes=lambda n: dict(x=(n,), y=(n,)),
    )
    op.inputs(lambda rng, n: dict(x=rng.standard_normal(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=2 * x))

    @op.c("twice.c", tune=dict(KIND=KINDS), where=lambda n, KIND: KIND != 2 or n % 2 == 0,
          features=lambda n, KIND: dict(odd=n % 2))
    def twice(plan, y, x, n):
        plan.launch("twice", y, x, n)
"""
# Kind 1 suits odd lengths and kind 2 even ones, by far. Kind 3 is quickest, and wrong if long.
SOURCE = """
    void twice(float* y, const float* x, long n) {
        long idle = KIND == 3 ? 0 : KIND && KIND % 2 == n % 2 ? 2 * n : 40 * n;
        for (volatile long i = 0; i < idle; ++i) {}
        for (long i = 0; i < n; ++i) y[KIND == 3 ? i % 8192 : i] = 2 * x[i];
    }
"""


def laid_out(folder, kinds):
    project = Project(folder)
    project.write("kernels/o/operation.py", DECLARATION.replace("KINDS", str(kinds)))
    project.write("kernels/o/twice.c", SOURCE)
    return project


def anew(project, tune=False):
    operation = kernelsweep.load("o", project.folder)._operation
    return LoadedOperation(operation, project.folder, 30, tune)


def ones(n):
    return np.ones(n, np.float32)


@pytest.fixture(scope="module")
def dispatched(tmp_path_factory):
    project = laid_out(tmp_path_factory.mktemp("dispatched"), [0, 1, 2, 3])
    return project, project.run("dispatch", shapes=12, status=1)


@pytest.fixture
def no_process(monkeypatch):
    return lambda: monkeypatch.setattr(first_use, "_answer_to", None)


def test_a_chooser_is_learnt_without_what_is_wrong_and_is_reported(dispatched):
    project, said = dispatched
    shapes, members = project.table("shapes"), project.table("choosers")
    assert sorted(members["config"]) == ['{"KIND": 1}', '{"KIND": 2}']
    assert (len(shapes), shapes["held_out"].sum()) == (12, 3)
    for row in shapes.itertuples():
        assert json.loads(row.config)["KIND"] % 2 == json.loads(row.dimensions)["n"] % 2
    sentence = "A chooser among 2 serves 12 of 12 shapes. On the 3 held out"
    assert sentence in said and "KIND=3: seen at n=" in said
    assert sentence in (project.folder / "reports/operations/o.html").read_text()


def test_load_asks_it_between_the_sizes_also_once_it_is_published(dispatched, tmp_path, no_process):
    own, elsewhere = dispatched[0], laid_out(tmp_path, [0, 1, 2, 3])
    (published := tmp_path / "results/published/cpu").mkdir(parents=True)
    for table in own.folder.glob("results/*.parquet"):
        shutil.copy(table, published)
    no_process()
    assert anew(own).choice(ones(4096)).size == "4k"
    for project, origin in ((own, "measured"), (elsewhere, "published")):
        for n, kind in ((30_001, 1), (30_002, 2)):
            choice = anew(project).choice(ones(n))
            assert (choice.config, choice.origin, choice.is_learnt) == (
                {"KIND": kind},
                origin,
                True,
            )
            assert (anew(project)(ones(n)) == 2).all()


def test_a_recorded_workload_is_tuned_and_stays_in_the_tables(tmp_path, monkeypatch, no_process):
    project = laid_out(tmp_path, [0, 1, 2])
    monkeypatch.setenv("KERNELSWEEP_RECORD", str(tmp_path / "seen"))
    for n in (5001, 5002, 5001):
        anew(project)(ones(n))
    monkeypatch.delenv("KERNELSWEEP_RECORD")
    project.write("config/config.yaml", "overrides: {o: {workload: seen/o.csv}}")
    project.run("dispatch")
    first = project.table("shapes")
    assert sorted(first["size"]) == ["n=5001", "n=5002"]
    project.run("tables", "--forcerun", "measure")
    assert project.table("shapes").equals(first)
    no_process()
    choice = anew(project).choice(ones(5002))
    assert (choice.config, choice.size, choice.is_learnt) == ({"KIND": 2}, "n=5002", False)


def test_load_tunes_a_new_shape_once_and_drops_what_it_finds_wrong(
    tmp_path, monkeypatch, no_process
):
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(tmp_path / "cache"))
    project = laid_out(tmp_path, [3, 0, 1, 2])
    assert anew(project).choice(ones(100)).config == {"KIND": 3}
    assert (anew(project, tune=True)(ones(30_001)) == 2).all()
    assert anew(project).choice(ones(100)).config == {"KIND": 0}
    no_process()
    for tune in (True, False):
        choice = anew(project, tune).choice(ones(30_001))
        assert (choice.config, choice.origin) == ({"KIND": 1}, "tuned")
