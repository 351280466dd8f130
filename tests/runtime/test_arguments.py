"""Shapes are never guessed, and arguments mean what they say."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelsweep
from kernelsweep.runtime import by_reference

pytestmark = pytest.mark.usefixtures("unchecked")

DECLARATION = """
    import numpy as np
    from kernelsweep import AtMost, Operation

    op = Operation(sizes={{"one": dict(n=40_000)}}, any_alignment=True, {options})
    op.inputs(lambda rng, n: dict(x=rng.standard_normal(n, np.float32)))
    op.reference(y=np.float32)(lambda x, beta=0: dict(y={answer}))

    @op.c("k.c", flags={flags})
    def plain(plan, y, x, n, beta=0):
        plan.launch("k", y, x, n, beta)
"""
POSITIVES = "x[x > 0]", "ALL if (x[i] > 0) *y++ = x[i];"


@pytest.fixture
def declare(project):
    def load(answer, body, options="", beta="float", flags=()):
        declaration = DECLARATION.format(answer=answer, options=options, flags=flags)
        project.write("kernels/o/operation.py", declaration)
        head = f"#define ALL for (long i = 0; i < n; ++i)\ntypedef {beta} number;\n"
        project.write(
            "kernels/o/k.c", f"{head}void k(float* y, float* x, long n, number beta) {{{body}}}"
        )
        return kernelsweep.load("o", project.folder)

    return load


def ones(n):
    return np.ones(n, np.float32)


@pytest.mark.parametrize(
    ("answer", "n", "length"),
    [("np.zeros(x.size // 4096 + 2)", 40_000, 11), ("x[:5000]", 8192, 5000)],
)
def test_an_output_has_the_shape_that_the_reference_gives(declare, answer, n, length):
    kernel = declare(answer, "")
    assert kernel(ones(n)).shape == (length,)
    with pytest.raises(ValueError, match=rf"y has shape \({length},\), not \(2,\)"):
        kernel(ones(n), y=ones(2))


def test_an_output_that_is_too_short_for_the_data_is_refused_on_every_call(declare):
    kernel, memory = declare(*POSITIVES), np.zeros(100, np.float32)
    x = -ones(100)
    x[:10] = 1
    assert kernel(x, y=memory[:10]).tolist() == [1] * 10
    with pytest.raises(ValueError, match=r"y has shape \(100,\), not \(10,\)"):
        kernel(ones(100), y=memory[:10])
    assert not memory[10:].any()


def test_an_output_with_the_stated_room_needs_no_reference(declare, monkeypatch):
    kernel = declare(*POSITIVES, "shapes=lambda n: dict(x=(n,), y=(AtMost(n),))")
    assert kernel(np.float32([1, -1, 2])).tolist() == [1, 2]
    monkeypatch.setattr(by_reference, "output_buffers", None)
    assert kernel(np.float32([3, -1, 4]), y=np.zeros(3, np.float32)).tolist() == [3, 4, 0]


def test_a_run_holds_stated_shapes_against_the_arrays(declare, project):
    declare("x", "ALL y[i] = x[i];", "shapes=lambda n: dict(y=(min(n, 5000),))")
    assert "y is (40000,), not (5000,)" in project.command("try", "o", "--device=cpu", status=2)


@pytest.mark.parametrize("declared", ["float", "double"])
def test_a_number_takes_the_type_that_the_function_declares(declare, declared):
    kernel = declare("x + beta", "ALL y[i] = x[i] + beta;", "defaults=dict(beta=0.0)", declared)
    assert kernel(ones(2), beta=0.5).tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("declared", "beta", "flags", "message"),
    [
        ("int", 0.5, (), "argument 4 of k is declared as 4-byte integer"),
        ("int", 2**31, (), "2147483648 does not fit"),
        ("unsigned", -1, (), "-1 does not fit"),
        ("float", 0.5, ("-s",), "does not say which type 0.5 should have"),
    ],
)
def test_a_number_that_would_change_is_refused(declare, declared, beta, flags, message):
    kernel = declare("x + beta", "", f"defaults=dict(beta={type(beta)()})", declared, flags)
    with pytest.raises(ValueError, match=message):
        kernel(ones(2), beta=beta)


def test_negative_zero_is_not_zero(declare):
    kernel = declare("x * beta", "ALL y[i] = x[i] * beta;", "defaults=dict(beta=1.0)")
    assert [np.signbit(kernel(ones(1), beta=each)[0]) for each in (0.0, -0.0)] == [False, True]


def test_values_outside_a_domain_are_refused_on_a_warm_call_too(declare):
    kernel = declare("x", "ALL y[i] = x[i];", "domains=dict(x=(-9, 9))")
    kernel(ones(2))
    with pytest.raises(ValueError, match=r"x holds 10\.0, but must be from -9 to 9"):
        kernel(10 * ones(2))


def test_threads_share_no_static_array(declare):
    body = "static volatile float w[1 << 18]; ALL w[i] = x[i]; ALL y[i] = w[i];"
    kernel = declare("x", body, "shapes=lambda n: dict(x=(n,), y=(n,))")
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda v: (kernel(v * ones(2**18)) == v).all(), range(200)))


def test_loading_a_kernel_leaves_the_floating_point_mode(declare):
    declare("x", "ALL y[i] = x[i];", flags=("-ffast-math",))(ones(2))
    assert (np.float32([1e-38]) / 4).view(np.uint32)[0]


def test_a_masked_array_is_refused_on_a_warm_call_too():
    loss = kernelsweep.load("l1_loss")
    loss(ones(4), ones(4))
    with pytest.raises(ValueError, match="b is a masked array"):
        loss(ones(4), np.ma.masked_equal(ones(4), 1))


def test_a_column_outside_the_vector_gives_nan_in_its_row():
    ptr, col, room = np.int32([0, 1, 2, 3]), np.int32([1, 2, -1]), np.float32([1, 2, 777])
    y = kernelsweep.load("spmv")(ptr, col, ones(3), room[:2])
    assert np.array_equal(y, [2, np.nan, np.nan], equal_nan=True)


@pytest.mark.parametrize("ptr", [[1, 2, 3, 4], [0, 2, 1, 3], [0, 1, 2, 2**31 - 1]])
def test_row_offsets_that_do_not_rise_through_the_nonzeros_give_nan(ptr):
    y = kernelsweep.load("spmv")(np.int32(ptr), np.int32([0, 1, 0]), ones(3), ones(2))
    assert np.isnan(y).all()


def test_a_filter_of_one_tap_is_a_factor():
    out = kernelsweep.load("separable_filter")(ones((4, 3)), 2 * ones(1), ones(3))
    assert out.tolist() == [[6] * 3] * 2


def test_empty_arrays_give_the_references_answer():
    product = kernelsweep.load("sgemm")
    assert product(ones((3, 0)), ones((0, 2))).tolist() == [[0, 0]] * 3
    assert product(ones((3, 4)), ones((4, 0))).shape == (3, 0)
    assert kernelsweep.load("l1_loss")(ones(0), ones(0), reduction="sum") == 0


def test_a_long_sum_keeps_its_accuracy():
    row = np.random.default_rng(0).standard_normal((1, 2**22), np.float32)
    assert abs(kernelsweep.load("cosine_embedding_loss")(row, 3 * row, ones(1))) < 1e-6
