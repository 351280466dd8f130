"""`kernelsweep.load` on NumPy arrays, which runs the C implementations."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import kernelsweep
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.errors import InputError
from kernelsweep.core.machine import cpu_name, this_cpu
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.results.tables import write_table
from kernelsweep.runtime.libraries import describe_array
from kernelsweep.runtime.on_cpu import cpu
from kernelsweep.runtime.standings import Standings
from kernelsweep.search.auto import published_winners

NAMES = catalogue.operation_names(SHIPPED / "kernels")
IN_C = [
    name
    for name in NAMES
    for operation in [catalogue.load(SHIPPED / "kernels" / name)]
    if any(each.language == "c" for each in operation.implementations.values())
]

# The result shows which configuration ran.
MARK = """
    import numpy as np
    from kernelsweep import Operation

    sizes = {"small": dict(n=100), "large": dict(n=10_000)}
    op = Operation(sizes=sizes, limit=0.01, domains=dict(x=(1e3, 1e4)))

    @op.inputs
    def inputs(rng, n):
        return dict(x=rng.uniform(1e3, 1e4, n).astype(np.float32))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=x + 1)

    @op.c("mark.c", tune=dict(MARK=[1, 2]))
    def plain(plan, x, y, n):
        plan.launch("mark", y, x, n)

    @op.c("mark.c", tune=dict(MARK=[3, 4, 5]), where=lambda MARK, n: MARK != 4 or n % 4 == 0)
    def fast(plan, x, y, n):
        plan.require(n % 2 == 0, "n must be even")
        plan.launch("mark", y, x, n)
"""
MARK_C = "void mark(float* y, float* x, long n) { while (n--) y[n] = x[n] + MARK; }"

# In place, with one output sized by the data and one by the configuration.
SIFT = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"large": dict(h=2**13, w=2**13, cut=0.5)}, defaults=dict(RUN=4))

    @op.inputs
    def inputs(rng, h, w):
        return dict(x=rng.random(h * w, np.float32), border=np.zeros((h + 2, 3), np.int32))

    @op.reference(x=np.float32, where=np.int64, counts=np.int32)
    def reference(x, cut, RUN):
        counts = np.add.reduceat(x > cut, range(0, len(x), RUN), dtype=np.int32)
        return dict(x=-x, where=np.flatnonzero(x > cut), counts=counts)

    @op.c("sift.c", tune=dict(RUN=[4, 8]))
    def plain(plan, x, where, counts, cut):
        plan.zero(counts)
        plan.launch("sift", x, where, counts, x.size, cut)
"""
SIFT_C = """
    void sift(float* x, long* where, int* counts, long n, double cut) {
        for (long i = 0; i < n; ++i) {
            if (x[i] > cut) *where++ = i, ++counts[i / RUN];
            x[i] = -x[i];
        }
    }
"""


@pytest.fixture
def marked(project, unchecked):
    project.write("kernels/mark/operation.py", MARK)
    project.write("kernels/mark/mark.c", MARK_C)
    return project


def record(folder, *rows, name=None, label="box"):
    """Each row is (n, implementation, MARK, microseconds or a status)."""
    device = dict(device=label, origin="measured")
    write_table(
        folder / "environment.parquet", "environment", [dict(device, name=name or cpu_name())]
    )
    summary = [
        dict(device, operation="mark", kind="kernel", implementation=implementation, size=str(n))
        | dict(fingerprint="{}", message="")
        | dict(dimensions=json.dumps(dict(n=n)), config=json.dumps(dict(MARK=mark)))
        | (dict(status=time) if isinstance(time, str) else dict(status="ok", time_us=time))
        for n, implementation, mark, time in rows
    ]
    write_table(folder / "summary.parquet", "summary", summary)


def thousands(n):
    return np.full(n, 1000, np.float32)


def marks(project, *sizes):
    kernel = kernelsweep.load("mark", project.folder)
    return [int(kernel(thousands(n))[-1]) - 1000 for n in sizes]


def test_importing_the_package_loads_nothing_for_applications():
    code = "import sys, kernelsweep; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"kernelsweep.runtime", "pandas", "torch", "cupy"} & set(loaded)


@pytest.mark.parametrize("name", NAMES)
def test_dimensions_follow_from_the_arrays(name, examples):
    example, kernel = examples(name)[1], kernelsweep.load(name)
    given = {key: describe_array(key, array) for key, array in example.inputs.items()}
    match = kernel.matcher.match(given, example.keywords(kernel))
    for dimension in kernel.matcher.used & example.case.dimensions.keys():
        assert match.dimensions[dimension] == example.case.dimensions[dimension]


@pytest.mark.parametrize("name", IN_C)
def test_shipped_operations_give_the_reference(name, examples):
    kernel = kernelsweep.load(name)
    for example in examples(name)[:3]:
        arrays = {key: array.copy() for key, array in example.inputs.items()}
        arguments = arrays | example.keywords(kernel)
        example.check(kernel.choice(**arguments), kernel(**arguments))


