"""A user's operation as an operator of `torch.library`."""

import pytest
from projects import Project

torch = pytest.importorskip("torch")

import kernelsweep.torch as ours  # noqa: E402
from kernelsweep.runtime import first_use  # noqa: E402

HEAD = """
    import numpy as np
    from kernelsweep import Operation
"""
OPERATIONS = {
    "weigh": """
    op = Operation(
        sizes={"s": dict(m=3, n=4)},
        defaults=dict(factor=2.0),
        shapes=lambda m, n: dict(x=(m, n), w=(n,), y=(m,)),
    )
    op.inputs(lambda rng, m, n: dict(x=rng.random((m, n), "f4"), w=rng.random(n, "f4")))
    op.reference(y=np.float32)(lambda x, w, factor: dict(y=factor * x @ w))

    @op.python
    def plain(x, w, factor):
        return factor * x @ w
    """,
    "weigh_grad": """
    op = Operation(
        sizes={"s": dict(m=3, n=4)},
        defaults=dict(factor=1.0),
        shapes=lambda m, n: dict(g=(m,), w=(n,), dx=(m, n)),
    )
    op.inputs(lambda rng, m, n: dict(g=rng.random(m, "f4"), w=rng.random(n, "f4")))
    op.reference(dx=np.float32)(lambda g, w, factor: dict(dx=factor * g[:, None] * w))

    @op.python
    def plain(g, w, factor):
        return factor * g[:, None] * w
    """,
    "count": """
    op = Operation(sizes={"s": dict(n=4)})
    op.inputs(lambda rng, n: dict(x=rng.random(n, "f4")))
    op.reference(x=np.float32, ends=np.float32)(lambda x: dict(x=x + 1, ends=x[::3]))

    @op.python
    def plain(x, ends):
        ends[:] = x[::3]
        x += 1
    """,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("operators"))
    for name, text in OPERATIONS.items():
        project.write(f"kernels/{name}/operation.py", HEAD + text)
    return project.folder


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    monkeypatch.setattr(first_use.Verdicts, "objection", lambda *_: None)


def test_it_passes_opcheck(folder):
    weigh, x = ours.operator("weigh", "weigh_grad", folder), torch.rand(7, 5).t()
    assert weigh is ours.operator("weigh", "weigh_grad", folder)
    checks = torch.library.opcheck(weigh, (x.requires_grad_(), torch.rand(7)), dict(factor=3.0))
    checks |= torch.library.opcheck(ours.operator("count", project=folder), (torch.rand(50),))
    assert set(checks.values()) == {"SUCCESS"}


def test_one_graph_serves_all_shapes_forward_and_backward(folder):
    weigh, graphs = ours.operator("weigh", "weigh_grad", folder), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(
        lambda x, w: weigh(x, w).square().sum(), fullgraph=True, dynamic=True, backend=backend
    )
    for m, n in ((3, 5), (20, 9), (6, 31)):
        x, w = torch.rand(m, n, requires_grad=True), torch.rand(n)
        wanted = (2 * x @ w).square().sum()
        gradients = (torch.autograd.grad(loss, x) for loss in (compiled(x, w), wanted))
        torch.testing.assert_close(*gradients)
    assert len(graphs) == 1


def test_autocast_gives_it_the_type_that_it_takes(folder):
    weigh, x = ours.operator("weigh", "weigh_grad", folder), torch.ones(2, 3, requires_grad=True)
    with torch.autocast("cpu"):
        y = weigh(x @ torch.eye(3), torch.ones(3), factor=0.5)
    y.sum().backward()
    assert y.tolist() == [1.5] * 2 and y.dtype == torch.float32 and (x.grad == 0.5).all()


def test_it_changes_no_argument(folder):
    x = torch.zeros(4)
    updated, ends = ours.operator("count", project=folder)(x)
    assert (x.tolist(), updated.tolist(), ends.tolist()) == ([0] * 4, [1] * 4, [0] * 2)


def test_a_gradient_that_nothing_gives_is_refused(folder):
    y = ours.operator("weigh", "weigh_grad", folder)(
        torch.ones(2, 3), torch.ones(3).requires_grad_()
    )
    with pytest.raises(ValueError, match="weigh has no gradient for w"):
        y.sum().backward()
    with pytest.raises(ValueError, match="count has no output such as dx"):
        ours.operator("weigh", "count", folder)
