"""`load` on tensors that are more than their memory."""

import pytest

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

import kernelsweep  # noqa: E402
import kernelsweep.torch as ours  # noqa: E402


def faked(add, a):
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode() as mode:
        add(mode.from_tensor(a), mode.from_tensor(a))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda add, a: add(a, a.clone().requires_grad_()), "b requires a gradient"),
        (lambda add, a: add(a, torch._neg_view(a)), "b is lazily conjugated or negated"),
        (lambda add, a: make_fx(lambda x: add(x, x))(a), "a is being traced"),
        (lambda add, a: make_fx(ours.L1Loss())(a, a), "a is being traced"),
        (lambda add, a: torch.jit.trace(lambda x: add(x, x), a), "a is being traced"),
        (lambda add, a: torch.vmap(add)(a[None], a[None]), "a has no memory of its own"),
        (faked, "fake"),
    ],
)
def test_it_is_refused_on_a_warm_call_too(attempt, message):
    add, a = kernelsweep.load("vector_add"), torch.ones(4)
    add(a, a), ours.L1Loss()(a, a)
    with pytest.raises(ValueError, match=message):
        attempt(add, a)


def test_a_parameter_is_taken_while_gradients_are_off():
    add, a = kernelsweep.load("vector_add"), torch.nn.Parameter(torch.ones(4))
    with torch.no_grad(), torch.device("cpu"):
        assert add(a, a).tolist() == [2] * 4
    with pytest.raises(ValueError, match="requires a gradient"):
        add(a, a)


def test_autograd_learns_of_a_write():
    weight, c = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * c).sum()
    kernelsweep.load("vector_add")(torch.ones(4), torch.ones(4), c=c)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_empty_tensors_give_the_references_answer():
    assert kernelsweep.load("sgemm")(torch.ones(2, 0), torch.ones(0, 1)).tolist() == [[0], [0]]