def test_without_results_the_last_valid_implementation_runs_its_default(marked):
    assert marks(marked, 8, 7) == [3, 1]


def test_the_nearest_valid_winner_runs(marked):
    rows = (100, "plain", 2, 1.0), (100, "fast", 5, 2.0), (10_000, "fast", 4, 3.0)
    record(marked.folder / "results", *rows, (10_000, "plain", 1, 4.0))
    assert marks(marked, 4, 900, 1100, 10**6) == [2, 2, 4, 4]
    assert marks(marked, 10_002, 10_001) == [2, 2]  # by `where`, and by `plan.require`


def test_the_runner_up_of_a_winner_that_is_no_longer_offered_has_no_precedence(marked):
    rows = (100, "fast", 5, 1.0), (100, "plain", 2, 9.0), (10_000, "fast", 4, 3.0)
    record(marked.folder / "results", *rows)
    operation = catalogue.load(marked.folder / "kernels/mark")
    plain, fast = operation.implementations["plain"], operation.implementations["fast"]
    narrowed = replace(fast, where=lambda MARK: MARK != 5)
    standings = Standings(operation, cpu().device, marked.folder)
    assert len(list(standings.measured_at([plain, fast], dict(n=100), {}))) == 2
    assert not list(standings.measured_at([plain, narrowed], dict(n=100), {}))
    assert next(standings.choices([plain, narrowed], dict(n=100), {})).config == dict(MARK=4)


def test_own_results_come_before_published_ones_and_other_devices_do_not_count(marked):
    results = marked.folder / "results"
    record(results / "published/one", (100, "fast", 5, 1.0))
    record(results / "published/other", (100, "plain", 2, 0.1), name="Another CPU")
    assert marks(marked, 100, 101) == [5, 1]
    record(results, (10_000, "fast", 4, 9.0))
    assert marks(marked, 100, 102) == [4, 5]
    choice = kernelsweep.load("mark", marked.folder).choice(thousands(102))
    assert (choice.implementation, choice.origin, choice.size) == ("fast", "published", "100")


def test_a_published_summary_alone_is_matched_by_its_label(marked, monkeypatch):
    published = marked.folder / "results/published"
    record(published / "mine", (100, "fast", 5, 1.0), label=this_cpu().label)
    record(published / "other", (100, "fast", 4, 0.1), label="cpu-another-model")
    for environment in published.glob("*/environment.parquet"):
        environment.unlink()
    assert marks(marked, 100) == [5]
    monkeypatch.chdir(marked.folder)
    opening = published_winners("mark", "fast", "cpu-another-model", dict(n=100))
    assert opening == [dict(MARK=4), dict(MARK=5)]


@pytest.mark.parametrize(("capability", "origin"), [(90, "related"), (80, "default")])
def test_a_winner_of_the_same_architecture_is_a_guess_that_vouches_for_nothing(
    marked, capability, origin
):
    record(folder := marked.folder / "results/published/other", (100, "fast", 5, 1.0))
    other = dict(device="box", name="Another GPU", kind="gpu", capability=capability)
    write_table(folder / "environment.parquet", "environment", [other])
    operation = catalogue.load(marked.folder / "kernels/mark")
    standings = Standings(operation, replace(COMPILE_TARGETS[1], capability=90), marked.folder)
    first = next(standings.choices([operation.implementations["fast"]], dict(n=100), {}))
    assert (first.origin, standings.vouch_for(first)) == (origin, False)


def test_winners_are_read_without_pandas():
    code = (
        "import sys; from kernelsweep.search.auto import published_winners;"
        "print(len(published_winners('vector_add', 'plain', '', {})), 'pandas' in sys.modules)"
    )
    count, loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert int(count) > 0 and loaded == "False"


def test_another_table_in_place_of_a_summary_is_named(marked):
    write_table(marked.folder / "results/summary.parquet", "checks", [])
    with pytest.raises(InputError, match=r"summary\.parquet is not a summary table"):
        marks(marked, 100)


def test_an_implementation_found_faulty_is_no_fallback(marked):
    record(marked.folder / "results", (100, "fast", 3, "wrong"))
    assert marks(marked, 100) == [1]


def test_the_tables_of_a_real_run_are_read(marked):
    marked.run("tables", suite="smoke")
    rows = marked.table("summary")
    winner = rows.loc[rows["time_us"].idxmin()]
    assert marks(marked, 100) == [json.loads(winner["config"])["MARK"]]
    assert kernelsweep.load("mark", marked.folder).choice(thousands(100)).origin == "measured"


