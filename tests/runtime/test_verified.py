"""`load` runs a configuration only if it has passed the check, and has never been seen wrong."""

import numpy as np
import pytest

import kernelsweep
from kernelsweep.runtime import first_use
from kernelsweep.runtime.kernel import LoadedOperation

DOUBLING = """
    import numpy as np
    from kernelsweep import Operation
    from .factor import FACTOR

    sizes = {"small": dict(n=64), "large": dict(n=70_000)}
    op = Operation(sizes=sizes, shapes=lambda n: dict(x=(n,), y=(n,)))
    op.inputs(lambda rng, n: dict(x=rng.standard_normal(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=FACTOR * x))

    @op.c("plain.c")
    def plain(plan, y, x, n):
        plan.launch("twice", y, x, n)

    @op.c("fast.c")
    def fast(plan, y, x, n):
        plan.launch("twice", y, x, n)
"""
SOURCE = "void twice(float* y, float* x, long n) { for (long i = 0; i < n; ++i) %s; }"
RIGHT, WRONG_IF_LONG = "y[i] = 2 * x[i]", "y[(unsigned short)i] = 2 * x[i]"
SHORT, LONG = np.ones(8, np.float32), np.ones(66_000, np.float32)

CHOICE = "import kernelsweep, numpy; print(kernelsweep.load('o').choice(numpy.ones(8, 'f')))"


@pytest.fixture
def doubling(project, monkeypatch):
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(project.folder / "cache"))
    project.write("kernels/o/operation.py", DOUBLING)
    project.write("kernels/o/factor.py", "FACTOR = 2")
    project.write("kernels/o/plain.c", SOURCE % RIGHT)
    project.write("kernels/o/fast.c", SOURCE % WRONG_IF_LONG)
    return project


@pytest.fixture
def examined(monkeypatch):
    """The implementations that have been checked on first use."""
    names, examine = [], first_use._examined

    def noting(request):
        names.append(request.choice.implementation)
        return examine(request)

    monkeypatch.setattr(first_use, "_examined", noting)
    return names


def anew(project):
    """As another program would load it, which knows only what is on disk."""
    return LoadedOperation(kernelsweep.load("o", project.folder)._operation, project.folder, 30)


def test_a_first_use_is_checked_once_and_its_fault_is_remembered(doubling, examined):
    assert (anew(doubling)(LONG) == 2).all()
    assert anew(doubling).choice(SHORT).implementation == "plain"
    assert examined == ["fast", "plain"]


def test_a_verdict_ends_with_a_module_that_the_reference_read(doubling):
    assert "'fast'" in doubling.python(CHOICE)
    doubling.write("kernels/o/factor.py", "FACTOR = 3")
    said = doubling.python(CHOICE, status=1)
    assert "no configuration is right" in said and "elements are wrong" in said


def test_results_vouch_for_a_winner_until_its_source_changes(doubling, examined):
    doubling.run("tables", status=1)
    assert anew(doubling).choice(SHORT).origin == "measured"
    assert (anew(doubling)(LONG) == 2).all()
    for table in (doubling.folder / "results").glob("*.parquet"):
        table.rename(table.with_suffix(".aside"))
    assert not examined
    assert anew(doubling).choice(SHORT).implementation == "plain"  # the store has the fault
    assert examined == ["plain"]

    for table in (doubling.folder / "results").glob("*.aside"):
        table.rename(table.with_suffix(".parquet"))
    doubling.write("kernels/o/plain.c", SOURCE % "y[i] = 3 * x[i]")
    said = doubling.python(CHOICE, status=1)
    assert "plain: wrong: at small" in said and "fast: wrong at large" in said


def test_a_published_winner_runs_without_a_check(doubling, examined):
    doubling.write("kernels/o/fast.c", SOURCE % RIGHT)
    doubling.run("tables", sizes="small")
    results = (doubling.folder / "results").rename(doubling.folder / "run")
    (published := doubling.folder / "results/published/box").mkdir(parents=True)
    for table in results.glob("*.parquet"):
        table.rename(published / table.name)
    assert (anew(doubling).choice(SHORT).origin, examined) == ("published", [])


def test_a_kernel_that_crashes_does_not_take_the_caller_with_it(doubling):
    doubling.write("kernels/o/fast.c", SOURCE % "*(volatile float*)16 = 0")
    assert anew(doubling)(SHORT).tolist() == [2] * 8


SHORT_AT_AN_EDGE = """
    import os
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes=dict(one=dict(n=64)), edge_sizes=[dict(n=3)])
    op.inputs(lambda rng, n: dict(x=rng.standard_normal(n, np.float32)))

    @op.reference(y=np.float32)
    def reference(x):
        if x.size == 3 and "SHORT" in os.environ:
            raise MemoryError
        return dict(y=2 * x)

    @op.c("twice.c")
    def plain(plan, y, x, n):
        plan.launch("twice", y, x, n)
"""


def test_a_check_that_lacked_memory_is_no_pass_and_is_not_remembered(project, monkeypatch):
    project.write("kernels/short/operation.py", SHORT_AT_AN_EDGE)
    source = "void twice(float* y, float* x, long n) { while (n--) y[n] = 2 * x[n]; }"
    project.write("kernels/short/twice.c", source)
    monkeypatch.setenv("KERNELSWEEP_CACHE", str(project.folder / "cache"))
    call = "import kernelsweep, numpy; print(kernelsweep.load('short')(numpy.ones(2, 'f4')))"
    monkeypatch.setenv("SHORT", "1")
    assert "out of memory" in project.python(call, status=1)
    monkeypatch.delenv("SHORT")
    assert "[2. 2.]" in project.python(call)