def test_outputs_in_place_and_sized_by_data_or_configuration(project, unchecked):
    project.write("kernels/sift/operation.py", SIFT)
    project.write("kernels/sift/sift.c", SIFT_C)
    sift, border = kernelsweep.load("sift", project.folder), np.zeros((4, 3), np.int32)
    for cut, wanted in ((6.5, [7, 8, 9]), (8, [9])):
        x = np.arange(10, dtype=np.float32)
        result = sift(x, border, cut=cut)
        assert result.x is x and x[3] == -3 and result.where.tolist() == wanted
    assert sift(-x, border, cut=2).counts.tolist() == [1, 4, 2]
    assert sift(x + 9, border, cut=2).where.tolist() == list(range(7))
    assert sift(-x, border, cut=2, RUN=8).counts.tolist() == [5, 2]
    with pytest.raises(ValueError, match="do not tell cut"):
        sift(x, border)
    with pytest.raises(ValueError, match=r"no w gives x shape \(9,\)"):
        sift(x[:9], border, cut=2)
    with pytest.raises(ValueError, match=r"counts has shape \(3,\), not \(2,\)"):
        sift(x, border, counts=np.zeros(2, np.int32), cut=2)


def test_declared_shapes_are_held_against_the_arrays_that_are_made(marked):
    lying = MARK.replace("limit=0.01", "shapes=lambda n: dict(y=(n - 1,))")
    marked.write("kernels/mark/operation.py", lying)
    with pytest.raises(Exception, match=r"operation.py, line 6: y is \(12,\), not \(11,\)"):
        marks(marked, 8)


def test_an_operation_whose_reference_is_a_kernel(marked):
    start, end = MARK.index("    @op.reference"), MARK.index("    @op.c")
    reference = "    op.reference_kernel(plain, y=np.float32)(lambda n: dict(y=n))"
    marked.write("kernels/mark/operation.py", MARK[:start] + MARK[end:] + "\n" + reference)
    assert marks(marked, 8, 7) == [3, 1]


def test_an_operation_in_opencl_alone_runs_on_copies(marked):
    pytest.importorskip("pyopencl")
    declaration = MARK.partition("    @op.c")[0] + (
        '    op.opencl("add.cl")(lambda plan, x, y, n: plan.launch("add", y, x, grid=n))'
    )
    marked.write("kernels/mark/operation.py", declaration)
    source = "kernel void add(global float* y, global float* x) { y[{i}] = x[{i}] + 7; }"
    marked.write("kernels/mark/add.cl", source.replace("{i}", "get_global_id(0)"))
    assert marks(marked, 5) == [7]


def test_the_applications_random_state_is_left_alone(marked):
    def draws(work):
        random.seed(1), np.random.seed(1), work()
        return random.random(), np.random.random()

    assert draws(lambda: marks(marked, 8)) == draws(lambda: None)


def test_outputs_may_be_passed_and_threads_may_call_at_once():
    add, a = kernelsweep.load("Vector-Add"), np.arange(1001, dtype=np.float32)
    out = np.zeros((16, 1001), np.float32)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: add(a, a * row, c=out[row]), range(16)))
    assert np.array_equal(out, a * np.arange(1, 17)[:, None])


A = np.ones((4, 4), np.float32)
FROZEN = np.broadcast_to(np.ones((4, 4), np.float32), (4, 4))


@pytest.mark.parametrize(
    ("name", "arrays", "named", "message"),
    [
        ("sgem", (), {}, "did you mean 'sgemm'"),
        ("sgemm", (A, A.astype(float)), {}, "b must have dtype float32, not float64"),
        ("sgemm", (A, A[:3]), {}, r"k=4, b has shape \(4, 4\), not \(3, 4\)"),
        ("sgemm", (A, A[0]), {}, "b must be 2-dimensional"),
        ("sgemm", (A, A.T), {}, "b must be contiguous"),
        ("sgemm", (A, [[1.0]]), {}, "b must be an array .* not list"),
        ("sgemm", (A,), {}, "b is missing"),
        ("sgemm", (A, A, A, A), {}, "too many"),
        ("sgemm", (A, A), dict(a=A), "a is passed both"),
        ("sgemm", (A, A), dict(c=A), "c is written, so it cannot overlap a"),
        ("sgemm", (A, A), dict(c=FROZEN), "read-only"),
        ("sgemm", (A, A), dict(c=A[:2].copy()), r"c has shape \(4, 4\), not \(2, 4\)"),
        ("sgemm", (A, A), dict(m=5), r"a has shape \(5, 4\)"),
        ("sgemm", (A, A), dict(m=4.5), "m must be an integer"),
        ("sgemm", (A, A), dict(spread=3), "only says how test inputs are drawn"),
        ("l1_loss", (A[0], A[1]), dict(reduction="none"), "unknown reduction 'none'"),
        ("l1_loss", (A[0], A[1]), dict(reducton="sum"), "did you mean 'reduction'"),
        ("gemm_fp16", (A.astype("e"), A.astype("e"), A[0, :1]), {}, "on the CPU"),
    ],
)
def test_a_wrong_call_is_refused(name, arrays, named, message):
    kernelsweep.load("sgemm")(A, A)  # so that a warm call is there to be mistaken for it
    with pytest.raises(ValueError, match=message):
        kernelsweep.load(name)(*arrays, **named)
